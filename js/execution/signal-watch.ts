export type AbortListener = () => void;

/** A watch leaves with its last listener: an entry would make the collector keep a per-call signal until a full pass. */
const watches = new WeakMap<AbortSignal, SignalWatch>();

// The registry's held values must not reference a listener strongly, or that listener would never be collected.
const collected = new FinalizationRegistry<[WeakRef<SignalWatch>, WeakRef<AbortListener>]>(([watch, listener]) =>
  watch.deref()?.remove(listener),
);

/** The one listener that we keep on a caller's signal, for as long as any call follows that signal. */
export class SignalWatch {
  readonly #signal: AbortSignal;
  /** Listeners in order of arrival. A weak entry's value is its listener while pinned, which keeps it alive. */
  readonly #listeners = new Map<AbortListener | WeakRef<AbortListener>, AbortListener | undefined>();
  #self: WeakRef<SignalWatch> | undefined;

  /** The caller must add a listener at once. */
  static of(signal: AbortSignal): SignalWatch {
    let watch = watches.get(signal);
    if (watch === undefined) {
      watch = new SignalWatch(signal);
      watches.set(signal, watch);
    }
    return watch;
  }

  /** Removes a listener, whether or not it is still there. */
  static remove(signal: AbortSignal, listener: AbortListener): void {
    watches.get(signal)?.remove(listener);
  }

  private constructor(signal: AbortSignal) {
    this.#signal = signal;
  }

  add(entry: AbortListener | WeakRef<AbortListener>): void {
    if (this.#listeners.size === 0) this.#signal.addEventListener('abort', this.#onAbort);
    this.#listeners.set(entry, undefined);
  }

  /** Adds a listener that is removed when it is garbage collected. Returns its entry, for `pin` and `remove`. */
  addWeakly(listener: AbortListener): WeakRef<AbortListener> {
    const entry = new WeakRef(listener);
    this.#self ??= new WeakRef(this);
    collected.register(listener, [this.#self, entry]);
    this.add(entry);
    return entry;
  }

  /** Holds a weak entry's listener strongly, or with `undefined` weakly again. */
  pin(entry: WeakRef<AbortListener>, listener: AbortListener | undefined): void {
    if (this.#listeners.has(entry)) this.#listeners.set(entry, listener);
  }

  remove(entry: AbortListener | WeakRef<AbortListener>): void {
    // Node keeps a signal of `AbortSignal.any` alive while it has a listener.
    if (this.#listeners.delete(entry) && this.#listeners.size === 0) {
      watches.delete(this.#signal);
      // A test's stand-in for a signal may have only `addEventListener`, and this can run in a timer.
      this.#signal.removeEventListener?.('abort', this.#onAbort);
    }
  }

  readonly #onAbort = (): void => {
    for (const entry of this.#listeners.keys()) {
      this.remove(entry);
      (typeof entry === 'function' ? entry : entry.deref())?.();
    }
  };
}
