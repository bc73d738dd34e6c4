// Keeps a signal that we made in step with the caller's, even after its call has settled, so that a response body can
// still be cancelled. A long-lived source must not keep alive the signals that nobody uses any more.
import { isAborted } from '../common/validation.js';
import { hasAbortListener } from '../platform/index.js';
import { type SignalUseListener, watchSignalUse } from '../platform/signal-use.js';
import { type AbortListener, SignalWatch } from './signal-watch.js';

export interface Link {
  stop(): void;
}

/**
 * Listens to the source only while something listens to our signal. At other times the source is asked when our signal
 * is read, and does not refer to it at all. This needs no weak reference, which costs more than a whole call.
 */
class OnDemandLink implements Link, SignalUseListener {
  /** `undefined` once the link has stopped. */
  #source: AbortSignal | undefined;
  readonly #abort: AbortListener;
  /** Set while the link listens to the source. */
  #watch: SignalWatch | undefined;

  constructor(source: AbortSignal, abort: AbortListener) {
    this.#source = source;
    this.#abort = abort;
  }

  onRead(): void {
    if (this.#watch === undefined && isAborted(this.#source)) this.#abort();
  }

  onObserved(isObserved: boolean): void {
    // An abort that has already happened comes before the first listener, which therefore never hears it.
    if (isObserved) this.onRead();
    if (!isObserved || this.#source === undefined) this.#stopListening();
    else if (this.#watch === undefined) {
      this.#watch = SignalWatch.of(this.#source);
      this.#watch.add(this.#abort);
    }
  }

  stop(): void {
    this.#source = undefined;
    this.#stopListening();
  }

  #stopListening(): void {
    this.#watch?.remove(this.#abort);
    this.#watch = undefined;
  }
}

/** For a signal whose uses cannot be seen. The source holds it weakly, and strongly while it has an abort listener. */
function linkWeakly(source: AbortSignal, signal: AbortSignal, abort: AbortListener): Link {
  const watch = SignalWatch.of(source);
  const entry = watch.addWeakly(abort);
  for (const name of ['addEventListener', 'removeEventListener'] as const) {
    const method = signal[name];
    // By referring to `abort`, this method also keeps it alive for as long as the signal.
    const value = (...args: unknown[]): void => {
      Reflect.apply(method, signal, args);
      watch.pin(entry, hasAbortListener(signal) ? abort : undefined);
    };
    Object.defineProperty(signal, name, { value, writable: true, configurable: true });
  }
  return { stop: () => watch.remove(entry) };
}

/**
 * Has `abort` called for the abort of `source`, for as long as `signal` is reachable, has an abort listener, or has a
 * live signal that `AbortSignal.any` made from it. `abort` must stop the link, and then abort `signal`.
 */
export function followWhileInUse(source: AbortSignal, signal: AbortSignal, abort: AbortListener): Link {
  const link = new OnDemandLink(source, abort);
  return watchSignalUse(signal, link) ? link : linkWeakly(source, signal, abort);
}
