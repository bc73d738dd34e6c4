import { type Awaitable, callQuietly, isThenable, toError, whenAnswered } from '../../common/callbacks.js';
import type { PolicyEventEmitter } from '../../common/events.js';
import { isUnset } from '../../common/validation.js';
import type { RetryCore } from '../../engine/generated.js';
import type { CallTracker } from '../../execution/call-tracker.js';
import type { Execution, Next } from '../../execution/execution.js';
import type { Outcomes } from '../../execution/outcomes.js';
import { sleep, untilAborted } from '../../execution/waits.js';
import { type BackoffStrategy, delayFor, type JitterState } from './backoff.js';
import type { RetryBudget } from './budget.js';
import type { FailedAttempt, RetryEventArgs, RetryPolicyOptions } from './options.js';

type Callback = 'shouldRetryError' | 'shouldRetryResult' | 'delayFn' | 'delayHint' | 'onDiscard';

/** What a retry policy gives each of its calls. */
export interface RetryRules<TResult> extends Pick<RetryPolicyOptions<TResult>, Callback> {
  /** The `this` of the user's callbacks. */
  readonly policy: object;
  readonly core: RetryCore;
  readonly backoff: BackoffStrategy;
  readonly budget: RetryBudget | undefined;
  readonly retries: PolicyEventEmitter<RetryEventArgs>;
  readonly outcomes: Outcomes;
  readonly calls: CallTracker;
}

/** An attempt's outcome, once the result predicate has judged it. */
export interface Attempt<TResult> extends FailedAttempt<TResult> {
  readonly isAccepted?: true;
}

export type Settle = (outcome: unknown) => void;

/** The delay before the next attempt, or why there is none. */
type NextDelay = number | 'last' | 'pastMaxDuration';

/** Asks `shouldRetryResult`. It never fails: the predicate's own error becomes the attempt's. */
export function judgeResult<TResult>(
  rules: RetryRules<TResult>,
  result: TResult,
  attemptNumber: number,
  call: Execution,
): Awaitable<Attempt<TResult>> {
  const judged = (isRetried: boolean | undefined): Attempt<TResult> =>
    isRetried ? { result, attemptNumber } : { result, attemptNumber, isAccepted: true };
  const threw = (thrown: unknown): Attempt<TResult> => {
    callQuietly(rules.onDiscard, result);
    return { error: toError(thrown), attemptNumber };
  };
  try {
    const answer = call.stream?.isCommitted ? false : rules.shouldRetryResult?.call(rules.policy, result);
    return isThenable(answer) ? Promise.resolve(answer).then(judged, threw) : judged(answer);
  } catch (thrown) {
    return threw(thrown);
  }
}

/** Reports that a call has no attempt left, and returns its error. */
export function giveUp(outcomes: Outcomes, call: Execution, startedAt: number, attempts: number, last?: Error): Error {
  const error = last ?? new Error('Retry exhausted');
  outcomes.failed(call, startedAt, error, attempts);
  return error;
}

/**
 * A call whose first attempt was not accepted. Its steps repeat in this order: `continueFrom`, `#follow`, `#attempt`.
 * They are callbacks and not a loop, since `await` throws each failure again, which costs more than the rest of a retry.
 */
export class RetriedCall<TResult> {
  readonly #rules: RetryRules<TResult>;
  readonly #next: Next;
  readonly #call: Execution;
  readonly #startedAt: number;
  readonly #jitterState: JitterState = {};
  readonly #resolve: Settle;
  readonly #reject: Settle;
  #attemptNumber = 1;
  #lastError: Error | undefined;

  constructor(
    rules: RetryRules<TResult>,
    next: Next,
    call: Execution,
    startedAt: number,
    resolve: Settle,
    reject: Settle,
  ) {
    this.#rules = rules;
    this.#next = next;
    this.#call = call;
    this.#startedAt = startedAt;
    this.#resolve = resolve;
    this.#reject = reject;
  }

  /** The call must be counted in `rules.calls`, until this object ends it. */
  continueFrom(attempt: Awaitable<Attempt<TResult>>): void {
    if (isThenable(attempt)) {
      attempt.then((judged) => this.continueFrom(judged), this.#fail);
      return;
    }
    this.#lastError = attempt.error ?? this.#lastError;
    try {
      const delay = this.#nextDelay(attempt);
      if (!isThenable(delay)) this.#follow(attempt, delay);
      else {
        delay.then(
          (answered) => this.#follow(attempt, answered),
          (thrown) => this.#abandon(attempt, thrown),
        );
      }
    } catch (thrown) {
      this.#abandon(attempt, thrown);
    }
  }

  /** Ends the call, or starts the wait for its next attempt. Never throws. */
  #follow(attempt: Attempt<TResult>, delay: NextDelay): void {
    const { retries, outcomes, calls } = this.#rules;
    if (delay === 'last' && attempt.error === undefined) {
      calls.decrement();
      outcomes.succeeded(this.#call, this.#startedAt, this.#attemptNumber);
      this.#resolve(attempt.result);
      return;
    }
    if (typeof delay === 'number' && retries.isObserved) {
      retries.emit({ ...attempt, delay, correlationId: this.#call.correlationId });
    }
    this.#discard(attempt);
    if (typeof delay === 'number') this.#wait(delay).then(this.#attempt, this.#fail);
    else this.#giveUp();
  }

  #wait(delay: number): Promise<void> {
    const { policy, delayFn } = this.#rules;
    const { cancellation } = this.#call;
    try {
      return delayFn ? Promise.resolve(delayFn.call(policy, delay, cancellation.signal)) : sleep(delay, cancellation);
    } catch (thrown) {
      return Promise.reject(thrown);
    }
  }

  readonly #attempt = (): void => {
    const call = this.#call;
    try {
      if (call.isAborted) throw call.cancellation.reason;
      if (!this.#rules.core.mayStart(Date.now() - this.#startedAt)) {
        this.#giveUp();
        return;
      }
      const attemptNumber = ++this.#attemptNumber;
      this.#next(call.within(call.cancellation, attemptNumber), this.#startedAt, true).then(
        (result) => this.continueFrom(judgeResult(this.#rules, result as TResult, attemptNumber, call)),
        (thrown) => this.continueFrom({ error: toError(thrown), attemptNumber }),
      );
    } catch (thrown) {
      this.#fail(thrown);
    }
  };

  /** Throws the reason of an abort. The answer is a promise only if a callback's or the budget's was. */
  #nextDelay(attempt: Attempt<TResult>): Awaitable<NextDelay> {
    const { error, attemptNumber, isAccepted } = attempt;
    const { policy, core, backoff, shouldRetryError, delayHint } = this.#rules;
    const { cancellation, stream } = this.#call;
    if (isAccepted || stream?.isCommitted) return 'last';
    return whenAnswered(error && shouldRetryError ? shouldRetryError.call(policy, error) : true, (isRetried) => {
      if (!isRetried || !core.hasRetryAfter(attemptNumber)) return 'last';
      if (cancellation.aborted) throw cancellation.reason;
      const delay = whenAnswered(delayFor(backoff, attemptNumber + 1, this.#jitterState), (backoffMs) =>
        whenAnswered(delayHint?.call(policy, attempt), (hint) => this.#decide(backoffMs, hint)),
      );
      return isThenable(delay) ? untilAborted<NextDelay>(delay, cancellation) : delay;
    });
  }

  #decide(backoffMs: number, hint: number | undefined): Awaitable<NextDelay> {
    const { core, budget, delayFn } = this.#rules;
    // Empty text, as from a header that is missing, asks for nothing.
    const hintMs = isUnset(hint) ? undefined : Number(hint);
    const elapsedMs = Date.now() - this.#startedAt;
    const { stoppedBy, delayMs } = core.decide(Number(backoffMs), hintMs, elapsedMs, this.#call.timeLeftMs, !delayFn);
    if (stoppedBy === 'maxDuration') return 'pastMaxDuration';
    if (stoppedBy === 'deadline') return 'last';
    return whenAnswered(budget?.askToWithdraw() ?? true, (isAllowed) => (isAllowed ? delayMs : 'last'));
  }

  #discard({ error, result }: Attempt<TResult>): void {
    if (error === undefined) callQuietly(this.#rules.onDiscard, result as TResult);
  }

  /** Ends the call for an abort or a callback's error, which no event reports. */
  #abandon(attempt: Attempt<TResult>, thrown: unknown): void {
    this.#discard(attempt);
    this.#fail(thrown);
  }

  #giveUp(): void {
    this.#fail(giveUp(this.#rules.outcomes, this.#call, this.#startedAt, this.#attemptNumber, this.#lastError));
  }

  readonly #fail = (error: unknown): void => {
    this.#rules.calls.decrement();
    this.#reject(error);
  };
}
