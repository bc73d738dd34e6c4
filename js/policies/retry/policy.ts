import { type Awaitable, callQuietly, isThenable, toError, whenAnswered } from '../../common/callbacks.js';
import { type Description, reportAs } from '../../common/description.js';
import { type PolicyEvent, PolicyEventEmitter } from '../../common/events.js';
import type { OptionNames } from '../../common/misspellings.js';
import { recordOptions } from '../../common/settings.js';
import { CALLS, DESCRIBE, OUTCOMES, RUN } from '../../common/symbols.js';
import {
  AT_LEAST_ZERO,
  isUnset,
  readFunction,
  readNumber,
  readOptions,
  requireMethods,
} from '../../common/validation.js';
import { RetryCore } from '../../engine/generated.js';
import { BasePolicy } from '../../execution/base-policy.js';
import type { Execution, Next } from '../../execution/execution.js';
import type { PolicyOptions } from '../../execution/types.js';
import { sleep, untilAborted } from '../../execution/waits.js';
import { type BackoffStrategy, delayFor, ExponentialBackoff, type JitterState } from './backoff.js';
import { type RetryBudget, readBudget } from './budget.js';

export type RetryPredicate = (error: Error) => boolean;
export type ResultPredicate<TResult> = (result: TResult) => boolean;

/** An attempt that is worth retrying. It has either `error` or `result`. */
export interface FailedAttempt<TResult = unknown> {
  readonly error?: Error;
  readonly result?: TResult;
  readonly attemptNumber: number;
}

export interface RetryPolicyOptions<TResult = unknown> extends PolicyOptions {
  /** Retries, not calls: 3 means up to 4 calls. Default 3. */
  maxAttempts?: number | undefined;
  /** No attempt starts once this many milliseconds have passed. Default: no limit. */
  maxDuration?: number | undefined;
  /** Default `new ExponentialBackoff()`. */
  backoff?: BackoffStrategy | undefined;
  /** Default: every error. */
  shouldRetryError?: ((error: Error) => Awaitable<boolean>) | undefined;
  /** Default: no result. A matching result of the last attempt is returned. */
  shouldRetryResult?: ((result: TResult) => Awaitable<boolean>) | undefined;
  /** Waits between attempts. Default: an abortable timer. */
  delayFn?: ((ms: number, signal: AbortSignal) => Promise<void>) | undefined;
  /** Limits retries to a share of calls. When the budget refuses a retry, the current attempt is the last. */
  budget?: RetryBudget | undefined;
  /** The delay that a failure asks for, as by `Retry-After`. With `undefined`, the backoff applies. */
  delayHint?: ((attempt: FailedAttempt<TResult>) => Awaitable<number | undefined>) | undefined;
  /** Caps `delayHint`. Default 60000. */
  maxHintMs?: number | undefined;
  /** Releases a result that the caller will not get. Its own failure is ignored. */
  onDiscard?: ((result: TResult) => unknown) | undefined;
}

const OPTIONS: OptionNames<RetryPolicyOptions> = {
  name: [],
  maxAttempts: ['maxRetries', 'retries', 'attempts', 'maxRetryAttempts', 'numOfAttempts', 'retryCount', 'maxTries'],
  maxDuration: ['maxRetryTime', 'maxElapsedTime'],
  backoff: ['delay', 'retryDelay', 'minTimeout', 'initialDelay', 'maxDelay', 'factor', 'jitter', 'backoffStrategy'],
  shouldRetryError: ['shouldRetry', 'shouldHandle', 'retryIf', 'retryCondition', 'retryOn'],
  shouldRetryResult: ['shouldHandleResult', 'retryOnResult'],
  delayFn: [],
  budget: ['retryBudget'],
  delayHint: ['delayGenerator', 'retryAfter'],
  maxHintMs: ['maxRetryAfter'],
  onDiscard: [],
};

export interface RetryEventArgs extends FailedAttempt {
  /** Milliseconds until the next attempt. */
  readonly delay: number;
  readonly correlationId: string;
}

/** An attempt's outcome, once the result predicate has judged it. */
interface Attempt<TResult> extends FailedAttempt<TResult> {
  readonly isAccepted?: true;
}

/** The delay before the next attempt, or why there is none. */
type NextDelay = number | 'last' | 'pastMaxDuration';

/** Runs the operation again when it fails. */
export class RetryPolicy<TResult = unknown> extends BasePolicy<TResult> {
  readonly #retries = new PolicyEventEmitter<RetryEventArgs>();
  readonly onRetry: PolicyEvent<RetryEventArgs> = this.#retries.subscribe;
  readonly #core: RetryCore;
  /** False with a `maxDuration` of 0. */
  readonly #mayStart: boolean;
  readonly #backoff: BackoffStrategy;
  readonly #budget: RetryBudget | undefined;
  readonly #shouldRetryError: RetryPolicyOptions['shouldRetryError'];
  readonly #shouldRetryResult: RetryPolicyOptions<TResult>['shouldRetryResult'];
  readonly #delayFn: RetryPolicyOptions['delayFn'];
  readonly #delayHint: RetryPolicyOptions<TResult>['delayHint'];
  readonly #onDiscard: RetryPolicyOptions<TResult>['onDiscard'];

  constructor(options?: RetryPolicyOptions<TResult>) {
    const given = readOptions(options);
    super(given.name ?? 'RetryPolicy', { countsCalls: true });
    this.#core = new RetryCore(
      readNumber('maxAttempts', given.maxAttempts, AT_LEAST_ZERO, 3),
      readNumber('maxDuration', given.maxDuration, AT_LEAST_ZERO, Number.POSITIVE_INFINITY),
      readNumber('maxHintMs', given.maxHintMs, AT_LEAST_ZERO, 60_000),
    );
    this.#mayStart = this.#core.mayStart(0);
    this.#backoff = requireMethods('backoff', given.backoff ?? new ExponentialBackoff(), 'getDelay');
    this.#budget = readBudget(given.budget);
    this.#shouldRetryError = readFunction('shouldRetryError', given.shouldRetryError);
    this.#shouldRetryResult = readFunction('shouldRetryResult', given.shouldRetryResult);
    this.#delayFn = readFunction('delayFn', given.delayFn);
    this.#delayHint = readFunction('delayHint', given.delayHint);
    this.#onDiscard = readFunction('onDiscard', given.onDiscard);
    recordOptions(this, RetryPolicy, given, OPTIONS);
  }

  /** @internal */
  [DESCRIBE](): Description {
    return {
      kind: 'RetryPolicy',
      role: 'policy',
      events: () => [
        reportAs(this.onRetry, ({ error, attemptNumber, delay }) => ({
          event: 'retry',
          error,
          details: { 'attempt.number': attemptNumber, 'retry.delay_ms': delay },
        })),
      ],
    };
  }

  /** @internal */
  [RUN](next: Next, outer: Execution, startedAt: number): Promise<unknown> {
    if (outer.cancellation.aborted) return Promise.reject(outer.cancellation.reason);
    if (!this.#mayStart) this.#giveUp(outer, startedAt, undefined, 0);
    this.#budget?.deposit();
    const call = outer.firstAttempt();
    this[CALLS].increment();
    return next(call, startedAt).then(
      (result) => {
        if (this.#shouldRetryResult !== undefined) {
          const first = this.#classify(result as TResult, 1, call);
          if (isThenable(first) || !first.isAccepted) return this.#retry(first, next, call, startedAt);
        }
        this[CALLS].decrement();
        this[OUTCOMES].succeeded(call, startedAt);
        return result;
      },
      (thrown) => this.#retry({ error: toError(thrown), attemptNumber: 1 }, next, call, startedAt),
    );
  }

  #classify(result: TResult, attemptNumber: number, call: Execution): Awaitable<Attempt<TResult>> {
    const judged = (isRetried: boolean | undefined): Attempt<TResult> =>
      isRetried ? { result, attemptNumber } : { result, attemptNumber, isAccepted: true };
    const threw = (thrown: unknown): Attempt<TResult> => {
      callQuietly(this.#onDiscard, result);
      return { error: toError(thrown), attemptNumber };
    };
    try {
      const answer = call.stream?.isCommitted ? false : this.#shouldRetryResult?.(result);
      return isThenable(answer) ? Promise.resolve(answer).then(judged, threw) : judged(answer);
    } catch (thrown) {
      return threw(thrown);
    }
  }

  #retry(first: Awaitable<Attempt<TResult>>, next: Next, call: Execution, startedAt: number): Promise<unknown> {
    this[CALLS].decrement();
    return this[CALLS].track(this.#loop(first, next, call, startedAt));
  }

  async #loop(first: Awaitable<Attempt<TResult>>, next: Next, call: Execution, startedAt: number): Promise<unknown> {
    const jitterState: JitterState = new Map();
    let lastError: Error | undefined;
    for (let judged = first; ; ) {
      const attempt = isThenable(judged) ? await judged : judged;
      const { error, attemptNumber } = attempt;
      lastError = error ?? lastError;
      let delay: NextDelay | undefined;
      try {
        const answer = this.#nextDelay(attempt, call, startedAt, jitterState);
        delay = isThenable(answer) ? await answer : answer;
        if (typeof delay === 'number' && this.#retries.isObserved) {
          this.#retries.emit({ ...attempt, delay, correlationId: call.correlationId });
        }
      } finally {
        if (error === undefined && delay !== 'last') callQuietly(this.#onDiscard, attempt.result as TResult);
      }
      if (delay === 'last' && error === undefined) {
        this[OUTCOMES].succeeded(call, startedAt, attemptNumber);
        return attempt.result;
      }
      if (typeof delay !== 'number') this.#giveUp(call, startedAt, lastError, attemptNumber);

      await (this.#delayFn === undefined
        ? sleep(delay, call.cancellation)
        : this.#delayFn(delay, call.cancellation.signal));
      if (call.cancellation.aborted) throw call.cancellation.reason;
      if (!this.#core.mayStart(Date.now() - startedAt)) this.#giveUp(call, startedAt, lastError, attemptNumber);
      try {
        const result = await next(call.within(call.cancellation, attemptNumber + 1), startedAt, true);
        judged = this.#classify(result as TResult, attemptNumber + 1, call);
      } catch (thrown) {
        judged = { error: toError(thrown), attemptNumber: attemptNumber + 1 };
      }
    }
  }

  /** Throws the reason of an abort. The answer is a promise only if a callback's or the budget's was. */
  #nextDelay(
    attempt: Attempt<TResult>,
    call: Execution,
    startedAt: number,
    jitterState: JitterState,
  ): Awaitable<NextDelay> {
    const { error, attemptNumber, isAccepted } = attempt;
    if (isAccepted || call.stream?.isCommitted) return 'last';
    const answer = error && this.#shouldRetryError ? this.#shouldRetryError(error) : true;
    return whenAnswered(answer, (isRetried) => {
      if (!isRetried || !this.#core.hasRetryAfter(attemptNumber)) return 'last';
      if (call.cancellation.aborted) throw call.cancellation.reason;
      const delay = whenAnswered(delayFor(this.#backoff, attemptNumber + 1, jitterState), (backoffMs) =>
        whenAnswered(this.#delayHint?.(attempt), (hint) => this.#decide(backoffMs, hint, call, startedAt)),
      );
      return isThenable(delay) ? untilAborted<NextDelay>(delay, call.cancellation) : delay;
    });
  }

  #decide(backoffMs: number, hint: number | undefined, call: Execution, startedAt: number): Awaitable<NextDelay> {
    // Empty text, as from a header that is missing, asks for nothing.
    const hintMs = isUnset(hint) ? undefined : Number(hint);
    const elapsedMs = Date.now() - startedAt;
    const { stoppedBy, delayMs } = this.#core.decide(
      Number(backoffMs),
      hintMs,
      elapsedMs,
      call.timeLeftMs,
      !this.#delayFn,
    );
    if (stoppedBy === 'maxDuration') return 'pastMaxDuration';
    if (stoppedBy === 'deadline') return 'last';
    return whenAnswered(this.#budget?.askToWithdraw() ?? true, (isAllowed) => (isAllowed ? delayMs : 'last'));
  }

  #giveUp(call: Execution, startedAt: number, lastError: Error | undefined, attempts: number): never {
    const error = lastError ?? new Error('Retry exhausted');
    this[OUTCOMES].failed(call, startedAt, error, attempts);
    throw error;
  }
}
