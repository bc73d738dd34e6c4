// Tells when anything reads one of Node's signals, listens to it or derives another from it. No public API does, so this
// file uses the hooks that Node's own classes use, and finds their symbols by description.

export interface SignalUseListener {
  /** Called just before the signal's state is read. */
  onRead(): void;
  /** Called when the signal gains or loses an abort listener or a dependant, with whether it has any now. */
  onObserved(isObserved: boolean): void;
}

const USE = Symbol('use');

interface Use {
  readonly listener: SignalUseListener;
  abortListeners: number;
  /** How many live signals `AbortSignal.any` has made from this one. Each holds this one only weakly. */
  dependants: number;
}

type WatchedSignal = AbortSignal & { [USE]: Use };

function report({ listener, abortListeners, dependants }: Use): void {
  listener.onObserved(abortListeners + dependants > 0);
}

const collectedDependants = new FinalizationRegistry<WeakRef<Use>>((reference) => {
  const use = reference.deref();
  if (use === undefined) return;
  use.dependants--;
  report(use);
});

/** Takes the place of the set in which Node keeps a signal's dependants, and counts them. */
class Dependants extends Set<WeakRef<AbortSignal>> {
  readonly #use: Use;

  constructor(use: Use) {
    super();
    this.#use = use;
  }

  override add(reference: WeakRef<AbortSignal>): this {
    super.add(reference);
    const dependant = reference.deref();
    if (dependant === undefined) return this;
    collectedDependants.register(dependant, new WeakRef(this.#use));
    this.#use.dependants++;
    report(this.#use);
    return this;
  }
}

function findSymbol(owner: object, name: string): symbol | undefined {
  return Object.getOwnPropertySymbols(owner).find(({ description }) => description === name);
}

/** Node 24 gives a signal its set of dependants only when one of them gets a listener. */
function findDependantsKey(): symbol | undefined {
  const { signal } = new AbortController();
  const combined = AbortSignal.any?.([signal]);
  const listener = (): void => {};
  combined?.addEventListener('abort', listener);
  const key = findSymbol(signal, 'kDependantSignals');
  combined?.removeEventListener('abort', listener);
  return key;
}

/** A prototype over `base` that reports each use, or `null` if `base` is not Node's `AbortSignal.prototype`. */
function createPrototype(base: AbortSignal): object | null {
  const [added, removed] = [findSymbol(base, 'kNewListener'), findSymbol(base, 'kRemoveListener')];
  const [readAborted, readReason] = ['aborted', 'reason'].map(
    (name) => Object.getOwnPropertyDescriptor(base, name)?.get,
  );
  if (!added || !removed || !readAborted || !readReason) return null;
  const countingListeners = (hook: symbol) =>
    function (this: WatchedSignal, count: number, type: string, ...rest: unknown[]): void {
      Reflect.get(base, hook).call(this, count, type, ...rest);
      if (type !== 'abort') return;
      this[USE].abortListeners = count;
      report(this[USE]);
    };
  const prototype: ThisType<WatchedSignal> & object = {
    __proto__: base,
    get aborted(): boolean {
      this[USE].listener.onRead();
      return readAborted.call(this);
    },
    get reason(): unknown {
      this[USE].listener.onRead();
      return readReason.call(this);
    },
    throwIfAborted(): void {
      if (this.aborted) throw this.reason;
    },
    [added]: countingListeners(added),
    [removed]: countingListeners(removed),
  };
  const dependantsKey = findDependantsKey();
  if (dependantsKey === undefined) return prototype;
  return Object.defineProperty(prototype, dependantsKey, {
    set(this: WatchedSignal) {
      Object.defineProperty(this, dependantsKey, { value: new Dependants(this[USE]), writable: true });
    },
  });
}

/** One for each `AbortSignal` class, since a test environment may replace the global one. */
const prototypes = new WeakMap<AbortSignal, object | null>();

/** `signal` must be new. False if it is not Node's own, as in Bun or jsdom, where native code may use it unseen. */
export function watchSignalUse(signal: AbortSignal, listener: SignalUseListener): boolean {
  const base = Object.getPrototypeOf(signal);
  let prototype = prototypes.get(base);
  if (prototype === undefined) {
    prototype = createPrototype(base);
    prototypes.set(base, prototype);
  }
  if (prototype === null) return false;
  Object.setPrototypeOf(signal, prototype);
  Object.defineProperty(signal, USE, { value: { listener, abortListeners: 0, dependants: 0 } satisfies Use });
  return true;
}
