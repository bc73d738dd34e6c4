import * as cockatiel from 'cockatiel';
import * as polly from 'polly-native';
import { scaled } from '../harness.mjs';

const PLENTY = 1e9;

/** Makes one of our limiters, by class name, with a limit that no benchmark reaches. */
export const roomyLimiters = {
  TokenBucketStrategy: (options) => new polly.TokenBucketStrategy({ capacity: PLENTY, refillRate: 1e8, ...options }),
  GcraLimiter: (options) => new polly.GcraLimiter({ limit: 1e8, periodMs: 1000, burst: PLENTY, ...options }),
  FixedWindowLimiter: (options) => new polly.FixedWindowLimiter({ limit: PLENTY, windowMs: 1000, ...options }),
  SlidingWindowLimiter: (options) => new polly.SlidingWindowLimiter({ limit: PLENTY, windowMs: 1000, ...options }),
};

function ourPolicies() {
  return [
    new polly.FallbackPolicy({ fallback: 0 }),
    new polly.RetryPolicy({ maxAttempts: 1, backoff: new polly.ConstantBackoff({ delay: 0 }) }),
    new polly.CircuitBreakerPolicy(),
    new polly.BulkheadPolicy(),
    new polly.TimeoutPolicy({ timeoutMs: 10_000 }),
    new polly.HedgingPolicy({ delayMs: 1 }),
    new polly.KeyedPolicy({ create: () => new polly.CircuitBreakerPolicy(), keyGenerator: () => 'key' }),
    new polly.ChaosPolicy({ injectionRate: 0.01, fault: new Error('chaos'), seed: 1 }),
    ...Object.values(roomyLimiters).map((create) => new polly.RateLimiterPolicy({ strategy: create() })),
    new polly.CachePolicy({ ttlMs: 1, keyGenerator: () => 'key' }),
  ];
}

function cockatielPolicies() {
  const { handleAll } = cockatiel;
  return [
    cockatiel.fallback(handleAll, 0),
    cockatiel.retry(handleAll, { maxAttempts: 1 }),
    cockatiel.circuitBreaker(handleAll, { halfOpenAfter: 30_000, breaker: new cockatiel.ConsecutiveBreaker(5) }),
    cockatiel.bulkhead(10),
    cockatiel.timeout(10_000, cockatiel.TimeoutStrategy.Aggressive),
  ];
}

/** Runs every kind of policy, as a real service has, so that V8 cannot specialise shared code for a single one. */
export async function runEveryPolicy() {
  const ours = ourPolicies();
  const theirs = cockatielPolicies();
  const policies = [...ours, polly.pipeline(...ours), ...theirs, cockatiel.wrap(...theirs)];
  const operations = [() => 1, async () => 'text', async ({ signal }) => signal.aborted];
  const fail = () => Promise.reject(new Error('failed'));
  for (let call = 0; call < scaled(2000); call++) {
    const operation = call % 100 === 99 ? fail : operations[call % operations.length];
    const signal = call % 2 ? new AbortController().signal : undefined;
    await Promise.allSettled(policies.map((policy) => policy.execute(operation, signal)));
  }
}
