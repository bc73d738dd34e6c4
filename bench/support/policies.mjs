// The same policies with the same settings, in each library.
import * as cockatiel from 'cockatiel';
import Opossum from 'opossum';
import * as polly from 'polly-native';

const RETRIES = 3;
const FAILURES_TO_OPEN = 5;
const BREAK_MS = 600_000;
const TIMEOUT_MS = 10_000;
const { handleAll } = cockatiel;

export const ours = {
  retry: (backoff) => new polly.RetryPolicy({ maxAttempts: RETRIES, backoff }),
  breaker: (options) =>
    new polly.CircuitBreakerPolicy({ failureThreshold: FAILURES_TO_OPEN, breakDuration: BREAK_MS, ...options }),
  timeout: (timeoutMs = TIMEOUT_MS) => new polly.TimeoutPolicy({ timeoutMs }),
};

export const cockatiels = {
  retry: (backoff = new cockatiel.ExponentialBackoff()) =>
    cockatiel.retry(handleAll, { maxAttempts: RETRIES, backoff }),
  breaker: () =>
    cockatiel.circuitBreaker(handleAll, {
      halfOpenAfter: BREAK_MS,
      breaker: new cockatiel.ConsecutiveBreaker(FAILURES_TO_OPEN),
    }),
  // "Aggressive" is cockatiel's name for a pessimistic timeout.
  timeout: (timeoutMs = TIMEOUT_MS, options = {}) =>
    cockatiel.timeout(timeoutMs, { strategy: cockatiel.TimeoutStrategy.Aggressive, ...options }),
};

/** Opossum is a breaker with a timeout around one fixed operation. Call `shutdown()` when done. */
export const opossum = (operation, options) =>
  new Opossum(operation, { timeout: TIMEOUT_MS, resetTimeout: BREAK_MS, ...options });

export const returnsAtOnce = async () => 1;
export const yields = () => new Promise((resolve) => setImmediate(resolve, 1));
