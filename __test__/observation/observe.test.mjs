import Fastify from 'fastify';
import { Hono } from 'hono';
import pino from 'pino';
import * as polly from 'polly-native';
import { PolicyRegistry } from 'polly-native/config';
import { createFastifyHook, createFetch, createHonoMiddleware, createMiddleware } from 'polly-native/http';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { offer } from '../policies/bulkhead/dependency.mjs';
import { after, fail, finish, never, ownPolicy, tick, useFakeClock } from '../support/calls.mjs';
import { serve } from '../support/http-server.mjs';

const { observe, pipeline } = polly;
const HOUR_MS = 3_600_000;

const retrying = () => new polly.RetryPolicy({ maxAttempts: 1, backoff: new polly.ConstantBackoff({ delay: 100 }) });
const onePerHour = (name) => new polly.GcraLimiter({ limit: 1, periodMs: HOUR_MS, name });
const named = (events, name) => events.filter(({ event }) => event === name);

function eventsOf(target) {
  const events = [];
  observe(target, (event) => events.push(event));
  return events;
}

/** The lines that a real pino logger writes for the target's events, with the listener that the docs show. */
function logOf(target, level = 'debug') {
  const lines = [];
  const log = pino({ level }, { write: (line) => lines.push(line) });
  observe(target, (event) => log[event.severity](event, event.event));
  return lines;
}

describe('on a fake clock', () => {
  useFakeClock();

  test("pino prints a call's story as flat lines, each at its level", async () => {
    const breaker = new polly.CircuitBreakerPolicy({ name: 'db', failureThreshold: 1 });
    const policy = pipeline(retrying(), breaker, new polly.TimeoutPolicy({ timeoutMs: 50 }));
    const lines = logOf(policy, 'info');
    await finish(policy.execute(never, { correlationId: 'request-7' }));

    const logged = lines.map((line) => JSON.parse(line));
    expect(logged.map(({ level, msg, source }) => `${level} ${msg} ${source}`)).toEqual([
      '40 timeout TimeoutPolicy',
      '50 circuit_open db',
      '40 retry RetryPolicy',
      '40 rejected db',
      `50 call_failure ${policy.name}`,
    ]);
    const { time: _, pid: __, hostname: ___, ...retry } = logged[2];
    expect(retry).toEqual({
      level: 40,
      msg: 'retry',
      event: 'retry',
      severity: 'warn',
      source: 'RetryPolicy',
      kind: 'RetryPolicy',
      correlationId: 'request-7',
      errorType: 'TimeoutError',
      attemptNumber: 1,
      retryDelayMs: 100,
    });
    expect(logged[4]).toMatchObject({ errorType: 'CircuitOpenError', durationMs: 150, attempts: 1 });
  });

  test('no key, tenant, message or field of an error is logged, unless the listener asks', async () => {
    const create = (key) =>
      pipeline(
        new polly.CachePolicy({ name: key }),
        new polly.RateLimiterPolicy({ name: key, strategy: onePerHour(key), keyGenerator: () => key }),
      );
    const policy = new polly.KeyedPolicy({ name: 'customers', create });
    const [lines, events] = [logOf(policy), eventsOf(policy)];
    const error = Object.assign(new Error('hunter2'), { code: 'E hunter2', status: 401, headers: { key: 'hunter2' } });
    const options = { operationKey: 'hunter2', tenant: 'hunter2' };
    for (let call = 0; call < 2; call++) await finish(policy.execute(() => Promise.reject(error), options));

    expect(lines.join()).toMatch(/cache_miss.*"errorStatus":401.*rejected/s);
    expect(lines.join()).not.toContain('hunter2');
    const [rejected] = named(events, 'rejected');
    expect(rejected).toMatchObject({ limiterName: 'customers/RateLimiterPolicy', reason: 'limit' });
    expect(rejected.sensitive).toMatchObject({ key: 'hunter2', sourceName: 'hunter2' });
    expect(named(events, 'call_failure')[0].sensitive.error).toBe(error);
  });

  test('a listener that throws or rejects changes no outcome, and silences no other listener', async () => {
    const listeners = [];
    const own = {
      ...ownPolicy(async (fn) => {
        for (const listener of listeners) listener({ duration: 1, attemptNumber: 1, correlationId: 'own' });
        return fn(polly.createExecutionContext());
      }),
      onSuccess: (listener) => void listeners.push(listener),
    };
    const limiter = onePerHour();
    const targets = [pipeline(retrying(), own), own, limiter];
    for (const target of targets) {
      observe(target, () => JSON.parse('{'));
      observe(target, fail);
    }
    const heard = targets.map(eventsOf);
    expect(await targets[0].execute(() => 'done')).toBe('done');
    expect([limiter.acquire(), limiter.acquire()]).toEqual([true, false]);
    expect(heard.map((events) => events.map(({ event }) => event))).toEqual([
      ['success', 'success', 'call_success'],
      ['call_success'],
      ['admitted', 'rejected'],
    ]);
  });

  test('the returned function stops the events, and may be called twice', async () => {
    const [policy, limiter, listener] = [retrying(), onePerHour(), vi.fn()];
    for (const stop of [observe(policy, listener), observe(limiter, listener)]) {
      stop();
      stop();
    }
    await finish(policy.execute(fail));
    limiter.acquire();
    expect(listener).not.toHaveBeenCalled();
  });

  test('a limiter reports each verdict once, however it is asked, and a peek not at all', async () => {
    const limiter = onePerHour('api');
    const events = eventsOf(limiter);
    const asks = [
      () => limiter.acquire(),
      () => limiter.acquire({ key: 'a' }),
      () => limiter.take({ key: 'b' }),
      () => limiter.takeAsync({ key: 'c' }),
      () => limiter.waitForPermit(10, { key: 'd' }),
      () => limiter.lease({ key: 'e', wait: false }).catch(() => {}),
    ];
    for (const ask of asks) for (const step of [ask, () => limiter.peek(), ask]) await step();
    expect(events.map(({ event }) => event)).toEqual(asks.flatMap(() => ['admitted', 'rejected']));
    expect({ ...events[1] }).toEqual({
      event: 'rejected',
      severity: 'warn',
      source: 'api',
      kind: 'GcraLimiter',
      limiterName: 'api',
      reason: 'limit',
      retryAfterMs: HOUR_MS,
    });

    events.length = 0;
    await finish(limiter.waitForPermit());
    expect(events).toMatchObject([{ event: 'admitted' }]);
  });

  test("a policy reports its own calls' refusals, and not those of the limiter's other users", async () => {
    const limits = { tokens: { algorithm: 'gcra', limit: 1, periodMs: HOUR_MS } };
    const strategy = new polly.CombinedLimiter({ name: 'llm', limits });
    const policy = new polly.RateLimiterPolicy({ strategy });
    const events = eventsOf(policy);
    expect([strategy.acquire(), strategy.acquire()]).toEqual([true, false]);
    await finish(policy.execute(never));
    expect(events).toMatchObject([
      { event: 'rejected', source: 'RateLimiterPolicy', limiterName: 'llm', limitName: 'tokens' },
      { event: 'call_failure' },
    ]);
  });

  test("a registry's pipeline is heard once through a reload, with its new parts", async () => {
    const registry = new PolicyRegistry({ config: { api: { retry: false } } });
    const events = eventsOf(registry.get('api'));
    registry.update({ api: { retry: { maxAttempts: 1 } } });
    await finish(registry.get('api').execute(fail));
    expect([named(events, 'retry').length, named(events, 'call_failure').length]).toEqual([1, 1]);
    expect(named(events, 'failure').filter(({ kind }) => kind === 'CircuitBreakerPolicy')).toHaveLength(2);
  });

  test('an adaptive limit shows as it changes', async () => {
    const bulkhead = new polly.BulkheadPolicy({ adaptive: true });
    const events = eventsOf(bulkhead);
    await offer(1000, 1000, () => bulkhead.execute(() => after(15)));
    const [first, ...later] = named(events, 'limit_changed');
    expect(later[0].bulkheadPreviousLimit).toBe(first.bulkheadLimit);
    expect(later.at(-1)).toMatchObject({ severity: 'info', bulkheadLimit: bulkhead.limit });
  });

  test('shedding shows as it starts and stops', async () => {
    const bulkhead = new polly.BulkheadPolicy({ maxEventLoopDelayMs: 50 });
    await bulkhead.execute(() => {});
    const events = eventsOf(bulkhead);
    for (let turn = 0; turn < 3; turn++) {
      vi.setSystemTime(Date.now() + 200);
      await tick(10);
    }
    await tick(1100);
    expect(events).toMatchObject([{ event: 'shedding_started' }, { event: 'shedding_stopped' }]);
  });

  test("a throttle's refusal has its probability", async () => {
    vi.spyOn(Math, 'random').mockReturnValue(0.6);
    const throttle = new polly.AdaptiveThrottlePolicy();
    const events = eventsOf(throttle);
    for (let call = 0; call < 3; call++) await throttle.execute(fail).catch(() => {});
    expect(named(events, 'rejected')).toMatchObject([{ kind: 'AdaptiveThrottlePolicy', throttleProbability: 0.75 }]);
  });

  test('a hedge has the delay that the percentile gave it', async () => {
    const hedging = new polly.HedgingPolicy({ delayPercentile: 95 });
    const events = eventsOf(hedging);
    await offer(1000, 1000, () => hedging.execute(() => after(15)));
    await finish(hedging.execute(({ attemptNumber }) => after(attemptNumber === 1 ? 500 : 1)));
    expect(named(events, 'hedge')).toMatchObject([{ attemptNumber: 2, hedgingDelayMs: 16 }]);
  });
});

test('what createFetch returns is observed, with no URL in the log', async () => {
  const url = await serve((_, response, index) => response.writeHead(index ? 200 : 503, { 'retry-after': 0 }).end());
  const client = createFetch({ name: 'api' });
  const lines = logOf(client);
  await client(`${url}?token=hunter2`);
  expect(lines.join()).toMatch(/"msg":"retry".*"msg":"call_success"/s);
  expect(lines.join()).not.toMatch(/hunter2|127\.0\.0\.1/);
});

describe('the middleware', () => {
  /** Each gives the middleware, and a function that sends it a request and gives the status. */
  const frameworks = {
    async node(options) {
      const middleware = createMiddleware(options);
      const url = await serve((request, response) => middleware(request, response, () => response.end()));
      return [middleware, async () => (await fetch(url)).status];
    },
    async fastify(options) {
      const hook = createFastifyHook(options);
      const app = Fastify().addHook('onRequest', hook);
      onTestFinished(() => app.close());
      app.get('/', async () => 'ok');
      return [hook, async () => (await app.inject('/')).statusCode];
    },
    async hono(options) {
      const middleware = createHonoMiddleware(options);
      const app = new Hono().use(middleware).get('/', (context) => context.text('ok'));
      return [middleware, async () => (await app.request('/')).status];
    },
  };

  test.for(Object.keys(frameworks))('for %s reports its verdicts and its policy', async (framework) => {
    const limits = {
      a: { algorithm: 'gcra', limit: 9, periodMs: 1 },
      b: { algorithm: 'gcra', limit: 1, periodMs: 1e6 },
    };
    const free = new polly.CombinedLimiter({ name: 'free', limits });
    const options = { limiter: () => free, keyGenerator: () => 'hunter2', policy: new polly.BulkheadPolicy() };
    const [middleware, send] = await frameworks[framework](options);
    const events = eventsOf(middleware);
    expect(await send()).toBe(200);
    await vi.waitFor(() => expect(events).toHaveLength(2));
    expect(await send()).toBe(429);
    expect(events).toMatchObject([
      { event: 'admitted', source: 'middleware' },
      { event: 'call_success', source: 'BulkheadPolicy' },
      { event: 'rejected', limiterName: 'free', limitName: 'b', reason: 'limit' },
    ]);
    expect(JSON.stringify(events)).not.toContain('hunter2');
  });
});

test('a bad argument is named', () => {
  for (const target of [undefined, {}, fetch]) expect(() => observe(target, () => {})).toThrow(/^The policy must be/);
  expect(() => observe(retrying(), pino())).toThrow(/^listener must be a function/);
});
