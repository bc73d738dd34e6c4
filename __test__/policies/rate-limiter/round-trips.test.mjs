// Waiting for a Redis that is a round trip away, in real time. The bounds leave room for a busy machine, and still
// exclude a queue that moves by one permit a round trip.
import { setTimeout as sleep } from 'node:timers/promises';
import { FixedWindowLimiter, GcraLimiter, RateLimiterPolicy, SlidingWindowLimiter } from 'polly-native';
import { describe, expect, onTestFinished, test } from 'vitest';
import { until } from '../../support/redis.mjs';
import { HOUR_MS, hasRedis, openScope, ownProxy, sharedServer, strictOptions } from '../../support/redis-scopes.mjs';

const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

/** Starts `count` waiters, which are aborted when the test ends. Each grant adds `{ index, at }` to the result. */
function startWaiters(limiter, count, timeoutMs = 0) {
  const grants = [];
  const controllers = times(count, () => new AbortController());
  const ends = controllers.map(({ signal }, index) =>
    limiter.waitForPermit(timeoutMs, { signal }).then(
      (isGranted) => isGranted && grants.push({ index, at: performance.now() }) > 0,
      (reason) => reason,
    ),
  );
  onTestFinished(() => {
    for (const controller of controllers) controller.abort();
  });
  return { grants, ends, abort: (index) => controllers[index].abort('stop') };
}

describe.skipIf(!hasRedis)('waiters on Redis', () => {
  const server = sharedServer();

  /** A connected limiter behind a proxy, and a sharer of it with no delay. */
  async function setUp(link, Limiter, settings) {
    const proxy = await ownProxy(server, link);
    const options = strictOptions(server);
    const [far, near] = [proxy, server].map(
      ({ url }) => new Limiter({ ...settings, name: 'quota', scope: openScope({ ...options, url }) }),
    );
    await Promise.all([far.peek(), near.peek()]);
    return { proxy, far, near };
  }

  test.for([
    [SlidingWindowLimiter, { limit: 200, windowMs: 1000 }],
    [GcraLimiter, { limit: 200, periodMs: 1000 }],
  ])('a burst on top of steady traffic drains at the rate of the limit: %#', async ([Limiter, settings]) => {
    const { far } = await setUp({ roundTripMs: 20 }, Limiter, settings);
    const startedAt = performance.now();
    const calls = [];
    while (calls.length < 450) {
      const elapsedMs = performance.now() - startedAt;
      const due = elapsedMs / 10 + (elapsedMs > 500 ? 200 : 0);
      while (calls.length < Math.min(due, 450)) calls.push(far.waitForPermit());
      await sleep(5);
    }
    expect(await Promise.all(calls)).not.toContain(false);
    // The last call comes at 2.5 s. One permit a round trip would take 8 s.
    expect(performance.now() - startedAt).toBeLessThan(5000);
  });

  test('500 calls that a short pause held up are all granted, in a few round trips', async () => {
    const { far } = await setUp({ roundTripMs: 10 }, FixedWindowLimiter, { limit: 1000, windowMs: HOUR_MS });
    const policy = new RateLimiterPolicy({ strategy: far, waitForPermit: true, maxWaitMs: 2000 });
    await far.pause(100);
    const startedAt = performance.now();
    await Promise.all(times(500, () => policy.execute(() => {})));
    expect(performance.now() - startedAt).toBeLessThan(2500);
    expect((await far.peek()).remaining).toBe(500);
  });

  test('a timer keeps the deadline when Redis stops answering, for a waiter and for a newcomer', async () => {
    const { far, proxy } = await setUp({ roundTripMs: 10 }, GcraLimiter, { limit: 5, periodMs: 1000 });
    const startedAt = performance.now();
    const { ends, grants } = startWaiters(far, 5, 1000);
    await until(() => grants.length > 0);
    proxy.blackHole();
    const newcomer = far.waitForPermit(300, { key: 'other' });
    expect([await newcomer, await ends.at(-1)]).toEqual([false, false]);
    // The scope itself would wait for a minute.
    expect(performance.now() - startedAt).toBeLessThan(3000);
    proxy.blackHole(false);
    proxy.closeConnections();
  });

  test('a GCRA with no burst gives waiters its rate, in order of arrival, under jitter', async () => {
    const { far } = await setUp({ roundTripMs: 40, jitterMs: 30 }, GcraLimiter, { limit: 200, periodMs: 1000 });
    // Callers have a place in line only once Redis has refused them, so a pause lines them all up first.
    const startedAt = performance.now() + 1000;
    await far.pause(1000);
    const { ends, grants } = startWaiters(far, 200);
    await Promise.all(ends);
    expect(grants.map(({ index }) => index)).toEqual(times(200, (index) => index));
    // A reserved permit is never used before its time.
    expect(grants.filter(({ index, at }) => at - startedAt < index * 5 - 1)).toEqual([]);
    expect(grants.at(-1).at - startedAt).toBeLessThan(4000);
  });

  test('a heavy waiter far away is not overtaken by light calls nearby', async () => {
    const settings = { limit: 10, periodMs: 1000, burst: 20 };
    const { far, near } = await setUp({ roundTripMs: 300 }, GcraLimiter, settings);
    await near.adjust(25);
    let isServed = false;
    const heavy = far.waitForPermit(0, { cost: 20 }).finally(() => {
      isServed = true;
    });
    // The light calls leave the bucket empty, until the waiter has the turn.
    await until(async () => (await near.takeAsync()).reason === 'queue');
    let overtakers = 0;
    while (!isServed) {
      // Once the heavy permit is spent, little is left, and a light call no longer overtakes.
      const { allowed, remaining } = await near.takeAsync();
      if (allowed && remaining >= 10) overtakers++;
      await sleep(10);
    }
    expect([await heavy, overtakers]).toEqual([true, 0]);
  });

  describe('with reserved permits', () => {
    // At any time, the next 10 or so waiters hold a reservation.
    const ROUND_TRIP_MS = 400;
    async function saturate() {
      const sharers = await setUp({ roundTripMs: ROUND_TRIP_MS }, GcraLimiter, { limit: 20, periodMs: 1000 });
      const waiters = startWaiters(sharers.far, 200);
      await until(() => waiters.grants.length >= 3);
      return { ...sharers, ...waiters };
    }

    test('an abort is prompt, and its permit goes to nobody', async () => {
      const { grants, ends, abort } = await saturate();
      const next = grants.length;
      abort(next + 1);
      expect(await Promise.race([ends[next + 1], new Promise(setImmediate)])).toBe('stop');
      await ends[next + 2];
      expect(grants.slice(next, next + 2).map(({ index }) => index)).toEqual([next, next + 2]);
    });

    test('the limiter’s own pause recalls them, and their waiters keep their places', async () => {
      const { far, grants } = await saturate();
      await far.pause(HOUR_MS);
      const before = grants.length;
      await sleep(2 * ROUND_TRIP_MS);
      expect(grants).toHaveLength(before);
      await far.reset();
      await until(() => grants.length > before + 2);
      expect(grants.map(({ index }) => index)).toEqual(times(grants.length, (index) => index));
    });

    test('another sharer’s pause stops them within two round trips', async () => {
      const { near, grants } = await saturate();
      await near.pause(HOUR_MS);
      const before = grants.length;
      await sleep(4 * ROUND_TRIP_MS);
      // Counted in permits of 50 ms, since a busy machine may run a grant late.
      expect(grants.length - before).toBeLessThanOrEqual(Math.ceil((2 * ROUND_TRIP_MS + 10) / 50));
    });
  });

  test.for([
    [SlidingWindowLimiter, undefined],
    [FixedWindowLimiter, 'user'],
  ])('the permits that are reserved for the end of a pause are not lost: %#', async ([Limiter, key]) => {
    const { far } = await setUp({ roundTripMs: 100 }, Limiter, { limit: 6, windowMs: HOUR_MS });
    await far.takeAsync({ key });
    await far.pause(600, key);
    let granted = 0;
    const count = () => granted++;
    for (let caller = 0; caller < 8; caller++) far.waitForPermit(0, { key }).then(count, () => {});
    await expect.poll(() => granted, { timeout: 5000 }).toBe(5);
  });

  test('idle keys are renewed 500 a second, even after their answers were read late', async () => {
    const scope = openScope(strictOptions(server));
    const limiter = new FixedWindowLimiter({ limit: 1, windowMs: HOUR_MS, name: 'quota', scope });
    await server.admin.flushall();
    await limiter.pause(HOUR_MS);
    for (let key = 0; key < 3000; key++) limiter.waitForPermit(0, { key }).catch(() => {});
    // Each waiter's first ask stores its turn, and so does each renewal.
    await until(async () => (await server.admin.keys('*:key:*')).length === 3000);
    await limiter.peek();
    // A change makes every key ask again.
    await limiter.pause(1);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2000);
    const startedAt = performance.now();
    // An answer to another key comes after those asks have been run.
    await limiter.peek({ key: 'other' });
    const before = await server.usage('set');
    await sleep(2200);
    const renewals = (await server.usage('set')).calls - before.calls;
    expect(renewals).toBeGreaterThan(0);
    expect(renewals).toBeLessThanOrEqual(500 * (Math.ceil((performance.now() - startedAt) / 1000) + 1));
  });
});
