// Holds a remote TestScope to what a real RedisScope does, by running each case on both.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import * as polly from 'polly-native';
import { checkHealth } from 'polly-native/http';
import { TestScope } from 'polly-native/testing';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { until } from '../support/redis.mjs';
import { fail, granted, HOUR_MS, hasRedis, nameOf, ownServer } from '../support/redis-scopes.mjs';

const UNAVAILABLE = { name: 'ScopeUnavailableError', policyName: 'RedisScope' };

/** Each gives a scope, and the functions that begin and end an outage in which the server keeps its data. */
const worlds = {
  async TestScope(options) {
    const scope = new TestScope({ remote: true, ...options });
    return { scope, cut: async () => scope.fail(), restore: async () => scope.recover() };
  },
  async RedisScope(options) {
    const { url, admin } = await ownServer();
    const scope = new polly.RedisScope({ url, timeoutMs: 60_000, maxStalenessMs: 0, ...options });
    const probe = new polly.GcraLimiter({ limit: 1, periodMs: 1, name: randomUUID(), scope });
    // A server that is out of memory is an outage at once, with no timeout to wait for.
    const cut = async () => {
      await admin.config('SET', 'maxmemory', '1');
      await probe.adjust(1).catch(() => {});
      await until(() => !scope.available);
    };
    const restore = async () => {
      await admin.config('SET', 'maxmemory', '0');
      await until(() => scope.available);
    };
    return { scope, cut, restore };
  },
};

const LIMITERS = {
  FixedWindowLimiter: { limit: 8, windowMs: HOUR_MS },
  SlidingWindowLimiter: { limit: 8, windowMs: HOUR_MS },
  GcraLimiter: { limit: 8, burst: 8, periodMs: 8 * HOUR_MS },
  TokenBucketStrategy: { capacity: 8, refillRate: 8, refillIntervalMs: HOUR_MS },
};

describe.for(hasRedis ? ['TestScope', 'RedisScope'] : ['TestScope'])('%s', (kind) => {
  async function open(options, { listens = true } = {}) {
    const world = await worlds[kind](options);
    const { scope } = world;
    if (listens) scope.onUnavailable(() => {});
    onTestFinished(() => scope.close());
    return {
      ...world,
      quota: (Class = 'FixedWindowLimiter') => new polly[Class]({ ...LIMITERS[Class], name: Class, scope }),
      slots: (limit, more) => new polly.ConcurrencyLimiter({ limit, name: 'slots', scope, ...more }),
      breaker: () => new polly.CircuitBreakerPolicy({ failureThreshold: 2, breakDuration: HOUR_MS, name: 'db', scope }),
    };
  }

  const outcomeOf = (policy, operation = () => 'ran') => policy.execute(operation).catch(nameOf);
  const leaseFrom = (limiter) => limiter.lease({ wait: false }).then(() => 'leased', nameOf);

  test('take and acquire throw, and a policy starts its operation only later', async () => {
    const { quota, breaker, scope } = await open();
    const strategy = quota();
    expect(() => strategy.take()).toThrow(/^take\(\) cannot answer at once in a RedisScope/);
    expect(() => strategy.acquire()).toThrow(TypeError);
    const pool = new polly.BulkheadPolicy({ name: 'pool', scope });
    for (const policy of [new polly.RateLimiterPolicy({ strategy }), breaker(), pool]) {
      const operation = vi.fn();
      const call = policy.execute(operation);
      expect(operation).not.toHaveBeenCalled();
      await call;
      expect(operation).toHaveBeenCalledOnce();
    }
  });

  test('an abort before the answer rejects, and holds no slot', async () => {
    const limiter = (await open()).slots(1);
    const controller = new AbortController();
    const lease = limiter.lease({ signal: controller.signal });
    controller.abort(new Error('left'));
    await expect(lease).rejects.toThrow('left');
    await limiter.lease({ timeoutMs: 20_000 });
  });

  test("a name of another kind fails its calls, and not its constructor's", async () => {
    const { quota, scope } = await open();
    await quota().takeAsync();
    const breaker = new polly.CircuitBreakerPolicy({ name: 'FixedWindowLimiter', scope });
    await expect(breaker.execute(fail)).rejects.toMatchObject({ name: 'ScopeError', policyName: 'RedisScope' });
  });

  test('closing ends the leases, and fails later calls and constructors', async () => {
    const { quota, slots, breaker, scope } = await open();
    const [limiter, circuit, lease] = [quota(), breaker(), await slots(1).lease()];
    await scope.close();
    expect([scope.available, lease.signal.reason.name]).toEqual([false, 'ScopeError']);
    expect([await limiter.takeAsync().catch(nameOf), await outcomeOf(circuit)]).toEqual(['ScopeError', 'ScopeError']);
    expect(quota).toThrow(polly.ScopeError);
    await lease.release();
  });

  test('an outage is two events, and shows in health', async () => {
    const { scope, cut, restore } = await open();
    const events = [];
    scope.onUnavailable(({ error }) => events.push(error));
    scope.onRecovered((recovery) => events.push(recovery));
    const observed = [];
    polly.observe(scope, (event) => observed.push(event));
    await cut();
    expect((await checkHealth({ required: { scope } })).status).toBe('degraded');
    await restore();
    expect(events).toMatchObject([UNAVAILABLE, { outageMs: expect.any(Number) }]);
    expect(observed).toMatchObject([{ outageCause: events[0].message }, events[1]]);
  });

  test('an outage that nobody listens for is a warning', async () => {
    const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
    onTestFinished(() => warn.mockRestore());
    await (await open({ whenUnavailable: 'allow' }, { listens: false })).cut();
    expect(JSON.stringify(warn.mock.calls)).toMatch(/Calls pass unchecked until it is back.*POLLY_SCOPE_UNAVAILABLE/);
  });

  test.for(['local', 'reject', 'allow'])("under '%s', a change for every sharer rejects", async (whenUnavailable) => {
    const { quota, breaker, scope, cut } = await open({ whenUnavailable });
    const [limiter, circuit] = [quota(), breaker()];
    await limiter.takeAsync();
    const control = await scope.control('FixedWindowLimiter');
    await cut();
    const changes = [
      () => limiter.reset(),
      () => limiter.configure({ limit: 1 }),
      () => circuit.isolate(),
      () => control.override({ limit: 1 }),
    ];
    for (const change of changes) await expect(change()).rejects.toMatchObject(UNAVAILABLE);
  });

  test("under 'local', each algorithm goes on with its share of what was left, and the server hears nothing", async () => {
    const { quota, cut, restore } = await open({ localShare: 0.5 });
    const limiters = Object.keys(LIMITERS).map(quota);
    const grants = (count, key) => Promise.all(limiters.map((limiter) => granted(limiter, count, { key })));
    expect(await grants(4, 'ada')).toEqual([4, 4, 4, 4]);
    await cut();
    expect(await grants(9, 'ada')).toEqual([2, 2, 2, 2]);
    expect(await grants(9, 'new')).toEqual([4, 4, 4, 4]);
    expect(await limiters[0].takeAsync({ key: 'big', cost: 6 })).toMatchObject({ allowed: false, retryAfterMs: 1000 });
    await restore();
    expect(await grants(9, 'ada')).toEqual([4, 4, 4, 4]);
    await cut();
    expect(await grants(9, 'new')).toEqual([0, 0, 0, 0]);
  });

  test("under 'local', what was spent returns when it would have", async () => {
    const { quota, cut } = await open();
    const limiters = Object.keys(LIMITERS).map(quota);
    const waitsMs = async () => (await Promise.all(limiters.map((it) => it.takeAsync()))).map((it) => it.retryAfterMs);
    await Promise.all(limiters.map((limiter) => granted(limiter, 8)));
    const before = await waitsMs();
    await sleep(100);
    await cut();
    // A sliding window is the second. Its segments begin anew in a TestScope.
    const sooner = (await waitsMs()).map((waitMs, index) => before[index] - waitMs >= 90);
    expect(sooner.toSpliced(1, 1)).toEqual([true, true, true]);
  });

  test("under 'local', an override still holds, and a pause of all keys reaches new ones", async () => {
    const { quota, scope, cut } = await open();
    const limiter = quota();
    await limiter.takeAsync({ key: 'other' });
    await (await scope.control('FixedWindowLimiter')).override({ limit: 12 }, { key: 'ada' });
    await limiter.takeAsync({ key: 'ada' });
    await cut();
    expect([await granted(limiter, 20, { key: 'ada' }), await granted(limiter, 20, { key: 'bob' })]).toEqual([11, 8]);
    await limiter.pause(HOUR_MS);
    expect((await limiter.takeAsync({ key: 'new' })).reason).toBe('paused');
  });

  test("under 'local', a pause and changed settings still hold", async () => {
    const { quota, cut } = await open();
    const [changed, paused] = [quota(), quota('GcraLimiter')];
    await changed.configure({ limit: 3 });
    await paused.pause(HOUR_MS);
    await cut();
    expect([await granted(changed, 9), (await paused.takeAsync({ key: 'any' })).reason]).toEqual([3, 'paused']);
  });

  test("under 'local', the server's leases count, and those of the outage never reach it", async () => {
    const { slots, cut, restore } = await open();
    const limiter = slots(2, { leaseMs: HOUR_MS });
    const fromServer = await limiter.lease();
    await cut();
    const fromOutage = await limiter.lease();
    expect(await leaseFrom(limiter)).toBe('RateLimitRejectedError');
    await restore();
    await fromOutage.release();
    expect([await leaseFrom(limiter), await leaseFrom(limiter)]).toEqual(['leased', 'RateLimitRejectedError']);
    await cut();
    await fromServer.release();
    await restore();
    await limiter.lease({ timeoutMs: 20_000 });
  });

  test('a lease loses its slots in an outage that outlasts leaseMs', async () => {
    const { slots, cut } = await open();
    const lease = await slots(1, { leaseMs: 1000 }).lease();
    await cut();
    await until(() => lease.signal.aborted);
    expect(lease.signal.reason).toMatchObject(UNAVAILABLE);
  });

  test("under 'local', a breaker goes on from its failures, and the server's circuit stays as it was", async () => {
    const { breaker, cut, restore } = await open();
    const circuit = breaker();
    const states = [];
    circuit.onStateChange(({ toState }) => states.push(toState));
    await outcomeOf(circuit, fail);
    await cut();
    expect([await outcomeOf(circuit, fail), await outcomeOf(circuit)]).toEqual(['Error', 'CircuitOpenError']);
    await restore();
    expect(await circuit.getState()).toBe('closed');
    expect([await outcomeOf(circuit, fail), await outcomeOf(circuit)]).toEqual(['Error', 'CircuitOpenError']);
    expect(states).toEqual(['open', 'closed', 'open']);
  });

  test("under 'reject', nothing starts, and a call that has started keeps its result", async () => {
    const { quota, slots, breaker, scope, cut, restore } = await open({ whenUnavailable: 'reject' });
    const [limiter, circuit, pool] = [quota(), breaker(), new polly.BulkheadPolicy({ name: 'pool', scope })];
    expect(await outcomeOf(polly.pipeline(circuit, pool), () => cut().then(() => 'ran'))).toBe('ran');
    const uses = [
      () => limiter.takeAsync(),
      () => limiter.waitForPermit(),
      () => limiter.pause(1),
      () => slots(1).lease(),
      () => circuit.execute(fail),
      () => pool.execute(fail),
    ];
    for (const use of uses) await expect(use()).rejects.toMatchObject(UNAVAILABLE);
    expect((await checkHealth({ required: { scope } })).status).toBe('down');
    await restore();
    expect(await granted(limiter, 9)).toBe(8);
  });

  test("under 'allow', everything passes, and nothing is counted", async () => {
    const { quota, slots, breaker, cut, restore } = await open({ whenUnavailable: 'allow' });
    const [limiter, circuit, slot] = [quota(), breaker(), slots(1, { leaseMs: HOUR_MS })];
    await Promise.all([granted(limiter, 8), circuit.isolate(), slot.lease()]);
    const waiter = slot.lease();
    await slot.peek();
    await cut();
    await waiter;
    expect(await limiter.takeAsync({ cost: 3 })).toMatchObject({ allowed: true, remaining: 5, retryAfterMs: 0 });
    expect([await granted(limiter, 20), await outcomeOf(circuit), await leaseFrom(slot)]).toEqual([
      20,
      'ran',
      'leased',
    ]);
    await restore();
    expect([await granted(limiter, 1), await outcomeOf(circuit)]).toEqual([0, 'CircuitOpenError']);
  });

  test.for([
    ['local', 1],
    ['reject', 0],
    ['allow', 9],
  ])("under '%s', a budget allows %i more retries", async ([whenUnavailable, retries]) => {
    const { scope, cut } = await open({ whenUnavailable, localShare: 0.5 });
    const budget = new polly.RetryBudget({ ratio: 0, minPerSecond: 4 / 1000, windowMs: 1e6, name: 'retries', scope });
    const backoff = new polly.ConstantBackoff({ delay: 0 });
    const retriesOf = async (maxAttempts) => {
      const operation = vi.fn(fail);
      await outcomeOf(new polly.RetryPolicy({ maxAttempts, budget, backoff }), operation);
      return operation.mock.calls.length - 1;
    };
    expect(await retriesOf(1)).toBe(1);
    await cut();
    expect(await retriesOf(9)).toBe(retries);
  });
});
