// What an operator does during the soak's traffic: overrides, status, reloads, subscriptions and drains.
import assert from 'node:assert/strict';
import { drain, observe, standardPipeline } from 'polly-native';

/** Each round keeps one pipeline with new settings, drops the last round's other one, and adds another. */
export const configOf = (round) => ({
  kept: {
    retry: { maxAttempts: round % 2, backoff: { type: 'constant', delay: 0 } },
    breaker: { breakDuration: 1, failureThreshold: 20 + (round % 3) },
    bulkhead: { maxConcurrent: 8 + (round % 5), maxQueue: 8, adaptive: round % 7 === 0 },
    limiter: { algorithm: 'gcra', limit: 100 + (round % 11), periodMs: 1 },
  },
  [`passing-${round}`]: {},
});

/** Each of `scopes` has a limiter named `limiter`. `watched` are the policies that are observed now and then. */
export function createOperator({ scopes, registry, watched, signal }) {
  const duties = [
    (round) => registry.update(configOf(round)),
    (round) => {
      const stop = observe(watched[round % watched.length], () => {});
      setImmediate(stop);
    },
    async () => {
      const policy = standardPipeline({ bulkhead: { maxConcurrent: 1, maxQueue: 2 } });
      observe(policy, () => {});
      const call = () => policy.execute(() => new Promise(setImmediate), signal);
      const calls = Promise.all([call(), call(), call()]);
      assert.equal(await drain(policy), true);
      await calls;
    },
    ...scopes.flatMap((scope) => [
      async (round) => {
        const control = await scope.control('limiter');
        // An override is kept for a minute after its end, so new keys would go on taking room throughout a short run.
        await control.override({ limit: 1 + (round % 9) }, { key: `key:${round % 101}`, ttlMs: 5 });
        await control.override({ limit: 6 }, { ttlMs: 2 });
        await control.clearOverride(`key:${(round + 1) % 101}`);
      },
      async () => {
        const entries = await scope.status();
        assert.ok(entries.length > 0 && entries.every(({ state }) => state !== 'unknown'));
      },
    ]),
  ];
  return (turn) => duties[turn % duties.length](Math.floor(turn / duties.length));
}
