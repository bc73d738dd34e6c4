import {
  CircuitBreakerPolicy,
  FixedWindowLimiter,
  RedisScope,
  RetryBudget,
  ScopeUnavailableError,
  TokenBucketStrategy,
} from 'polly-native';
import { describe, expect, test } from 'vitest';
import { startRedis } from '../support/redis.mjs';
import { hasRedis, openScope, ownServer, runNode } from '../support/redis-scopes.mjs';
import { HOUR_MS } from './support.mjs';

const RELEASED_RIGHTS = ['~polly:*', '+eval', '+evalsha', '+time', '+mget', '+set'];
const limiterIn = (scope, options) =>
  new FixedWindowLimiter({ limit: 5, windowMs: HOUR_MS, name: 'api', scope, ...options });
const connect = ({ url }, options) => openScope({ url, timeoutMs: 60_000, ...options });

describe.runIf(hasRedis)('on Redis', () => {
  test('reading writes nothing, never uses KEYS, and every note expires', async () => {
    const server = await ownServer();
    const scope = connect(server);
    const limiter = limiterIn(scope, { limit: 1, trackKeys: true });
    await Promise.all([1, 2].map(() => limiter.takeAsync({ key: 'ada' })));
    limiterIn(scope, { name: 'unused', shards: 4 });
    new CircuitBreakerPolicy({ name: 'db', scope });
    new RetryBudget({ name: 'db', scope });
    await scope.status();
    await scope.close();

    const writes = async () => /rdb_changes_since_last_save:(\d+)/.exec(await server.admin.info('persistence'))[1];
    const [before, operator] = [await writes(), connect(server)];
    expect(await operator.status()).toHaveLength(4);
    for (const name of ['api', 'unused', 'db']) await (await operator.control(name)).status();
    await operator.control('mistyped').catch(() => {});
    expect([await writes(), (await server.usage('keys')).calls]).toEqual([before, 0]);

    const notes = (await server.admin.keys('*:note:*')).sort();
    const hours = await Promise.all(notes.map(async (key) => Math.ceil((await server.admin.pttl(key)) / HOUR_MS)));
    expect(Object.fromEntries(notes.map((key, index) => [key, hours[index]]))).toEqual({
      'polly:v1:{api}:note:description': 25,
      'polly:v1:{api}:note:refusedKeys': 1,
      'polly:v1:{db}:note:budget': 1,
      'polly:v1:{db}:note:description': 1,
      'polly:v1:{unused}:note:description': 25,
    });
    expect(await server.admin.get(notes[0])).toBe(
      '{"kind":"fixedWindow","settings":{"limit":1,"windowMs":3600000,"trackKeys":true}}',
    );
  });

  test('reading a bucket that starts below its capacity starts no record', async () => {
    const server = await ownServer();
    const scope = connect(server);
    const bucket = new TokenBucketStrategy({ capacity: 9, initialTokens: 2, refillRate: 1, name: 'api', scope });
    await bucket.takeAsync({ key: 'ada' });
    await scope.control('api');
    const before = (await server.admin.keys('*')).sort();

    const operator = connect(server);
    expect(await operator.status()).toMatchObject([{ name: 'api', state: 'active' }]);
    await (await operator.control('api')).status('bob');
    expect((await server.admin.keys('*')).sort()).toEqual(before);
  });

  // Vitest fails a run in which a rejection goes unhandled.
  test('overrides that cannot be listed fail the read, and leave no rejection unhandled', async () => {
    const server = await ownServer();
    const scope = connect(server);
    await limiterIn(scope).takeAsync();
    await (await scope.control('api')).override({ limit: 1 }, { key: 'ada' });
    await server.admin.acl('SETUSER', 'app', 'on', '>secret', ...RELEASED_RIGHTS);
    const api = await connect(server, { username: 'app', password: 'secret' }).control('api');
    await expect(api.status()).rejects.toThrow('+scan');
  });

  test('the released rights serve to describe and to control, and status names the right that it lacks', async () => {
    const server = await ownServer();
    await server.admin.acl('SETUSER', 'app', 'on', '>secret', ...RELEASED_RIGHTS);
    const scope = connect(server, { username: 'app', password: 'secret' });
    const limiter = limiterIn(scope);
    const api = await scope.control('api');
    await api.pause(HOUR_MS);
    expect(await api.status()).toMatchObject({ state: 'paused', settings: { limit: 5 } });
    await expect(scope.status()).rejects.toThrow(/lacks the right \+scan/);
    await expect(scope.control('other')).rejects.toThrow(/nothing named "other"/);
    expect([(await limiter.takeAsync()).reason, scope.events]).toEqual(['paused', []]);
    await server.admin.acl('SETUSER', 'app', '+scan');
    expect(await scope.status()).toHaveLength(1);
  });

  test.concurrent.for(['flush', 'restart'])(
    'idle sharers describe their names again after a %s',
    { timeout: 60_000 },
    async (loss, { expect, onTestFinished }) => {
      const server = await startRedis();
      const scope = new RedisScope({ url: server.url });
      scope.onUnavailable(() => {});
      onTestFinished(() => scope.close().then(server.stop));
      const sharers = [limiterIn(scope), new CircuitBreakerPolicy({ name: 'db', scope })];
      const notes = () => server.admin.keys('*:note:description');
      await expect.poll(notes, { timeout: 20_000 }).toHaveLength(2);
      await (loss === 'flush' ? server.admin.flushall() : server.restart());
      await expect.poll(notes, { timeout: 30_000 }).toHaveLength(sharers.length);
    },
  );

  test('in an outage, status and a change both fail, whatever whenUnavailable says', async () => {
    const server = await ownServer();
    const scope = connect(server, { whenUnavailable: 'local' });
    await limiterIn(scope).takeAsync();
    const api = await scope.control('api');
    await server.kill();
    for (const attempt of [() => scope.status(), () => api.pause(5), () => api.status(), () => scope.status()]) {
      const error = await attempt().catch((thrown) => thrown);
      expect(error).toBeInstanceOf(ScopeUnavailableError);
      expect(error.message).toContain(`127.0.0.1:${server.port}`);
    }
  });

  test('what another program has stored under the prefix hides no name', async () => {
    const server = await ownServer();
    const scope = connect(server);
    await limiterIn(scope).takeAsync();
    await scope.status();
    await server.admin.mset('polly:v1:{newer}', 'leakyBucket\0state', 'polly:v1:{api}:note:refusedKeys', '[[');
    await server.admin.lpush('polly:v1:{list}', 'item');
    await server.admin.set('polly:v1:{half}:note:description', '{"kind":"gcra","settings":{}}');
    expect((await scope.status()).map(({ name, state }) => `${name} ${state}`)).toEqual([
      'api active',
      'half unknown',
      'newer unknown',
    ]);
  });

  test('more keys than status reads are all counted', async () => {
    const scope = connect(await ownServer());
    const limiter = limiterIn(scope);
    await Promise.all(Array.from({ length: 2500 }, (_, key) => limiter.takeAsync({ key })));
    expect(await scope.status()).toMatchObject([{ keys: 2500, limits: [{ used: 1 }] }]);
  });

  test('a program that only describes a name and asks for the status gets it, and ends', async () => {
    const { url } = await ownServer();
    const program = `const { RedisScope, CircuitBreakerPolicy } = require('polly-native');
      const scope = new RedisScope({ url: process.argv[1], timeoutMs: 60000 });
      new CircuitBreakerPolicy({ name: 'db', scope });
      scope.status().then(([{ state }]) => console.log(state));`;
    expect((await runNode('-e', program, url)).stdout).toBe('closed\n');
  });
});
