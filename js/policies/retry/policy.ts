import { type Awaitable, isThenable, toError } from '../../common/callbacks.js';
import { type Description, reportAs } from '../../common/description.js';
import { type PolicyEvent, PolicyEventEmitter } from '../../common/events.js';
import { recordOptions } from '../../common/settings.js';
import { CALLS, DESCRIBE, OUTCOMES, RUN } from '../../common/symbols.js';
import { AT_LEAST_ZERO, readFunction, readNumber, readOptions, requireMethods } from '../../common/validation.js';
import { RetryCore } from '../../engine/generated.js';
import { BasePolicy } from '../../execution/base-policy.js';
import type { Execution, Next } from '../../execution/execution.js';
import { ExponentialBackoff } from './backoff.js';
import { readBudget } from './budget.js';
import { RETRY_OPTIONS, type RetryEventArgs, type RetryPolicyOptions } from './options.js';
import { type Attempt, giveUp, judgeResult, RetriedCall, type RetryRules, type Settle } from './retried-call.js';

export type { FailedAttempt, ResultPredicate, RetryEventArgs, RetryPolicyOptions, RetryPredicate } from './options.js';

/** Runs the operation again when it fails. */
export class RetryPolicy<TResult = unknown> extends BasePolicy<TResult> {
  readonly #retries = new PolicyEventEmitter<RetryEventArgs>();
  readonly onRetry: PolicyEvent<RetryEventArgs> = this.#retries.subscribe;
  readonly #rules: RetryRules<TResult>;
  /** False with a `maxDuration` of 0. */
  readonly #mayStart: boolean;

  constructor(options?: RetryPolicyOptions<TResult>) {
    const given = readOptions(options);
    super(given.name ?? 'RetryPolicy', { countsCalls: true });
    this.#rules = {
      policy: this,
      core: new RetryCore(
        readNumber('maxAttempts', given.maxAttempts, AT_LEAST_ZERO, 3),
        readNumber('maxDuration', given.maxDuration, AT_LEAST_ZERO, Number.POSITIVE_INFINITY),
        readNumber('maxHintMs', given.maxHintMs, AT_LEAST_ZERO, 60_000),
      ),
      backoff: requireMethods('backoff', given.backoff ?? new ExponentialBackoff(), 'getDelay'),
      budget: readBudget(given.budget),
      shouldRetryError: readFunction('shouldRetryError', given.shouldRetryError),
      shouldRetryResult: readFunction('shouldRetryResult', given.shouldRetryResult),
      delayFn: readFunction('delayFn', given.delayFn),
      delayHint: readFunction('delayHint', given.delayHint),
      onDiscard: readFunction('onDiscard', given.onDiscard),
      retries: this.#retries,
      outcomes: this[OUTCOMES],
      calls: this[CALLS],
    };
    this.#mayStart = this.#rules.core.mayStart(0);
    recordOptions(this, RetryPolicy, given, RETRY_OPTIONS);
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
    if (outer.isAborted) return Promise.reject(outer.cancellation.reason);
    const rules = this.#rules;
    if (!this.#mayStart) throw giveUp(rules.outcomes, outer, startedAt, 0);
    rules.budget?.deposit();
    rules.calls.increment();
    const call = outer.firstAttempt();
    return next(call, startedAt).then(
      (result) => {
        if (rules.shouldRetryResult !== undefined) {
          const first = judgeResult(rules, result as TResult, 1, call);
          if (isThenable(first) || !first.isAccepted) return this.#retry(first, next, call, startedAt);
        }
        rules.calls.decrement();
        rules.outcomes.succeeded(call, startedAt);
        return result;
      },
      (thrown) => this.#retry({ error: toError(thrown), attemptNumber: 1 }, next, call, startedAt),
    );
  }

  /** Returns a thenable, through which the retries settle the call's own promise and so need no second one. */
  #retry(first: Awaitable<Attempt<TResult>>, next: Next, call: Execution, startedAt: number): unknown {
    const then = (resolve: Settle, reject: Settle): void =>
      new RetriedCall(this.#rules, next, call, startedAt, resolve, reject).continueFrom(first);
    return { then };
  }
}
