import { once } from 'node:events';
import { createServer, get } from 'node:http';
import {
  BulkheadPolicy,
  CircuitBreakerPolicy,
  CombinedLimiter,
  ConcurrencyLimiter,
  FixedWindowLimiter,
  GcraLimiter,
  RateLimiterPolicy,
  RetryBudget,
  RetryPolicy,
  ScopeError,
  SlidingWindowLimiter,
  TokenBucketStrategy,
} from 'polly-native';
import { createMiddleware } from 'polly-native/http';
import { describe, expect, test } from 'vitest';
import { listen } from '../http/support.mjs';
import { fail, HOUR_MS, PLACES, takeMany } from './support.mjs';

const ODD_NAME = 'pay/é "{%}"\n\ud800*';
const ODD_KEY = '{a}%7B%leases\ud800';
const HOURLY = { limit: 10, windowMs: HOUR_MS };
const about = (ms) => expect.toSatisfy((value) => value <= ms && value > ms - 60_000);

describe.for(PLACES)('in $place', ({ use, isRemote }) => {
  const newPlace = use();

  /** The sharer's own `status()` waits until its notes are stored. The operator has constructed nothing. */
  function start() {
    const open = newPlace();
    const [scope, operator] = [open(), open()];
    const seen = async () => {
      await scope.status();
      return operator.status();
    };
    const control = async (name) => {
      await scope.status();
      return operator.control(name);
    };
    return { open, scope, operator, seen, control };
  }

  describe('status()', () => {
    test.for([
      ['tokenBucket', TokenBucketStrategy, { capacity: 10, refillRate: 1, refillIntervalMs: HOUR_MS }, 1],
      ['gcra', GcraLimiter, { limit: 2, periodMs: HOUR_MS, burst: 10 }, 2],
      ['fixedWindow', FixedWindowLimiter, HOURLY, 10],
      ['slidingWindow', SlidingWindowLimiter, HOURLY, 10],
      ['slidingWindow(segments=20)(shards=4)', SlidingWindowLimiter, { ...HOURLY, segments: 20, shards: 4 }, 10],
    ])('shows a %s with its fullest key', async ([kind, Limiter, settings, limit]) => {
      const { scope, seen } = start();
      const limiter = new Limiter({ ...settings, name: ODD_NAME, scope });
      for (const [key, cost] of [
        [undefined, 1],
        ['ada', 2],
        [ODD_KEY, 7],
        ['x'.repeat(300), 1],
      ]) {
        await limiter.takeAsync({ key, cost });
      }
      expect(await seen()).toEqual([
        {
          name: ODD_NAME,
          kind,
          settings: expect.objectContaining(settings),
          override: undefined,
          keyOverrides: [],
          state: 'active',
          remainingMs: undefined,
          limits: [{ algorithm: kind.split('(')[0], limit, periodMs: HOUR_MS, capacity: 10, used: 7 }],
          keys: 3,
          pausedKeys: [],
          refusedKeys: [],
        },
      ]);
    });

    test('shows each limit of a combined limiter, as configured, and the slots that are held', async () => {
      const { scope, seen } = start();
      const limits = {
        'a,b:c)': { algorithm: 'gcra', limit: Number.POSITIVE_INFINITY, periodMs: 1, burst: 1 },
        streams: { algorithm: 'concurrency', limit: 4 },
        tokens: { algorithm: 'fixedWindow', ...HOURLY },
      };
      const limiter = new CombinedLimiter({ limits, name: 'llm', scope });
      const lease = await limiter.lease({ key: 'ada', cost: { tokens: 6, streams: 3 } });
      await limiter.configure({ limits: { tokens: { limit: 20 } } });
      const [entry] = await seen();
      expect(entry.settings.limits).toEqual(limits);
      expect(entry.limits.slice(1)).toMatchObject([
        { name: 'streams', limit: 4, periodMs: undefined, used: 3 },
        { name: 'tokens', limit: 20, used: 6 },
      ]);
      await lease.release();
      expect((await seen())[0].limits[1].used).toBe(0);
    });

    test('shows a breaker, a bulkhead and a budget of one name apart', async () => {
      const { scope, seen, control } = start();
      const shared = { name: 'db', scope };
      const breaker = new CircuitBreakerPolicy({ ...shared, failureThreshold: 1, breakDuration: HOUR_MS });
      const budget = new RetryBudget({ ...shared, ratio: 0, minPerSecond: 0.1, windowMs: 100_000 });
      const bulkhead = new BulkheadPolicy({ ...shared, maxConcurrent: 3, maxQueue: 5 });
      await breaker.execute(fail).catch(() => {});
      await new RetryPolicy({ maxAttempts: 3, budget, backoff: { getDelay: () => 0 } }).execute(fail).catch(() => {});
      expect(await bulkhead.execute(seen)).toMatchObject([
        { name: 'bulkhead:db', settings: { maxConcurrent: 3, maxQueue: 5 }, limits: [{ limit: 3, used: 1 }] },
        { name: 'db', kind: 'circuitBreaker', state: 'open', remainingMs: about(HOUR_MS) },
        { name: 'db', kind: 'retryBudget', settings: { ratio: 0 }, limits: [{ limit: 10, used: 3 }] },
      ]);
      expect((await control('db')).kind).toBe('circuitBreaker');
    });

    test('shows what was constructed last, before any call, whatever the length of its name', async () => {
      const { open, scope, seen } = start();
      const name = 'n'.repeat(1000);
      const options = {
        failureThreshold: 3,
        breakDuration: Number.POSITIVE_INFINITY,
        successThreshold: 2,
        failureWindow: { durationMs: 500, type: 'fixed' },
        failureRate: { threshold: 0.5, minimumCalls: 4, windowCalls: 8 },
        slowCallRate: { threshold: 0.9, slowerThanMs: 70 },
        halfOpenMaxCalls: 1,
        probeTimeoutMs: 900,
        quorum: 2,
      };
      const earlier = open();
      new CircuitBreakerPolicy({ name, scope: earlier });
      await earlier.status();
      new CircuitBreakerPolicy({ ...options, name, scope });
      new GcraLimiter({ limit: 5, periodMs: 1000, name: 'unused', scope });
      const [breaker, ...others] = await seen();
      expect([breaker.name, breaker.state, breaker.settings]).toEqual([name, 'closed', options]);
      expect(others).toMatchObject([{ name: 'unused', state: 'active', keys: 0, limits: [{ limit: 5, used: 0 }] }]);
    });

    test('shows a break that is over as half-open, and changes nothing by that', async () => {
      const { scope, seen } = start();
      const breaker = new CircuitBreakerPolicy({ name: 'db', scope, failureThreshold: 1, breakDuration: 0 });
      await breaker.execute(fail).catch(() => {});
      expect(await seen()).toMatchObject([{ state: 'halfOpen', remainingMs: undefined }]);
    });

    test('keeps the description of a name that another kind has tried to take', async () => {
      const { open, scope, seen } = start();
      await new FixedWindowLimiter({ ...HOURLY, name: 'api', scope }).takeAsync();
      await scope.status();
      const late = open();
      await expect(async () => new CircuitBreakerPolicy({ name: 'api', scope: late }).getState()).rejects.toThrow(
        ScopeError,
      );
      await late.status();
      expect(await seen()).toMatchObject([{ kind: 'fixedWindow', settings: HOURLY }]);
    });

    test('is empty for an empty scope, and rejects for a closed one', async () => {
      const { operator } = start();
      expect(await operator.status()).toEqual([]);
      await operator.close();
      await expect(operator.status()).rejects.toThrow(/closed/);
      await expect(operator.control('api')).rejects.toThrow(ScopeError);
    });
  });

  describe('control()', () => {
    test('rejects an unknown name with the nearest, and leaves it unknown', async () => {
      const { scope, seen, control } = start();
      new CircuitBreakerPolicy({ name: 'payments', scope });
      const refusal = await control('paymnets').catch((error) => error);
      expect(refusal).toBeInstanceOf(ScopeError);
      expect(refusal.message).toMatch(/"paymnets".*Did you mean "payments"\?/);
      await expect(control('')).rejects.toThrow(TypeError);
      expect(await seen()).toHaveLength(1);
    });

    test('isolates and resets a circuit for sharers that count by different rules', async () => {
      const { open, scope, control } = start();
      const breakers = [
        new CircuitBreakerPolicy({ name: ODD_NAME, scope, failureThreshold: 2 }),
        new CircuitBreakerPolicy({ name: ODD_NAME, scope: open(), failureWindow: { durationMs: HOUR_MS } }),
      ];
      const states = () => Promise.all(breakers.map((breaker) => breaker.getState()));
      for (const breaker of breakers) await breaker.execute(fail).catch(() => {});
      const circuit = await control(ODD_NAME);
      await circuit.isolate();
      expect([await states(), (await circuit.status()).state]).toEqual([['isolated', 'isolated'], 'isolated']);
      await circuit.reset();
      await breakers[0].execute(fail).catch(() => {});
      expect(await states()).toEqual(['closed', 'closed']);
    });

    test('resets a sharer that has stopped only itself, short of its quorum', async () => {
      const { scope, control } = start();
      const breaker = new CircuitBreakerPolicy({ name: 'db', scope, failureThreshold: 1, quorum: 2 });
      await breaker.execute(fail).catch(() => {});
      expect(await breaker.getState()).toBe('open');
      await (await control('db')).reset();
      expect(await breaker.getState()).toBe('closed');
    });

    test.for([1, 4])('pauses and resets one key or all, with %i shards', async (shards) => {
      const { scope, seen, control } = start();
      const limiter = new SlidingWindowLimiter({ ...HOURLY, shards, name: 'api', scope });
      await takeMany(limiter, 4, { key: 'ada' });
      const api = await control('api');
      await api.pause(String(HOUR_MS), 'ada');
      expect((await limiter.takeAsync({ key: 'ada' })).reason).toBe('paused');
      expect(await seen()).toMatchObject([
        { state: 'active', pausedKeys: [{ key: 'ada', remainingMs: about(HOUR_MS) }] },
      ]);
      expect(await api.status('ada')).toMatchObject({ state: 'paused', limits: [{ used: 4 }] });
      expect(await api.status('bob')).toMatchObject({ state: 'active', limits: [{ used: 0 }] });
      await api.reset('ada');
      expect(await takeMany(limiter, 11, { key: 'ada' })).toBe(10);

      await api.pause(HOUR_MS);
      expect(await takeMany(limiter, 1, { key: 'bob' })).toBe(0);
      expect(await seen()).toMatchObject([{ state: 'paused', remainingMs: about(HOUR_MS), pausedKeys: [] }]);
      await api.reset();
      expect(await takeMany(limiter, 11, { key: 'ada' })).toBe(10);
    });

    test('overrides all keys and one, shows both, and clears them', async () => {
      const { scope, seen, control } = start();
      const limiter = new FixedWindowLimiter({ ...HOURLY, name: 'api', scope });
      const api = await control('api');
      await api.override({ limit: 2 });
      await api.override({ limit: '5' }, { key: 'ada', ttlMs: HOUR_MS });
      expect([await takeMany(limiter, 9, { key: 'ada' }), await takeMany(limiter, 9, { key: 'bob' })]).toEqual([5, 2]);
      expect(await seen()).toMatchObject([
        {
          settings: HOURLY,
          override: { settings: { limit: 2 }, remainingMs: undefined },
          keyOverrides: [{ key: 'ada', settings: { limit: 5 }, remainingMs: about(HOUR_MS) }],
          limits: [{ limit: 2 }],
        },
      ]);
      expect((await api.status('ada')).limits).toMatchObject([{ limit: 5, used: 5 }]);
      await api.clearOverride();
      await api.clearOverride('ada');
      expect(await api.status()).toMatchObject({ override: undefined, keyOverrides: [], limits: [{ limit: 10 }] });
    });

    test('finds a bulkhead by its own name', async () => {
      const { scope, control } = start();
      const bulkhead = new BulkheadPolicy({ name: 'db', scope, maxConcurrent: 3 });
      const slots = await control('db');
      await slots.override({ maxConcurrent: 0 });
      await expect(bulkhead.execute(() => 1)).rejects.toThrow(/Bulkhead/);
      await expect(slots.pause(5, 'ada')).rejects.toThrow(/has no keys/);
    });

    test('refuses what a kind does not have, and bad input', async () => {
      const { scope, control } = start();
      new CircuitBreakerPolicy({ name: 'db', scope });
      new ConcurrencyLimiter({ limit: 1, name: 'api', scope });
      new RetryBudget({ name: 'retries', scope });
      const [db, api, retries] = await Promise.all(['db', 'api', 'retries'].map(control));
      for (const [attempt, message] of [
        [() => api.isolate(), /no isolate\. It has status, reset, pause, override, clearOverride/],
        [() => db.pause(5), /no pause\. It has status, isolate, reset/],
        [() => db.reset('ada'), /has no keys/],
        [() => retries.reset(), /retryBudget/],
        [() => api.pause('soon'), /ms must be/],
      ]) {
        await expect(attempt()).rejects.toThrow(TypeError);
        await expect(attempt()).rejects.toThrow(message);
      }
    });
  });

  describe('trackKeys', () => {
    test('sums the refusals of every sharer and every way of asking, and counts no look', async () => {
      const { open, scope, seen } = start();
      const other = open();
      const options = { limit: 0, windowMs: HOUR_MS, name: 'api', trackKeys: 'true' };
      const [limiter, twin] = [scope, other].map((own) => new FixedWindowLimiter({ ...options, scope: own }));
      await takeMany(twin, 3, { key: 'ada' });
      await takeMany(twin, 1, { key: ODD_KEY });
      await other.close();
      await limiter.peek({ key: 'ada' });
      await limiter.takeAsync();
      await limiter.waitForPermit(5, { key: 'ada' });
      await limiter.lease({ key: 'ada', wait: false }).catch(() => {});
      await new RateLimiterPolicy({ strategy: limiter, keyGenerator: () => 'ada' }).execute(() => 1).catch(() => {});
      if (!isRemote) limiter.acquire({ key: 'ada' });
      expect((await seen())[0].refusedKeys).toEqual([
        { key: 'ada', refusals: isRemote ? 6 : 7 },
        { key: ODD_KEY, refusals: 1 },
      ]);
    });

    test("counts the middleware's refusals", async () => {
      const { scope, seen } = start();
      const limiter = new FixedWindowLimiter({ limit: 1, windowMs: HOUR_MS, name: 'api', scope, trackKeys: true });
      const middleware = createMiddleware({ limiter });
      const url = await listen(
        createServer((request, response) => middleware(request, response, () => response.end())),
      );
      // Node's fetch cannot connect under Wine.
      const status = async () => (await once(get(url, { agent: false }), 'response'))[0].resume().statusCode;
      expect([await status(), await status()]).toEqual([200, 429]);
      expect((await seen())[0].refusedKeys).toEqual([{ key: '127.0.0.1', refusals: 1 }]);
    });

    test('counts a waiter whose time runs out in the queue, and not one that is served', async () => {
      const { scope, seen } = start();
      const limiter = new ConcurrencyLimiter({ limit: 1, name: 'api', scope, trackKeys: true });
      const held = await limiter.lease({ key: 'ada' });
      await expect(limiter.lease({ key: 'ada', timeoutMs: 20 })).rejects.toThrow(/limit/);
      const served = limiter.lease({ key: 'ada' });
      await held.release();
      await (await served).release();
      expect((await seen())[0].refusedKeys).toEqual([{ key: 'ada', refusals: 1 }]);
    });

    test('reports by itself, and finds one key in a flood of others', async () => {
      const { scope, operator } = start();
      const limiter = new FixedWindowLimiter({ limit: 0, windowMs: HOUR_MS, name: 'api', scope, trackKeys: true });
      const keyOf = (index) => (index % 20 === 19 ? 'ada' : `${index}`.padEnd(400, 'x'));
      await Promise.all(Array.from({ length: 2000 }, (_, index) => limiter.takeAsync({ key: keyOf(index) })));
      const refused = async () => (await (await operator.control('api')).status()).refusedKeys;
      await expect.poll(async () => (await refused())[0], { timeout: 20_000 }).toEqual({ key: 'ada', refusals: 100 });
      expect((await refused()).map(({ key }) => key.length)).toEqual([3, ...Array(19).fill(257)]);
    });

    test('is off by default', async () => {
      const { scope, seen } = start();
      await takeMany(new FixedWindowLimiter({ limit: 0, windowMs: 1, name: 'api', scope }), 2, { key: 'secret' });
      expect(JSON.stringify(await seen())).not.toContain('secret');
    });
  });
});
