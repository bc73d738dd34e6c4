import { type Awaitable, isThenable } from '../common/callbacks.js';
import { PolicyError } from '../common/errors.js';
import { NOT_A_FAILURE } from '../common/symbols.js';

/** The trackers of the policies that a call has entered, innermost first. */
export interface TrackerList {
  readonly tracker: CallTracker;
  readonly outer: TrackerList | undefined;
}

/** Counts one policy's work in flight, so that `drain` can wait for calls which began before it. */
export class CallTracker {
  /**
   * Whether the policy's `RUN` does the counting. Otherwise each call is counted around `RUN`, which costs one more
   * promise.
   */
  readonly isCountedByPolicy: boolean;
  readonly #policyName: string;
  readonly #alone: TrackerList = { tracker: this, outer: undefined };
  #count = 0;
  /** Set once the policy is draining. */
  #idleListeners: (() => void)[] | undefined;
  #isOutOfTime = false;

  constructor(policyName: string, isCountedByPolicy: boolean) {
    this.#policyName = policyName;
    this.isCountedByPolicy = isCountedByPolicy;
  }

  get isDraining(): boolean {
    return this.#idleListeners !== undefined;
  }

  /** Whether a drain's time has run out, after which the policy's calls may take no slot. */
  get isOutOfTime(): boolean {
    return this.#isOutOfTime;
  }

  /** The trackers of a call that has entered this policy from within `outer`. */
  listedBefore(outer: TrackerList | undefined): TrackerList {
    return outer === undefined ? this.#alone : { tracker: this, outer };
  }

  increment(): void {
    this.#count++;
  }

  decrement(): void {
    if (--this.#count === 0 && this.#idleListeners !== undefined) this.#announceIfIdle();
  }

  /** Counts `work` until it has settled, and passes it on. A value that is no promise has settled already. */
  track<T extends Awaitable<unknown>>(work: T): T {
    if (!isThenable(work)) return work;
    this.#count++;
    return work.then(this.#passResult, this.#passError) as T;
  }

  /** Starts draining, and resolves once nothing is in flight. */
  drain(): Promise<void> {
    return new Promise((resolve) => {
      this.#idleListeners ??= [];
      this.#idleListeners.push(resolve);
      this.#announceIfIdle();
    });
  }

  runOutOfTime(): void {
    this.#isOutOfTime = true;
  }

  /** The error of a call that the drain refuses. No breaker counts it. */
  refusal(): PolicyError {
    const error = new PolicyError(`${this.#policyName} is draining, and starts no more work`, this.#policyName);
    return Object.defineProperty(Object.assign(error, { code: 'POLLY_DRAINING' }), NOT_A_FAILURE, { value: true });
  }

  /** Looks a microtask later, since the count also passes through 0 while a call moves from one step to its next. */
  #announceIfIdle(): void {
    void Promise.resolve().then(() => {
      if (this.#count === 0) for (const listener of this.#idleListeners?.splice(0) ?? []) listener();
    });
  }

  readonly #passResult = (result: unknown): unknown => {
    this.decrement();
    return result;
  };

  readonly #passError = (error: unknown): never => {
    this.decrement();
    throw error;
  };
}
