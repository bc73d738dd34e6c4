// What an override does to decisions, in every scope, on a clock that only the test moves.
import {
  BulkheadPolicy,
  CombinedLimiter,
  ConcurrencyLimiter,
  FixedWindowLimiter,
  GcraLimiter,
  RedisScope,
  TokenBucketStrategy,
} from 'polly-native';
import { describe, expect, test } from 'vitest';
import { granted, HOUR_MS, hasRedis, sharedServer, strictOptions } from '../support/redis-scopes.mjs';
import { ALGORITHMS } from '../support/suites/algorithms.mjs';
import { createWorld, HOST, PROCESS } from '../support/suites/world.mjs';

const ADA = { key: 'ada' };
const BOB = { key: 'bob' };

function overrideSuite(target, placeOptions = {}) {
  /** A limiter that has been used, and the control of its name, which belongs to another sharer. */
  async function open(Limiter, settings) {
    const world = createWorld(target);
    const make = (options, sharer = 0) => new Limiter({ ...options, ...placeOptions, ...world.place('api', sharer) });
    const limiter = make(settings);
    await limiter.peek();
    const control = await world.place('api', 1).scope.control('api');
    return { world, make, limiter, control };
  }
  const hourly = (limit) => ({ limit, windowMs: HOUR_MS });
  const limitOf = async (limiter, request) => (await limiter.peek(request)).limit;

  describe.for(ALGORITHMS)('$kind', ({ Limiter, settings }) => {
    test('reaches sharers that were constructed with other numbers, or later', async () => {
      const { make, limiter, control } = await open(Limiter, settings(3, 1000));
      const other = make(settings(5, 1000), 2);
      await control.override(settings(20, 1000));
      expect(await granted(limiter, 30, ADA)).toBe(20);
      expect(await granted(other, 30, BOB)).toBe(20);
      expect(await make(settings(7, 1000), 3).takeAsync({ key: 'eve' })).toMatchObject({ limit: 20, remaining: 19 });
    });

    test("a key's own beats that of all keys, and leaves other keys alone", async () => {
      const { limiter, control } = await open(Limiter, settings(3, 1000));
      await control.override(settings(8, 1000), ADA);
      expect([await granted(limiter, 30, ADA), await granted(limiter, 30, BOB)]).toEqual([8, 3]);
      await control.override(settings(5, 1000));
      expect([await limitOf(limiter, ADA), await granted(limiter, 30, { key: 'eve' })]).toEqual([8, 5]);
      await control.clearOverride('ada');
      expect(await limitOf(limiter, ADA)).toBe(5);
    });

    test.for([{}, ADA])('keeps the debt when it begins, expires and is cleared: %o', async (where) => {
      const { world, limiter, control } = await open(Limiter, settings(4, HOUR_MS));
      expect(await granted(limiter, 9, ADA)).toBe(4);
      await control.override(settings(2, HOUR_MS), { ...where, ttlMs: 1000 });
      expect(await limiter.takeAsync(ADA)).toMatchObject({ allowed: false, limit: 2 });
      world.advance(1000);
      expect(await limiter.takeAsync(ADA)).toMatchObject({ allowed: false, limit: 4 });
      await control.override(settings(3, HOUR_MS), where);
      await control.clearOverride(where.key);
      expect(await limiter.takeAsync(ADA)).toMatchObject({ allowed: false, limit: 4 });
    });

    test('beats configure, and outlives it and a reset', async () => {
      const { limiter, control } = await open(Limiter, settings(3, 1000));
      await control.override(settings(20, 1000));
      await limiter.configure(settings(6, 1000));
      await limiter.reset();
      expect(await granted(limiter, 30, ADA)).toBe(20);
      await control.clearOverride();
      expect(await granted(limiter, 30, BOB)).toBe(6);
    });
  });

  test('credits each span of time at the rate that was in force', async () => {
    const { world, limiter, control } = await open(GcraLimiter, { limit: 1, periodMs: 1000, burst: 100 });
    await limiter.takeAsync({ ...ADA, cost: 100 });
    world.advance(2000);
    await control.override({ limit: 10 }, { ttlMs: 3000 });
    world.advance(7000);
    expect((await limiter.peek(ADA)).remaining).toBe(2 + 30 + 4);
  });

  test('a refusal tells the wait until after the expiry', async () => {
    const { limiter, control } = await open(FixedWindowLimiter, hourly(3));
    await control.override({ limit: 0 }, { ...ADA, ttlMs: 5000 });
    await control.override({ limit: 0 }, BOB);
    expect((await limiter.takeAsync(ADA)).retryAfterMs).toBe(5000);
    expect((await limiter.takeAsync(BOB)).retryAfterMs).toBe(Number.POSITIVE_INFINITY);
  });

  test.for([{}, ADA])('a full table does not forget a key that owes under a slower rate: %o', async (where) => {
    const { world, limiter, control } = await open(GcraLimiter, { limit: 1, periodMs: 1000, maxKeys: 2 });
    await limiter.takeAsync(ADA);
    await control.override({ periodMs: HOUR_MS }, where);
    for (let key = 0; key < 6; key++) {
      world.advance(5000);
      await limiter.takeAsync({ key });
    }
    expect(await limiter.takeAsync(ADA)).toMatchObject({ allowed: false, reason: 'limit' });
  });

  test('keys that come and go under a smaller burst do not fill the table', async () => {
    const { world, limiter, control } = await open(GcraLimiter, { limit: 1, periodMs: 1000, burst: 5, maxKeys: 2 });
    await control.override({ burst: 1 });
    for (let key = 0; key < 6; key++, world.advance(6000)) expect(await granted(limiter, 2, { key })).toBe(1);
  });

  test('changes slots, by the name of their limit', async () => {
    const limits = {
      calls: { algorithm: 'fixedWindow', ...hourly(9) },
      streams: { algorithm: 'concurrency', limit: 1 },
    };
    const { limiter, control } = await open(CombinedLimiter, { limits });
    const lease = () => limiter.lease({ ...ADA, wait: false });
    const first = await lease();
    await control.override({ limits: { streams: { limit: '2' } } }, ADA);
    const second = await lease();
    await expect(lease()).rejects.toMatchObject({ limitName: 'streams' });
    await control.clearOverride('ada');
    await first.release();
    await expect(lease()).rejects.toMatchObject({ limitName: 'streams' });
    await second.release();
    await (await lease()).release();
  });

  test("changes a shared bulkhead's maxConcurrent", async () => {
    const world = createWorld(target);
    const bulkhead = new BulkheadPolicy({ maxConcurrent: 1, maxQueue: 0, ...world.place('db') });
    await bulkhead.execute(() => {});
    const nested = () => bulkhead.execute(() => bulkhead.execute(() => 'ran'));
    await expect(nested()).rejects.toMatchObject({ name: 'BulkheadRejectedError' });
    const { scope } = world.place('db');
    const [{ name }] = await scope.status();
    const control = await scope.control(name);
    await control.override({ maxConcurrent: 2 });
    expect(await nested()).toBe('ran');
    expect((await control.status()).override.settings).toEqual({ maxConcurrent: 2 });
    await expect(control.override({ maxConcurrent: 3 }, ADA)).rejects.toThrow(/no keys/);
  });

  test('lists those in force, with their keys as written and the time left', async () => {
    const { world, control } = await open(TokenBucketStrategy, { capacity: 3, refillRate: 1 });
    const odd = 'é {%7B}*\n\ud800%override';
    await control.override({ refillRate: '5' }, { ttlMs: 9000 });
    for (const key of ['', odd, 'cleared']) await control.override({ capacity: 7 }, { key });
    await control.override({ capacity: 1 }, { key: 'expired', ttlMs: 1000 });
    await control.clearOverride('cleared');
    world.advance(1000);
    const { override, keyOverrides } = await control.status();
    expect(override).toEqual({ settings: { refillRate: 5 }, remainingMs: 8000 });
    expect(keyOverrides).toEqual(['', odd].map((key) => ({ key, settings: { capacity: 7 }, remainingMs: undefined })));
  });

  test('gives over a thousand keys a limit of their own', async () => {
    const { limiter, control } = await open(ConcurrencyLimiter, { limit: 1 });
    const keys = Array.from({ length: 1200 }, (_, index) => index + 2);
    await Promise.all(keys.map((key) => control.override({ limit: key }, { key })));
    expect(await Promise.all(keys.map((key) => limitOf(limiter, { key })))).toEqual(keys);
    expect(await limitOf(limiter, ADA)).toBe(1);
    expect((await control.status()).keyOverrides).toHaveLength(keys.length);
  });

  test('refuses bad input, and changes nothing', async () => {
    const { limiter, control } = await open(GcraLimiter, { limit: 3, periodMs: 1000 });
    await control.override({ limit: 4 });
    for (const [settings, options, message] of [
      [{ limit: 5, burts: 3 }, {}, /"burts". Did you mean burst\?/],
      [{ limit: -1 }, {}, /limit must be a number of at least 0/],
      [{ limit: 'many' }, {}, /limit must be/],
      [{ limit: 5, algorithm: 'fixedWindow' }, {}, /algorithm must be/],
      [{}, {}, /at least one setting/],
      [{ limit: '' }, {}, /at least one setting/],
      [undefined, {}, /settings must be an object/],
      [{ limit: 5 }, { ttlMs: 0 }, /ttlMs must be a number above 0/],
      [{ limit: 5 }, { ttl: 9 }, /key or ttlMs/],
      [{ limit: 5 }, { key: 'k'.repeat(257) }, /at most 256/],
    ]) {
      await expect(control.override(settings, options)).rejects.toThrow(message);
    }
    expect(await limitOf(limiter)).toBe(4);
  });
}

describe.for([PROCESS, HOST])('$label', (target) => overrideSuite(target));

describe.skipIf(!hasRedis)('RedisScope', () => {
  const server = sharedServer();
  const openScope = (id, options) =>
    new RedisScope({ ...strictOptions(server), prefix: id, maxStalenessMs: 0, ...options });
  describe.for([1, 3])('with %i shards', (shards) => overrideSuite({ openScope }, { shards }));
});
