import { metrics } from '@opentelemetry/api';
import * as polly from 'polly-native';
import { instrument } from 'polly-native/telemetry';
import { afterEach, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { startMetrics, startTracing } from './sdk.mjs';

const { BulkheadPolicy, CircuitBreakerPolicy, RateLimiterPolicy, RetryPolicy, TimeoutPolicy, pipeline } = polly;

const fail = () => Promise.reject(new TypeError('bad'));
const never = () => new Promise(() => {});
const after = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const retrying = (maxAttempts) => new RetryPolicy({ maxAttempts, backoff: new polly.ConstantBackoff({ delay: 100 }) });
const onePermit = (options) => new polly.FixedWindowLimiter({ limit: 1, windowMs: 60_000, ...options });

/** Runs the calls to their ends, whatever those are. */
const settle = (...calls) => Promise.all([Promise.allSettled(calls), vi.advanceTimersByTimeAsync(10_000)]);

function instrumented(policy, options) {
  const { meterProvider, collect } = startMetrics();
  return { collect, undo: instrument(policy, { meterProvider, ...options }) };
}

beforeEach(() => {
  vi.useFakeTimers({ now: 0, toFake: ['setTimeout', 'clearTimeout', 'Date'] });
});
afterEach(() => {
  vi.useRealTimers();
});

describe('counters and histograms', () => {
  test('cover every layer of a nested pipeline', async () => {
    const policy = pipeline(
      pipeline(new polly.FallbackPolicy({ fallback: 0 }), retrying(2)),
      new CircuitBreakerPolicy({ name: 'db', failureThreshold: 2 }),
      new TimeoutPolicy({ timeoutMs: 30 }),
    );
    const { collect } = instrumented(policy, { name: 'orders' });
    await settle(policy.execute(() => after(20)));
    await settle(policy.execute(never));
    const { all, events, table, points } = await collect();

    expect(events).toEqual({
      'TimeoutPolicy success': 1,
      'TimeoutPolicy timeout': 2,
      'TimeoutPolicy failure TimeoutError': 2,
      'db success': 1,
      'db failure TimeoutError': 2,
      'db circuit_open': 1,
      'db rejected CircuitOpenError': 1,
      'db failure CircuitOpenError': 1,
      'RetryPolicy success': 1,
      'RetryPolicy retry TimeoutError': 2,
      'RetryPolicy failure CircuitOpenError': 1,
      'FallbackPolicy success': 1,
      'FallbackPolicy fallback CircuitOpenError': 1,
      'FallbackPolicy failure CircuitOpenError': 1,
    });
    expect(points('pipeline.duration')).toMatchObject([
      { attributes: { outcome: 'success' }, value: { count: 2, min: 20, max: 260 } },
    ]);
    expect(table('strategy.duration', 'strategy.name', 'outcome')).toMatchObject({
      'TimeoutPolicy success': { count: 1, sum: 20 },
      'TimeoutPolicy failure': { count: 2, sum: 60 },
      'RetryPolicy failure': { count: 1, sum: 260 },
    });
    const pipelineNames = all.flatMap(({ dataPoints }) => dataPoints.map((point) => point.attributes['pipeline.name']));
    expect(new Set(pipelineNames)).toEqual(new Set(['orders']));
  });

  test.for([
    ['hedge', () => new polly.HedgingPolicy({ name: 'p', delayMs: 10 })],
    ['chaos_latency', () => new polly.ChaosPolicy({ name: 'p', injectionRate: 1, latencyMs: 5 })],
  ])('count %s', async ([event, create]) => {
    const policy = create();
    const { collect } = instrumented(policy);
    await settle(policy.execute(() => after(20)));
    expect((await collect()).events).toEqual({ [`p ${event}`]: 1, 'p success': 1 });
  });

  test("count a cache's misses, hits, stale hits and hidden errors", async () => {
    const policy = new polly.CachePolicy({ name: 'p', ttlMs: 15_000, staleIfErrorMs: 60_000 });
    const { collect } = instrumented(policy);
    for (const operation of [() => 1, () => 2, fail]) await settle(policy.execute(operation, { operationKey: 'a' }));
    expect((await collect()).events).toEqual({
      'p cache_miss': 2,
      'p cache_hit': 1,
      'p cache_stale_hit': 1,
      'p cache_error TypeError': 1,
      'p success': 3,
    });
  });

  test('count a refusal against the limiter that made it', async () => {
    const policy = pipeline(
      new RateLimiterPolicy({ name: 'outer', strategy: onePermit({ limit: 2 }) }),
      new RateLimiterPolicy({ name: 'inner', strategy: onePermit() }),
    );
    const { collect } = instrumented(policy);
    await settle(...[1, 2, 3].map(() => policy.execute(() => 1)));
    expect((await collect()).events).toMatchObject({
      'outer rejected RateLimitRejectedError': 1,
      'inner rejected RateLimitRejectedError': 1,
    });
  });

  test("count both a bulkhead's full queue and a timeout in it", async () => {
    const policy = new BulkheadPolicy({ name: 'p', maxConcurrent: 1, maxQueue: 1, queueTimeout: 10 });
    const { collect } = instrumented(policy);
    await settle(...[1, 2, 3].map(() => policy.execute(() => after(20))));
    expect((await collect()).events['p rejected BulkheadRejectedError']).toBe(2);
  });

  test('take a policy of your own, with or without events', async () => {
    const [successes, failures] = [new polly.PolicyEventEmitter(), new polly.PolicyEventEmitter()];
    const execute = (fn) => fn(polly.createExecutionContext());
    const own = { name: 'own', onSuccess: successes.subscribe, onFailure: failures.subscribe, execute };
    const { collect, undo } = instrumented(pipeline(own, { name: 'bare', execute }));
    successes.emit({ duration: 7 });
    failures.emit({ duration: -1, error: 'text' });
    const { events, table } = await collect();
    expect(events).toEqual({ 'own success': 1, 'own failure _OTHER': 1 });
    expect(table('strategy.duration', 'outcome')).toMatchObject({ success: { sum: 7 }, failure: { count: 1, sum: 0 } });
    undo();
    expect([successes.isObserved, failures.isObserved]).toEqual([false, false]);
  });

  test('count a policy that is in a pipeline twice once for each pass', async () => {
    const twice = new TimeoutPolicy({ name: 'p', timeoutMs: 10 });
    const policy = pipeline(twice, twice);
    const { collect } = instrumented(policy);
    await policy.execute(() => 1);
    expect((await collect()).events).toEqual({ 'p success': 2 });
  });
});

describe('gauges', () => {
  test('follow a circuit, and reading them does not move it', async () => {
    const breaker = new CircuitBreakerPolicy({ failureThreshold: 1, breakDuration: 1000 });
    const { collect } = instrumented(breaker);
    const states = async () => (await collect()).table('circuit_breaker.state', 'circuit.state');
    const none = { closed: 0, open: 0, half_open: 0, isolated: 0 };
    expect(await states()).toEqual({ ...none, closed: 1 });
    await breaker.execute(fail).catch(String);
    expect(await states()).toEqual({ ...none, open: 1 });
    await vi.advanceTimersByTimeAsync(1000);
    expect(await states()).toEqual({ ...none, half_open: 1 });
    expect((await collect()).events).toEqual({});
    await breaker.isolate();
    expect(await states()).toEqual({ ...none, isolated: 1 });
  });

  test('show free slots, permits and queues, and spend nothing', async () => {
    const policy = pipeline(
      new RateLimiterPolicy({ name: 'quota', strategy: onePermit({ limit: 3 }), waitForPermit: true }),
      new BulkheadPolicy({ name: 'pool', maxConcurrent: 2, maxQueue: 5, queueTimeout: 1e6 }),
    );
    const { collect } = instrumented(policy);
    const read = async () => {
      const { table } = await collect();
      return ['rate_limiter.available', 'bulkhead.available', 'queue.depth'].map((name) =>
        table(name, 'strategy.name'),
      );
    };
    await read();
    expect(await read()).toEqual([{ quota: 3 }, { pool: 2 }, { quota: 0, pool: 0 }]);
    for (let call = 0; call < 5; call++) policy.execute(never);
    await vi.advanceTimersByTimeAsync(0);
    expect(await read()).toEqual([{ quota: 0 }, { pool: 0 }, { quota: 2, pool: 1 }]);
  });

  test('a closed scope costs only its own readings', async () => {
    const scope = new polly.ProcessScope({ name: 'telemetry' });
    const { collect } = instrumented(pipeline(new CircuitBreakerPolicy({ name: 'a', scope }), new BulkheadPolicy()));
    await scope.remove();
    const { points } = await collect();
    expect([points('circuit_breaker.state').length, points('bulkhead.available').length]).toEqual([0, 1]);
  });
});

describe('spans', () => {
  test('each call gets its own events, also from timers', async () => {
    // A fake timer does not carry the context in which it was set.
    vi.useRealTimers();
    const { inSpan, eventsOf } = startTracing();
    const policy = pipeline(retrying(1), new TimeoutPolicy({ timeoutMs: 30 }));
    instrumented(policy, { name: 'orders' });
    await Promise.all([
      inSpan('slow', () => policy.execute(({ attemptNumber }) => (attemptNumber === 1 ? never() : 1))),
      inSpan('fine', () => policy.execute(() => 1)),
    ]);
    const common = { 'pipeline.name': 'orders' };
    expect(eventsOf('fine')).toEqual([]);
    expect(eventsOf('slow')).toMatchObject([
      {
        name: 'resilience.polly.timeout',
        attributes: { ...common, 'strategy.name': 'TimeoutPolicy', 'timeout.ms': 30 },
      },
      {
        name: 'resilience.polly.retry',
        attributes: { ...common, 'exception.type': 'TimeoutError', 'attempt.number': 1, 'retry.delay_ms': 100 },
      },
    ]);
  });
});

describe('instrument', () => {
  test("by default uses the global provider and the policy's name", async () => {
    const { meterProvider, collect } = startMetrics();
    metrics.setGlobalMeterProvider(meterProvider);
    onTestFinished(() => metrics.disable());
    const policy = new RetryPolicy({ name: 'lone' });
    instrument(policy);
    await policy.execute(() => 1);
    expect((await collect()).table('pipeline.duration', 'pipeline.name')).toMatchObject({ lone: { count: 1 } });
  });

  test('with no SDK, changes no outcome', async () => {
    const policy = retrying(0);
    instrument(policy);
    await expect(policy.execute(fail)).rejects.toThrow('bad');
  });

  test('can be undone, twice, with no effect on another', async () => {
    const policy = pipeline(retrying(1), new BulkheadPolicy(), new CircuitBreakerPolicy());
    const [undone, kept] = [instrumented(policy), instrumented(policy)];
    undone.undo();
    undone.undo();
    await settle(policy.execute(fail));
    expect((await undone.collect()).all).toEqual([]);
    expect((await kept.collect()).events['RetryPolicy retry TypeError']).toBe(1);
  });

  test('once undone, no event is built', async () => {
    const policy = pipeline(retrying(1), new BulkheadPolicy());
    const { undo } = instrumented(policy);
    // Each event holds the call's id, which is made at its first use.
    const makeId = vi.spyOn(crypto, 'randomUUID');
    onTestFinished(() => makeId.mockRestore());
    await settle(policy.execute(fail));
    undo();
    await settle(policy.execute(fail));
    expect(makeId).toHaveBeenCalledOnce();
  });

  test('names a bad argument', () => {
    for (const target of [undefined, {}, fetch]) expect(() => instrument(target)).toThrow(/^The policy must be/);
    expect(() => instrument(retrying(1), { meterProvider: {} })).toThrow(/^meterProvider must be/);
    expect(() => instrument(retrying(1), { name: {} })).toThrow(/^name must be a string/);
  });
});
