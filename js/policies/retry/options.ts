import type { Awaitable } from '../../common/callbacks.js';
import type { OptionNames } from '../../common/misspellings.js';
import type { PolicyOptions } from '../../execution/types.js';
import type { BackoffStrategy } from './backoff.js';
import type { RetryBudget } from './budget.js';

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

/** @internal */
export const RETRY_OPTIONS: OptionNames<RetryPolicyOptions> = {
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
