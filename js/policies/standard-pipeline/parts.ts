// The parts of a standard pipeline. Their defaults are those of .NET's, with a cap on `Retry-After`.
import { callQuietly, whenAnswered } from '../../common/callbacks.js';
import { warnOfMisspellings } from '../../common/misspellings.js';
import { isResponse, release } from '../../common/responses.js';
import { AT_LEAST_ZERO, isUnset, readFlag, readFunction, readNumber } from '../../common/validation.js';
import type { IPolicy } from '../../execution/types.js';
import { emitWarning } from '../../platform/index.js';
import type { Scope } from '../../scopes/scope.js';
import { BULKHEAD_OPTIONS, type BulkheadPolicyOptions, isAdaptive, WIDE_LIMIT } from '../bulkhead/options.js';
import { BulkheadPolicy } from '../bulkhead/policy.js';
import { BREAKER_OPTIONS, type CircuitBreakerPolicyOptions } from '../circuit-breaker/options.js';
import { CircuitBreakerPolicy } from '../circuit-breaker/policy.js';
import { RateLimiterPolicy } from '../rate-limiter/policy.js';
import { ExponentialBackoffWithJitter } from '../retry/backoff.js';
import { RetryBudget } from '../retry/budget.js';
import { RETRY_OPTIONS } from '../retry/options.js';
import { type FailedAttempt, RetryPolicy } from '../retry/policy.js';
import { TimeoutPolicy } from '../timeout.js';
import { AttemptLimit } from './attempt-limit.js';
import type { Judge } from './judge.js';
import { readLimiter, readPart, readTimeLimit, type StandardPipelineOptions } from './options.js';
import { retryAfterMs } from './retry-after.js';
import { UnsampledLimiter } from './unsampled-limiter.js';

export type Part<TResult, Name extends keyof StandardPipelineOptions> = Partial<
  Extract<StandardPipelineOptions<TResult>[Name], object>
>;

export function budgetOf({ budget = true }: { budget?: RetryBudget | boolean | undefined }): RetryBudget | undefined {
  if (typeof budget === 'boolean' || typeof budget === 'string')
    return readFlag(budget) ? new RetryBudget() : undefined;
  return budget;
}

/** An `onDiscard` that calls the user's, and then releases the result. */
export function discarding<TResult>(
  given: { onDiscard?: ((result: TResult) => unknown) | undefined },
  judge: Judge<TResult>,
): (result: TResult) => unknown {
  const onDiscard = readFunction('onDiscard', given.onDiscard);
  return (result) => {
    callQuietly(onDiscard, result);
    return judge.release(result);
  };
}

/** Any other result is the operation's own data, which must not be read as headers. */
function hintOf({ error, result }: FailedAttempt): number | undefined {
  return retryAfterMs(isResponse(result) ? result : error);
}

/** Replace the constructors of the parts that hold state, for a caller that keeps those parts. */
export interface PartFactories<TResult> {
  createBulkhead?(options: BulkheadPolicyOptions): IPolicy<TResult>;
  createBreaker?(options: CircuitBreakerPolicyOptions<TResult>): IPolicy<TResult>;
}

/** What sets one kind of standard pipeline apart from another. */
export interface Variant<TResult> extends PartFactories<TResult> {
  readonly judge: Judge<TResult>;
  /** The default number of failures in a row that open the circuit. `undefined` leaves it to the failure rate. */
  readonly failureThreshold: number | undefined;
  /** Whether a policy other than the retry may make further attempts. */
  readonly hasOtherRepeater: boolean;
}

/** Reads the options once, and makes the layers. Their order, outermost first, is that of the methods. */
export class StandardParts<TResult> {
  readonly #name: string;
  readonly #variant: Variant<TResult>;
  readonly #timeoutMs: number;
  readonly #attemptMs: number;
  readonly #isAttemptLimitDefault: boolean;
  readonly #bulkhead: Part<TResult, 'bulkhead'> | undefined;
  readonly #isAdaptive: boolean;
  readonly #retry: Part<TResult, 'retry'> | undefined;
  readonly #breaker: Part<TResult, 'breaker'> | undefined;
  readonly #limiter: StandardPipelineOptions['limiter'];

  constructor(name: string, options: Omit<StandardPipelineOptions<TResult>, 'hedging'>, variant: Variant<TResult>) {
    this.#name = name;
    this.#variant = variant;
    this.#timeoutMs = readTimeLimit('timeoutMs', options.timeoutMs, 30_000);
    this.#attemptMs = readTimeLimit('attemptTimeoutMs', options.attemptTimeoutMs, 10_000);
    this.#isAttemptLimitDefault = isUnset(options.attemptTimeoutMs);
    this.#bulkhead = readPart('bulkhead', options.bulkhead);
    this.#isAdaptive = isAdaptive(this.#bulkhead ?? {});
    this.#retry = readPart('retry', options.retry);
    this.#breaker = readPart('breaker', options.breaker);
    this.#limiter = readLimiter(options.limiter);
    this.#warnOfIgnoredOptions();
  }

  timeBudget(): IPolicy<TResult> {
    return new TimeoutPolicy({ name: `${this.#name}.timeout`, timeoutMs: this.#timeoutMs, budget: true });
  }

  /**
   * The layers that hold the state of one dependency. `suffix` ends their names, to tell dependencies apart. A fixed
   * bulkhead limits calls, and an adaptive one attempts, since backoff is no part of a dependency's latency.
   */
  guards(suffix: string, scope: Scope | undefined, hedging?: IPolicy<TResult>): IPolicy<TResult>[] {
    const given = this.#bulkhead;
    const defaults = this.#isAdaptive ? {} : { maxConcurrent: WIDE_LIMIT };
    const name = `${this.#name}.bulkhead${suffix}`;
    const { createBulkhead = (options) => new BulkheadPolicy<TResult>(options) } = this.#variant;
    const bulkhead = given && createBulkhead({ ...defaults, ...given, name });
    const repeaters = [
      this.#retry && this.#createRetry(this.#retry),
      this.#breaker && this.#createBreaker(`${this.#name}.breaker${suffix}`, this.#breaker, scope),
      hedging,
    ];
    const layers = this.#isAdaptive ? [...repeaters, bulkhead] : [bulkhead, ...repeaters];
    return layers.filter((layer) => layer !== undefined);
  }

  /** Inside every other queue, so that a permit is spent just as its attempt starts, and an open circuit spends none. */
  limiter(): IPolicy<TResult> | undefined {
    const strategy = this.#limiter;
    const Class = this.#isAdaptive ? UnsampledLimiter : RateLimiterPolicy;
    return strategy && new Class({ name: `${this.#name}.limiter`, strategy, waitForPermit: true });
  }

  attemptLimit(): IPolicy<TResult> {
    const { judge, hasOtherRepeater } = this.#variant;
    const retries = this.#retry ? Math.ceil(readNumber('maxAttempts', this.#retry.maxAttempts, AT_LEAST_ZERO, 3)) : 0;
    const repeatable = hasOtherRepeater ? Number.POSITIVE_INFINITY : retries;
    const limitedAttempts = this.#isAttemptLimitDefault ? repeatable : undefined;
    return new AttemptLimit(`${this.#name}.attempt`, this.#attemptMs, limitedAttempts, judge);
  }

  #createRetry(given: Part<TResult, 'retry'>): IPolicy<TResult> {
    const { judge } = this.#variant;
    const shouldRetryError = readFunction('shouldRetryError', given.shouldRetryError);
    const shouldRetryResult = readFunction('shouldRetryResult', given.shouldRetryResult) ?? judge.isFailedResult;
    const delayHint = readFunction('delayHint', given.delayHint);
    const retry = new RetryPolicy<TResult>({
      ...given,
      name: `${this.#name}.retry`,
      backoff: given.backoff ?? new ExponentialBackoffWithJitter({ jitter: 'decorrelatedV2', initialDelay: 2000 }),
      budget: budgetOf(given),
      shouldRetryError: (error) =>
        judge.isFailure(error) && judge.mayRepeat(error) && (shouldRetryError?.(error) ?? true),
      shouldRetryResult: (result) => judge.mayRepeat(result) && shouldRetryResult(result),
      delayHint: (attempt) => whenAnswered(delayHint?.(attempt), (ms) => ms ?? hintOf(attempt)),
      onDiscard: discarding(given, judge),
    });
    // An error that is retried may hold a response, and with it a connection.
    retry.onRetry(({ error }) => isResponse(error?.cause) && release(error.cause));
    return retry;
  }

  #createBreaker(name: string, given: Part<TResult, 'breaker'>, scope: Scope | undefined): IPolicy<TResult> {
    const { judge, failureThreshold, createBreaker = (options) => new CircuitBreakerPolicy(options) } = this.#variant;
    const shouldHandle = readFunction('shouldHandle', given.shouldHandle);
    const isLeftToBudget = this.#isAttemptLimitDefault && Number.isFinite(this.#timeoutMs);
    const longestAttemptMs = isLeftToBudget ? this.#timeoutMs : Math.min(this.#attemptMs, this.#timeoutMs);
    return createBreaker({
      failureThreshold,
      failureRate: { threshold: 0.1, minimumCalls: 100 },
      breakDuration: 5000,
      halfOpenMaxCalls: 1,
      // A probe is not lost while its attempt may still be running.
      probeTimeoutMs: Number.isFinite(longestAttemptMs) ? longestAttemptMs + 1000 : undefined,
      shouldHandleResult: judge.isFailedResult,
      ...given,
      name,
      scope,
      shouldHandle: (error) => judge.isFailure(error) && (shouldHandle?.(error) ?? true),
    });
  }

  /** A policy does not warn of a misspelt option beside the right one, so the user's are checked without our defaults. */
  #warnOfIgnoredOptions(): void {
    warnOfMisspellings('BulkheadPolicy', this.#bulkhead, BULKHEAD_OPTIONS);
    warnOfMisspellings('RetryPolicy', this.#retry, RETRY_OPTIONS);
    warnOfMisspellings('breaker', this.#breaker, BREAKER_OPTIONS);
    for (const option of ['name', 'scope']) {
      if (option in (this.#breaker ?? {})) {
        emitWarning(`breaker.${option} is ignored. Give '${option}' beside 'breaker'.`, 'POLLY_UNKNOWN_OPTION');
      }
    }
  }
}
