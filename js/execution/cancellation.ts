import { isAborted } from '../common/validation.js';
import { followWhileInUse } from './follow-signal.js';
import { type AbortListener, SignalWatch } from './signal-watch.js';

/**
 * Cancellation between the layers of a call. An `AbortSignal` costs more than a whole pipeline, so one is made only
 * when a user's code reads it.
 */
export class Cancellation {
  /** The caller's signal. */
  readonly #source: AbortSignal | undefined;
  /** The nearest enclosing cancellation that a policy can abort. */
  readonly #parent: Cancellation | undefined;
  readonly #isAbortable: boolean;
  #signal: AbortSignal | undefined;
  #listeners: Set<AbortListener> | undefined;
  #isAborted = false;
  #reason: unknown;

  /** A cancellation that exposes the caller's own signal, unwrapped. */
  static of(signal: AbortSignal | undefined): Cancellation {
    const cancellation = new Cancellation(signal, undefined, false);
    cancellation.#signal = signal;
    return cancellation;
  }

  private constructor(source: AbortSignal | undefined, parent: Cancellation | undefined, isAbortable: boolean) {
    this.#source = source;
    this.#parent = parent;
    this.#isAbortable = isAbortable;
  }

  /** A cancellation that aborts when this one does, and whose signal is not the caller's own. */
  follower(): Cancellation {
    const isCallers = this.#source !== undefined && this.#signal === this.#source;
    return isCallers ? new Cancellation(this.#source, undefined, false) : this;
  }

  /** A cancellation that aborts when this one does, and that can also be aborted alone. */
  child(): Cancellation {
    return new Cancellation(this.#source, this.#isAbortable ? this : undefined, true);
  }

  /** Returns this cancellation if `signal` is its own or is missing, and otherwise a new one for that signal. */
  forSignal(signal: AbortSignal | undefined): Cancellation {
    return signal === undefined || signal === this.#signal ? this : Cancellation.of(signal);
  }

  /** Whether this cancellation is `ancestor`, or was made from it by `child`. */
  isWithin(ancestor: Cancellation): boolean {
    return this === ancestor || (this.#parent?.isWithin(ancestor) ?? false);
  }

  get canAbort(): boolean {
    return this.#isAbortable || this.#source !== undefined;
  }

  get aborted(): boolean {
    if (this.#isAborted) return true;
    return this.#parent === undefined ? isAborted(this.#source) : this.#parent.aborted;
  }

  /** Whether the caller's own signal has aborted, as opposed to a policy. */
  get isAbortedByCaller(): boolean {
    return isAborted(this.#source);
  }

  get reason(): unknown {
    if (!this.#isAborted) return (this.#parent ?? this.#source)?.reason;
    this.#reason ??= new DOMException('This operation was aborted', 'AbortError');
    return this.#reason;
  }

  get signal(): AbortSignal {
    this.#signal ??= this.#createSignal();
    return this.#signal;
  }

  /** Call this only on a cancellation made by `child`. The default reason is the usual `AbortError`. */
  abort(reason?: unknown): void {
    if (this.aborted) return;
    this.#isAborted = true;
    this.#reason = reason;
    for (const listener of this.#listeners ?? []) listener();
    this.#listeners = undefined;
  }

  /** Call this only before the abort. The listener must be removed later, even if it has run. */
  addListener(listener: AbortListener): void {
    this.#addInside(listener);
    if (this.#source !== undefined) SignalWatch.of(this.#source).add(listener);
  }

  removeListener(listener: AbortListener): void {
    this.#removeInside(listener);
    if (this.#source !== undefined) SignalWatch.remove(this.#source, listener);
  }

  #addInside(listener: AbortListener): void {
    if (!this.#isAbortable) return;
    this.#listeners ??= new Set();
    this.#listeners.add(listener);
    if (this.#parent !== undefined) this.#parent.#addInside(listener);
  }

  #removeInside(listener: AbortListener): void {
    this.#listeners?.delete(listener);
    if (this.#parent !== undefined) this.#parent.#removeInside(listener);
  }

  #createSignal(): AbortSignal {
    if (this.aborted) return AbortSignal.abort(this.reason);
    const controller = new AbortController();
    const { signal } = controller;
    if (!this.canAbort) return signal;
    const abort = (): void => {
      this.#removeInside(abort);
      link?.stop();
      controller.abort(this.reason);
    };
    const link = this.#source && followWhileInUse(this.#source, signal, abort);
    this.#addInside(abort);
    return signal;
  }
}
