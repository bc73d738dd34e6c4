// What reaches the server, and what is stored there.
import { CircuitBreakerPolicy, FixedWindowLimiter, GcraLimiter, ScopeError, TokenBucketStrategy } from 'polly-native';
import { describe, expect, test } from 'vitest';
import { until } from '../../support/redis.mjs';
import {
  fail,
  granted,
  HOUR_MS,
  hasRedis,
  nameOf,
  openScope,
  settlesAtOnce,
  sharedServer,
  strictOptions,
  TEST_CLOCK,
} from '../../support/redis-scopes.mjs';

const quota = (scope, limit, name = 'quota') => new FixedWindowLimiter({ limit, windowMs: HOUR_MS, name, scope });

describe.skipIf(!hasRedis)('a RedisScope', () => {
  const server = sharedServer();

  /** Two scopes on one state, and the clock that both follow. */
  function sharers() {
    const clock = { now: 1e6 };
    const options = { ...strictOptions(server), [TEST_CLOCK]: () => clock.now };
    return { clock, scopes: [openScope(options), openScope(options)] };
  }

  test('has no synchronous answers', () => {
    const limiter = quota(openScope(strictOptions(server)), 1);
    for (const method of ['acquire', 'take']) {
      expect(() => limiter[method]()).toThrow(TypeError);
      expect(() => limiter[method]()).toThrow('takeAsync()');
    }
  });

  test('sends calls that are in flight together in a few scripts', async () => {
    const limiter = quota(openScope(strictOptions(server)), 1e6);
    await limiter.takeAsync();
    const before = await server.usage('evalsha');
    server.pause();
    const calls = Promise.all(Array.from({ length: 1000 }, (_, key) => limiter.takeAsync({ key })));
    server.resume();
    expect((await calls).map(({ remaining }) => remaining)).toEqual(Array(1000).fill(999_999));
    expect((await server.usage('evalsha')).calls - before.calls).toBeLessThan(50);
  });

  test('refuses a refused key by itself, with exact figures, until that is stale', async () => {
    const { clock, scopes } = sharers();
    const [limiter, other] = scopes.map((scope) => quota(scope, 10));
    expect(await granted(limiter, 3, { key: 'a', cost: 4 })).toBe(2);
    await other.reset('a');
    clock.now += 99;
    for (const [cost, retryAfterMs] of [
      [4, HOUR_MS - 99],
      [10, HOUR_MS - 99],
      [11, Number.POSITIVE_INFINITY],
    ]) {
      const call = limiter.takeAsync({ key: 'a', cost });
      expect(await settlesAtOnce(call)).toBe(true);
      expect(await call).toMatchObject({ allowed: false, remaining: 2, retryAfterMs });
    }
    expect(await granted(limiter, 1, { key: 'b', cost: 4 })).toBe(1);
    clock.now += 1;
    expect(await granted(limiter, 1, { key: 'a', cost: 4 })).toBe(1);
  });

  test.each([
    ['a cost that fits', () => {}, 2],
    ['its own refund', (limiter) => limiter.adjust(-4, 'a'), 4],
    ['its own reset', (limiter) => limiter.reset(), 4],
    ['its own settings', (limiter) => limiter.configure({ limit: 12 }), 4],
  ])('does not let a refusal hide %s', async (_, change, cost) => {
    const limiter = quota(sharers().scopes[0], 10);
    expect(await granted(limiter, 3, { key: 'a', cost: 4 })).toBe(2);
    await change(limiter);
    expect(await granted(limiter, 1, { key: 'a', cost })).toBe(1);
  });

  test('lets a healthy breaker run without waiting, until what it knows is stale', async () => {
    const { clock, scopes } = sharers();
    const [breaker, other] = scopes.map((scope) => new CircuitBreakerPolicy({ name: 'api', scope }));
    await breaker.execute(() => {});
    await other.isolate();
    const before = await server.usage('evalsha');
    clock.now += 49;
    for (let call = 0; call < 100; call++) expect(await settlesAtOnce(breaker.execute(() => {}))).toBe(true);
    expect(await server.usage('evalsha')).toEqual(before);
    clock.now += 51;
    expect(await breaker.execute(() => {}).catch(nameOf)).toBe('CircuitOpenError');
    expect(await settlesAtOnce(breaker.execute(() => {}))).toBe(true);
  });

  test('asks again in the background before that, so steady traffic never waits', async () => {
    const { clock, scopes } = sharers();
    const [breaker, other] = scopes.map((scope) => new CircuitBreakerPolicy({ name: 'api', scope }));
    await breaker.execute(() => {});
    await other.isolate();
    clock.now += 50;
    expect(await breaker.execute(() => 'ran')).toBe('ran');
    await until(() => breaker.snapshot().state === 'isolated');
  });

  test("counts every success of a rate's window without waiting for it", async () => {
    const { scopes } = sharers();
    const failureRate = { threshold: 0.5, windowCalls: 100 };
    const [breaker, other] = scopes.map((scope) => new CircuitBreakerPolicy({ failureRate, name: 'api', scope }));
    await breaker.getState();
    for (let call = 0; call < 30; call++) expect(await settlesAtOnce(breaker.execute(() => {}))).toBe(true);
    await scopes[0].close();
    await other.getState();
    expect(other.snapshot().window.calls).toBe(30);
  });

  test('ends a run of its own failures with a success, though their replies are still to come', async () => {
    const breaker = new CircuitBreakerPolicy({ failureThreshold: 3, name: 'api', scope: sharers().scopes[0] });
    await breaker.getState();
    const succeed = async () => {};
    await Promise.allSettled([fail, fail, succeed, fail, fail].map((operation) => breaker.execute(operation)));
    expect(await breaker.getState()).toBe('closed');
  });

  test('keeps every text apart', async () => {
    const options = strictOptions(server);
    const texts = ['', 'a', 'a:key:b', '{a}', '}', '%7D', '\ud800', '\ud801', '\ufffd', '%uD800', 'keyless', '\0\r\n'];
    const keys = [undefined, ...texts, 'x'.repeat(1e6), `${'x'.repeat(1e6)}y`];
    const scopes = ['', '{', '%7B'].map((more) => openScope({ ...options, prefix: options.prefix + more }));
    const limiters = [
      ...scopes.map((scope) => quota(scope, 1)),
      ...texts.slice(1).map((name) => quota(scopes[0], 1, name)),
    ];
    for (const [index, limiter] of limiters.entries()) {
      const tried = index === 0 ? keys : keys.slice(0, 4);
      expect(await Promise.all(tried.map((key) => granted(limiter, 2, { key })))).toEqual(tried.map(() => 1));
    }
    expect((await server.admin.keys(`${options.prefix}*`)).filter(({ length }) => length > 200)).toEqual([]);
  });

  test("gives every key a version and an expiry, except an isolated breaker's", async () => {
    const options = strictOptions(server);
    const scope = openScope(options);
    const limiter = new GcraLimiter({ limit: 1, periodMs: 30_000, name: 'quota', scope });
    const breaker = new CircuitBreakerPolicy({ name: 'api', scope });
    await Promise.all([limiter.takeAsync(), limiter.takeAsync({ key: 'ada' }), breaker.isolate(), scope.status()]);
    const minutesLeft = async () => {
      const keys = await server.admin.keys(`${options.prefix}*`);
      const entry = async (key) => [
        key.slice(options.prefix.length),
        Math.ceil((await server.admin.ttl(key)) / 60 - 0.01),
      ];
      return Object.fromEntries(await Promise.all(keys.map(entry)));
    };
    expect(await minutesLeft()).toEqual({
      'v1:{quota}': 25 * 60,
      'v1:{quota}:keyless': 1,
      'v1:{quota}:key:ada': 1,
      'v1:{quota}:note:description': 25 * 60,
      'v1:{api}': -0,
      'v1:{api}:note:description': 60,
    });
    await breaker.reset();
    expect((await minutesLeft())['v1:{api}']).toBe(10);
  });

  test('never forgets a budget that does not refill', async () => {
    const options = strictOptions(server);
    await new TokenBucketStrategy({ capacity: 5, refillRate: 0, name: 'once', scope: openScope(options) }).takeAsync();
    for (const key of ['v1:{once}', 'v1:{once}:keyless']) expect(await server.admin.ttl(options.prefix + key)).toBe(-1);
  });

  test('refuses a name that has another kind, and leaves its state alone', async () => {
    const scope = openScope({ ...strictOptions(server), whenUnavailable: 'allow' });
    await quota(scope, 2).takeAsync();
    const gcra = new GcraLimiter({ limit: 1, periodMs: 1, name: 'quota', scope });
    await expect(gcra.takeAsync()).rejects.toThrow(/"quota" is already used for fixedWindow .* cannot be gcra/);
    await expect(new CircuitBreakerPolicy({ name: 'quota', scope }).execute(fail)).rejects.toThrow(ScopeError);
    expect(await granted(quota(scope, 2), 2)).toBe(1);
    expect(scope.events).toEqual([]);
  });
});
