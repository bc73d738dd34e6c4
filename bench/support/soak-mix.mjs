// The soak's traffic: every policy and in-memory scope, with failures, hangs, aborts, new keys and new policies.
import assert from 'node:assert/strict';
import * as polly from 'polly-native';
import { PolicyRegistry } from 'polly-native/config';
import { configOf, createOperator } from './soak-operator.mjs';

export const CALLS_PER_TURN = 500;

const SLOTS = 16;
const failure = new Error('failed');

/** Their number is prime, like those of the other cycles, so that every combination comes up. */
const operations = [
  () => 1,
  async () => 'text',
  async ({ correlationId }) => correlationId,
  ({ signal }) => signal.aborted,
  () => new Promise(setImmediate),
  () => Promise.reject(failure),
  () => {
    throw failure;
  },
];

const hangsUntilAborted = ({ signal }) =>
  new Promise((_, reject) => {
    if (signal.aborted) reject(signal.reason);
    else signal.addEventListener('abort', () => reject(signal.reason), { once: true });
  });

/** Reads a stream to its end, or leaves it after one item. Its second item is the operation's result. */
async function readStream(policy, operation, options, leavesEarly) {
  async function* items(context) {
    yield 0;
    yield await operation(context);
  }
  for await (const _ of polly.stream(policy, items, { ...options, idleMs: 5 })) if (leavesEarly) break;
}

/** A policy that takes its leases by hand, and corrects their cost. */
const leasing = (limiter) => ({
  name: 'leasing',
  async execute(operation, { signal, priority, tenant }) {
    const lease = await limiter.lease({ cost: { tokens: 3 }, signal, priority, tenant, timeoutMs: 2 });
    try {
      return await operation({ signal });
    } finally {
      await lease.release({ tokens: 2 * priority });
    }
  },
});

export function createMix(longLivedSignal, directory) {
  const byKey = { keyGenerator: ({ operationKey }) => operationKey };
  // WebAssembly has no scopes, so the same policies are then unshared.
  const hasScopes = polly.engine === 'native';
  const host = hasScopes ? new polly.HostScope({ name: 'soak', directory }) : undefined;
  const threads = hasScopes ? new polly.ProcessScope({ name: 'soak' }) : undefined;
  const budget = new polly.RetryBudget();
  const bulkhead = new polly.BulkheadPolicy({ maxConcurrent: SLOTS, maxQueue: SLOTS });
  const retry = () =>
    new polly.RetryPolicy({ maxAttempts: 1, backoff: new polly.ConstantBackoff({ delay: 0 }), budget });
  const breaker = (options) => new polly.CircuitBreakerPolicy({ breakDuration: 1, halfOpenMaxCalls: 20, ...options });
  const timeout = () => new polly.TimeoutPolicy({ timeoutMs: 1000, budget: true });
  const keyedLimiter = (options) =>
    new polly.RateLimiterPolicy({
      strategy: new polly.SlidingWindowLimiter({ limit: 5, windowMs: 20, maxKeys: 1000, ...options }),
      ...byKey,
    });
  const waitingLimiter = () =>
    new polly.RateLimiterPolicy({
      strategy: new polly.GcraLimiter({ limit: 30, periodMs: 1, burst: 30 }),
      waitForPermit: true,
      maxWaitMs: 2,
    });
  const cache = (options) =>
    new polly.CachePolicy({ provider: new polly.MemoryCacheProvider({ maxEntries: 1000 }), ttlMs: 5, ...options });
  const ownPolicy = { name: 'own', execute: async (fn, signal) => fn(polly.createExecutionContext({ signal })) };

  const tracked = (scope) => keyedLimiter({ name: 'limiter', scope, trackKeys: hasScopes });
  const meteredIn = (scope) =>
    new polly.CombinedLimiter({
      name: 'metered',
      scope,
      reservedShare: 0.2,
      limits: {
        tokens: { algorithm: 'gcra', limit: 50, periodMs: 1, burst: 50 },
        streams: { algorithm: 'concurrency', limit: SLOTS / 2 },
      },
    });
  const metered = [undefined, threads, host].map(meteredIn);
  const keyedSlots = new polly.ConcurrencyLimiter({ limit: 1, name: 'slots', scope: host, maxKeys: 1000 });
  const waitingFor = (strategy, options) =>
    new polly.RateLimiterPolicy({ strategy, waitForPermit: true, maxWaitMs: 2, ...options });
  const adaptive = new polly.BulkheadPolicy({ adaptive: { min: 2, max: SLOTS }, maxQueue: SLOTS });
  const standard = (options) =>
    polly.standardPipeline({
      retry: { maxAttempts: 1, backoff: new polly.ConstantBackoff({ delay: 0 }) },
      breaker: { breakDuration: 1 },
      ...options,
    });
  const registry = new PolicyRegistry({ config: configOf(0) });

  // A cache refuses streams, and `leasing` needs the options of a direct call.
  const withoutStreams = [
    cache(),
    // A shared or background load outlives its caller's abort, so it needs a timeout of its own.
    polly.pipeline(
      cache({ coalesce: true, staleWhileRevalidateMs: 5, staleIfErrorMs: 5 }),
      new polly.TimeoutPolicy({ timeoutMs: 20 }),
    ),
    ...metered.map(leasing),
  ];
  const withStreams = [
    polly.pipeline(retry(), breaker(), timeout()),
    polly.pipeline(new polly.FallbackPolicy({ fallback: 0 }), ownPolicy, timeout()),
    polly.pipeline(bulkhead, new polly.ChaosPolicy({ injectionRate: 0.05, fault: failure, seed: 1 })),
    polly.pipeline(keyedLimiter(), tracked(threads)),
    polly.pipeline(tracked(host), breaker({ name: 'breaker', scope: host })),
    waitingLimiter(),
    new polly.HedgingPolicy({ delayMs: 1, hedgeOnFailure: true }),
    new polly.KeyedPolicy({ create: () => polly.pipeline(breaker(), new polly.BulkheadPolicy()), maxKeys: 200 }),
    breaker({ failureRate: { threshold: 0.9, windowMs: 100 } }),
    waitingFor(metered[0], { costGenerator: () => ({ tokens: 2 }) }),
    waitingFor(keyedSlots, byKey),
    new polly.BulkheadPolicy({ maxConcurrent: 4, maxQueue: SLOTS, name: 'bulkhead', scope: threads }),
    adaptive,
    new polly.BulkheadPolicy({ maxConcurrent: SLOTS, maxEventLoopDelayMs: 5 }),
    new polly.AdaptiveThrottlePolicy({ ratio: 1.2, windowMs: 100 }),
    new polly.HedgingPolicy({ delayMs: 1, delayPercentile: 90 }),
    standard({ name: 'standard', scope: host, bulkhead: { maxConcurrent: SLOTS, maxQueue: SLOTS } }),
    registry.get('kept'),
  ];
  const lasting = [...withStreams, ...withoutStreams];
  assert.equal(lasting.length, 23, 'Their number must be a prime that no other cycle has');
  for (const policy of lasting) policy.onFailure?.(() => {});
  for (const policy of withStreams.slice(-3)) polly.observe(policy, () => {});
  const scopes = hasScopes ? [threads, host] : [];
  const fresh = () => polly.pipeline(cache(), retry(), breaker(), waitingLimiter(), new polly.BulkheadPolicy());

  return {
    call(index) {
      const policy = index % 53 === 0 ? fresh() : lasting[index % lasting.length];
      // Two calls in three use one of a few keys, and the third a key never seen again.
      const operationKey = `key:${index % 3 === 0 ? index : index % 101}`;
      const options = { operationKey, tenant: operationKey, priority: index % 5, signal: longLivedSignal };
      let operation = operations[index % operations.length];
      if (index % 97 === 0) {
        const controller = new AbortController();
        setImmediate(() => controller.abort());
        [operation, options.signal] = [hangsUntilAborted, controller.signal];
      } else if (index % 499 === 0 && policy.name !== 'leasing') {
        [operation, options.timeoutMs] = [hangsUntilAborted, 1];
      }
      const isStream = index % 11 === 0 && withStreams.includes(policy);
      return isStream ? readStream(policy, operation, options, index % 2 === 0) : policy.execute(operation, options);
    },
    operate: createOperator({ scopes, registry, watched: withStreams, signal: longLivedSignal }),
    async assertIdle() {
      assert.deepEqual([bulkhead.executionSlots, bulkhead.queueSlots], [SLOTS, SLOTS]);
      assert.deepEqual([adaptive.executionSlots, adaptive.queueSlots], [adaptive.limit, SLOTS]);
      for (const limiter of metered) assert.ok((await limiter.peek({ cost: { streams: SLOTS / 2 } })).allowed);
      for (const scope of scopes) {
        const limits = (await scope.status()).flatMap((entry) => entry.limits);
        const held = limits.filter(({ algorithm }) => algorithm === 'concurrency').map(({ used }) => used);
        assert.deepEqual(held, [0, 0], 'Slots are left');
      }
    },
  };
}
