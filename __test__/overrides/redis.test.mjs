// What is particular to overrides on Redis: expiry, rights, clusters and outages.
import { FixedWindowLimiter, GcraLimiter } from 'polly-native';
import { describe, expect, test } from 'vitest';
import { captureWarnings, ownCluster } from '../scopes/redis/support.mjs';
import { granted, HOUR_MS, hasRedis, openScope, ownServer, strictOptions } from '../support/redis-scopes.mjs';
import { until } from '../support/suites/world.mjs';

const ADA = { key: 'ada' };
const hourly = (limit) => ({ limit, windowMs: HOUR_MS });

async function open(server, Limiter, settings, options) {
  const scope = openScope({ ...strictOptions(server), prefix: 'p*:', ...options });
  const limiter = new Limiter({ ...settings, name: 'api', scope });
  await limiter.takeAsync(ADA);
  return { scope, limiter, control: await scope.control('api') };
}

describe.skipIf(!hasRedis)('overrides on Redis', () => {
  test('one with no expiry keeps its name, until it is cleared', async () => {
    const server = await ownServer();
    const { limiter, control } = await open(server, FixedWindowLimiter, hourly(3));
    const ttls = () =>
      Promise.all(['', ':overrides', ':key:ada%override'].map((end) => server.admin.pttl(`p*:v1:{api}${end}`)));
    await control.override({ limit: 9 }, ADA);
    await limiter.reset();
    expect(await ttls()).toEqual([-1, -1, -1]);
    await control.clearOverride('ada');
    expect(Math.min(...(await ttls()))).toBeGreaterThan(0);
  });

  test('a slower rate keeps the records of keys that make no further call', async () => {
    const server = await ownServer();
    const { limiter, control } = await open(server, GcraLimiter, { limit: 1, periodMs: 60_000 });
    const keys = Array.from({ length: 1500 }, (_, key) => key);
    await Promise.all(keys.map((key) => limiter.takeAsync({ key })));
    await control.override({ periodMs: 10 * HOUR_MS });
    const ttls = await Promise.all(keys.map((key) => server.admin.pttl(`p*:v1:{api}:key:${key}`)));
    expect(Math.min(...ttls)).toBeGreaterThan(HOUR_MS);
  });

  test('a name that has none reads no further key', async () => {
    const server = await ownServer();
    const { limiter } = await open(server, FixedWindowLimiter, hourly(100), { heartbeatMs: 0 });
    await server.admin.config('RESETSTAT');
    for (let call = 0; call < 20; call++) await limiter.takeAsync(ADA);
    expect((await server.usage('mget')).calls).toBeLessThanOrEqual(20);
    expect((await server.usage('evalsha')).calls).toBe(20);
  });

  test('without the right to SCAN, one is in force, and a warning names the right', async () => {
    const server = await ownServer();
    const { limiter, control } = await open(server, GcraLimiter, { limit: 1, periodMs: 60_000 });
    await server.admin.acl('SETUSER', 'default', '-scan');
    const warnings = captureWarnings();
    await control.override({ limit: 7 });
    expect((await limiter.peek()).limit).toBe(7);
    expect(warnings).toEqual([expect.stringContaining('+scan')]);
  });

  test('they reach every shard of a cluster', async () => {
    const [node] = await ownCluster(3);
    const { limiter, control } = await open(node, GcraLimiter, { limit: 1, periodMs: HOUR_MS, shards: 6 });
    const keys = Array.from({ length: 30 }, (_, key) => `key-${key}`);
    await control.override({ burst: 2 });
    await control.override({ burst: 4 }, { key: keys[0] });
    const counts = await Promise.all(keys.map((key) => granted(limiter, 9, { key })));
    expect(counts).toEqual(keys.map((_, index) => (index === 0 ? 4 : 2)));
    expect((await control.status()).keyOverrides).toMatchObject([{ key: keys[0] }]);
  });

  test('in an outage the fallback follows its share of them, until they expire', async () => {
    const server = await ownServer();
    let now = 1_000_000;
    const options = { whenUnavailable: 'local', localShare: 0.5, [Symbol.for('polly-native.testClock')]: () => now };
    const { scope, limiter, control } = await open(server, FixedWindowLimiter, hourly(4), options);
    await control.override({ limit: 20 }, { ttlMs: 5000 });
    await control.override({ limit: 40 }, { key: 'bob' });
    await limiter.peek({ key: 'bob' });
    await server.kill();
    await until(() => expect(scope.available).toBe(false));
    expect([await granted(limiter, 50, { key: 'eve' }), await granted(limiter, 50, { key: 'bob' })]).toEqual([10, 20]);
    now += 5000;
    expect(await granted(limiter, 50, { key: 'joe' })).toBe(2);
    await expect(control.override({ limit: 1 })).rejects.toMatchObject({ name: 'ScopeUnavailableError' });
  });
});
