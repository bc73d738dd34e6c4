// An operator of the current build, and sharers of a release, which store no description.
import { describe, expect, test } from 'vitest';
import { current, releases } from './builds.mjs';
import { STORES, startSharer } from './sharers.mjs';

const HOUR_MS = 3_600_000;
const HOURLY = { limit: 5, windowMs: HOUR_MS };
const ADA = { key: 'ada' };

const LIMITERS = [
  ['tokenBucket', 'TokenBucketStrategy', { capacity: 5, refillRate: 0 }],
  ['gcra', 'GcraLimiter', { limit: 1, periodMs: HOUR_MS, burst: 5 }],
  ['fixedWindow', 'FixedWindowLimiter', HOURLY],
  ['slidingWindow', 'SlidingWindowLimiter', HOURLY],
  [
    'combined("a,b":slidingWindow)',
    'CombinedLimiter',
    { limits: { 'a,b': { algorithm: 'slidingWindow', ...HOURLY } } },
  ],
];

describe.for(releases)('release $version', (release) => {
  describe.for(STORES)('on $store', ({ use }) => {
    const newLocation = use(release);

    async function start(className, options) {
      const location = newLocation();
      const [old, operator] = [release, current].map(startSharer);
      const scopeOptions = { ...location.scopeOptions };
      if (location.scopeClass === 'RedisScope') scopeOptions.maxStalenessMs = 0;
      await old.run('open', { ...location, scopeOptions }, className, options);
      // The release's rights do not include +scan, which only `status` needs.
      const { username, password, ...asAdministrator } = scopeOptions;
      await operator.run('openScope', { ...location, scopeOptions: asAdministrator });
      const status = async () => (await operator.run('status')).find(({ name }) => name === location.name);
      const control = (...args) => operator.run('control', location.name, ...args);
      return { location, old, operator, status, control };
    }

    test('its circuit is listed, isolated and reset', async () => {
      const { old, status, control } = await start('CircuitBreakerPolicy', {
        failureThreshold: 1,
        breakDuration: HOUR_MS,
      });
      await old.run('play', 'x');
      expect(await status()).toMatchObject({ kind: 'circuitBreaker', settings: undefined, state: 'open' });
      await control('reset');
      expect((await old.run('play', '.')).outcomes).toEqual(['passed']);
      await control('isolate');
      expect(await old.run('play', '.')).toMatchObject({ outcomes: ['refused'], state: 'isolated' });
    });

    test.for(LIMITERS)('its %s is listed, paused and reset, and keeps its debt', async ([kind, className, options]) => {
      const { old, status, control } = await start(className, options);
      expect([await old.run('take', 2, ADA), await old.run('take', 1)]).toEqual([2, 1]);
      expect(await status()).toMatchObject({ kind, settings: undefined, state: 'active', limits: [] });
      await expect(control('override', { limit: 1 })).rejects.toThrow(/ScopeError.*ignores overrides/);

      await control('pause', 1, 'ada');
      await control('pause', 1, 'new');
      await control('pause', 1);
      await expect.poll(async () => (await status()).state).toBe('active');
      const granted = async (count) => [await old.run('take', count, ADA), await old.run('take', count)];
      expect([await granted(9), await old.run('take', 9, { key: 'new' })]).toEqual([[3, 4], 5]);

      await control('reset', 'ada');
      expect(await granted(1)).toEqual([1, 0]);
      await control('pause', HOUR_MS, 'ada');
      await control('pause', HOUR_MS, 'bob');
      expect([await granted(1), await old.run('take', 1, { key: 'bob' })]).toEqual([[0, 0], 0]);
      expect((await status()).pausedKeys.map(({ key }) => key).sort()).toEqual(['ada', 'bob']);
      await control('pause', HOUR_MS);
      expect([(await status()).state, await old.run('take', 1, { key: 'eve' })]).toEqual(['paused', 0]);
      await control('reset');
      expect(await granted(9)).toEqual([5, 5]);
    });

    test('it shares a limit with a sharer that describes it, and is not troubled by the notes', async () => {
      const { location, old, status } = await start('FixedWindowLimiter', HOURLY);
      const sharer = startSharer(current);
      await sharer.run('open', location, 'FixedWindowLimiter', { ...HOURLY, trackKeys: true });
      expect([await old.run('take', 3, ADA), await sharer.run('take', 3, ADA)]).toEqual([3, 2]);
      await sharer.run('close');
      expect(await status()).toMatchObject({
        settings: HOURLY,
        limits: [{ used: 5 }],
        refusedKeys: [{ key: 'ada', refusals: 1 }],
      });
      if (location.scopeClass !== 'HostScope') return;
      expect(await old.run('list')).toEqual([{ name: location.name, kind: 'fixedWindow' }]);
      await old.run('remove');
      expect(await status()).toBeUndefined();
    });
  });
});
