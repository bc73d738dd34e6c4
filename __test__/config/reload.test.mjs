// What a reload changes and what it keeps, on a fake clock.
import { drain, observe, pipeline, RetryPolicy, standardPipeline, stream } from 'polly-native';
import { PolicyRegistry } from 'polly-native/config';
import { checkHealth } from 'polly-native/http';
import { instrument } from 'polly-native/telemetry';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { watchWarnings } from '../http/support.mjs';
import { after, caller, fail, manual, never, reason, tick, track, useFakeClock } from '../support/calls.mjs';
import { startMetrics } from '../telemetry/sdk.mjs';
import { outcomeOf, outcomesOf, registryOf } from './support.mjs';

useFakeClock();

const start = (count, policy, operation) => Array.from({ length: count }, () => track(policy.execute(operation)));
const quickRetry = (settings) => ({ retry: { backoff: { type: 'constant', delay: 10 }, ...settings } });
const perMinute = (limit, others) => ({ limiter: { algorithm: 'slidingWindow', limit, windowMs: 60_000, ...others } });

const healthOf = async (api) => (await checkHealth({ required: { api } })).dependencies.api;

/** Makes calls until one would have to wait, and counts them. */
async function permitsLeft(policy) {
  let count = 0;
  while ((await outcomeOf(policy, undefined, { timeoutMs: 1 })) === 'ok') count++;
  return count;
}

describe('names', () => {
  test('a pipeline is the same object after a reload, which reports what it touched', () => {
    const registry = new PolicyRegistry({ config: { a: {}, b: { timeoutMs: 5, retry: false }, c: {} } });
    const [a, onReload] = [registry.get('a'), vi.fn()];
    registry.onReload(onReload);
    registry.update({ a: { timeoutMs: 1 }, b: { retry: 'false', timeoutMs: '5' }, d: {} });
    expect(registry.get('a')).toBe(a);
    expect(a.name).toBe('a');
    expect(onReload.mock.calls).toEqual([[{ added: ['d'], changed: ['a'], removed: ['c'] }]]);
    expect(() => registry.get('c')).toThrow(RangeError);
  });

  test('an unknown name suggests the nearest', () => {
    const registry = new PolicyRegistry({ config: { payments: {}, search: {} } });
    expect(() => registry.get('paymnets')).toThrow('no pipeline named "paymnets". Did you mean "payments"?');
    expect(() => registry.get('constructor')).toThrow(/named "constructor"\.$/);
  });

  test('a pipeline in use outlasts its removal, with one warning, and follows the settings when they return', async () => {
    const warnings = watchWarnings();
    const { registry, api, change } = registryOf({ timeoutMs: 50 });
    for (const _ of [1, 2]) registry.update({});
    expect(warnings).toEqual([expect.stringContaining('"api" is in use')]);
    const [kept] = start(1, registry.get('api'), never);
    change({ timeoutMs: 70 });
    const [later] = start(1, api, never);
    await tick(100);
    expect([kept.at, later.at]).toEqual([50, 70]);
  });
});

test('calls in flight end under their old timeout and retries', async () => {
  const { api, change } = registryOf({ timeoutMs: 1000, ...quickRetry({ maxAttempts: 2 }) });
  const operation = vi.fn(fail);
  const [slow] = start(1, api, () => after(500, 'ok'));
  start(1, api, operation);
  change({ timeoutMs: 100, retry: false });
  const [late] = start(1, api, () => after(500, 'ok'));
  await tick(500);
  expect([slow.value, operation.mock.calls.length, late.at]).toEqual(['ok', 3, 100]);
});

test('a refused update changes no pipeline, and a later one loads', async () => {
  const registry = new PolicyRegistry({ config: { a: { timeoutMs: 50, bulkhead: {} }, b: perMinute(1) } });
  const a = { timeoutMs: 70, bulkhead: { maxConcurrent: 0 } };
  expect(() => registry.update({ a, b: { limiter: { algorithm: 'concurrency', limit: 1 } } })).toThrow(
    "b.limiter: A running limiter's algorithm cannot change from slidingWindow to concurrency",
  );
  const [call] = start(1, registry.get('a'), never);
  await tick(100);
  expect(call.at).toBe(50);
  registry.update({ a, b: perMinute(1) });
  expect(await outcomeOf(registry.get('a'))).toBe('BulkheadRejectedError');
});

describe('the circuit', () => {
  test('stays open for the break that it began, and then follows the new rules', async () => {
    const { api, change } = registryOf({ breaker: { failureThreshold: 1, breakDuration: 1000 } });
    await outcomeOf(api, fail);
    change({ breaker: false });
    expect(await outcomeOf(api)).toBe('ok');
    change({ breaker: { breakDuration: 50, failureRate: { threshold: 0.5, windowCalls: 20 } } });
    await tick(999);
    expect(await outcomeOf(api)).toBe('CircuitOpenError');
    await tick(1);
    expect(await outcomesOf(2, api, fail)).toEqual(['Error', 'CircuitOpenError']);
    await tick(50);
    expect(await outcomeOf(api)).toBe('ok');
  });

  test('keeps its failures, and counts those of calls that began before the reload', async () => {
    const { api, change } = registryOf({ breaker: { failureThreshold: 10 } });
    await outcomesOf(2, api, fail);
    start(1, api, () => after(10).then(fail));
    change({ timeoutMs: 900, breaker: { failureThreshold: 3 } });
    await tick(10);
    expect(await outcomeOf(api)).toBe('CircuitOpenError');
  });

  test('counts afresh under another window', async () => {
    const { api, change } = registryOf({ breaker: { failureThreshold: 3 } });
    await outcomesOf(2, api, fail);
    change({ breaker: { failureThreshold: 3, failureWindow: { durationMs: 1e15, type: 'fixed' } } });
    expect(await outcomesOf(4, api, fail)).toEqual(['Error', 'Error', 'Error', 'CircuitOpenError']);
  });
});

describe('the bulkhead', () => {
  const sized = (maxConcurrent, maxQueue) => ({ bulkhead: { maxConcurrent, maxQueue } });

  test('gives new slots to its waiters at once, in their order', async () => {
    const { api, change } = registryOf(sized(1, 5));
    const started = [];
    for (const id of [1, 2, 3, 4]) start(1, api, () => started.push(id) && never());
    change(sized(3, 5));
    await tick();
    expect(started).toEqual([1, 2, 3]);
  });

  test('counts held slots against a lower limit, and keeps waiters beyond a shorter queue', async () => {
    const { api, change } = registryOf(sized(3, 2));
    const operation = manual();
    const calls = start(5, api, operation);
    change(sized(1, 0));
    expect(await outcomeOf(api)).toBe('BulkheadRejectedError');
    const started = [];
    for (const index of [0, 1, 2, 3, 4]) {
      operation.runs[index].resolve('ok');
      await tick();
      started.push(operation.runs.length);
    }
    expect(started).toEqual([3, 3, 4, 5, 5]);
    expect(calls.map(({ value }) => value)).toEqual(Array(5).fill('ok'));
  });

  test('keeps its slots when it becomes adaptive, and when it stops', async () => {
    const { api, change } = registryOf(sized(2, 0));
    start(2, api, never);
    change({ bulkhead: { adaptive: { max: 2 } } });
    expect(await outcomeOf(api)).toBe('BulkheadRejectedError');
    change(sized(3, 0));
    start(1, api, never);
    expect(await outcomeOf(api)).toBe('BulkheadRejectedError');
  });

  test('keeps the limit that it has found, within the new bounds', async () => {
    const { api, change } = registryOf({ bulkhead: { adaptive: true } }, { base: { retry: false, breaker: false } });
    const limit = async () => (await healthOf(api)).bulkheads[0].freeSlots;
    const initial = await limit();
    for (let round = 0; round < 30; round++) {
      start(20, api, () => after(20, new Response(null, { status: 503 })));
      await tick(20);
    }
    const found = await limit();
    expect(found).toBeLessThan(initial / 2);
    change({ timeoutMs: 900, bulkhead: { adaptive: { max: 500 }, maxQueue: 3 } });
    expect(await limit()).toBe(found);
    change({ bulkhead: { adaptive: { min: 50 } } });
    expect(await limit()).toBe(50);
  });

  test('starts and stops shedding as maxEventLoopDelayMs comes and goes', async () => {
    const { api, change } = registryOf({});
    const events = [];
    onTestFinished(observe(api, ({ event }) => event.startsWith('shedding') && events.push(event)));
    change({ bulkhead: { maxEventLoopDelayMs: 20 } });
    const outcomes = [];
    for (let turn = 0; turn < 40; turn++) {
      outcomes.push(...(await outcomesOf(5, api)));
      vi.setSystemTime(Date.now() + 200);
      await vi.advanceTimersToNextTimerAsync();
    }
    expect(outcomes).toContain('BulkheadRejectedError');
    change({});
    expect(await outcomesOf(20, api)).toEqual(Array(20).fill('ok'));
    expect(events).toEqual(['shedding_started', 'shedding_stopped']);
  });
});

describe('the limiter', () => {
  test('keeps its debt under another limit, and while it is left out', async () => {
    const { api, change } = registryOf(perMinute(3));
    expect(await permitsLeft(api)).toBe(3);
    change({});
    expect(await outcomeOf(api)).toBe('ok');
    change(perMinute(5));
    expect(await permitsLeft(api)).toBe(2);
  });

  test('serves its waiters at the new rate', async () => {
    const every = (periodMs) => ({ limiter: { algorithm: 'gcra', limit: 1, periodMs } });
    const { api, change } = registryOf(every(10_000));
    const calls = start(3, api, () => 'ok');
    change(every(100));
    await tick(200);
    expect(calls.map(({ at }) => at)).toEqual([0, 100, 200]);
  });

  test('counts held slots against a new concurrency limit', async () => {
    const slots = (limit) => ({ limiter: { limits: { streams: { algorithm: 'concurrency', limit } } } });
    const { api, change } = registryOf(slots(2));
    const operation = manual();
    start(5, api, operation);
    change(slots(3));
    await tick();
    expect(operation.runs).toHaveLength(3);
  });

  test.for([
    [{ algorithm: 'gcra', limit: 1, periodMs: 1000 }, { burst: 9 }],
    [{ algorithm: 'tokenBucket', capacity: 90, refillRate: 2, initialTokens: 0 }, { refillIntervalMs: 100 }],
  ])('gives a setting that has left the file its default: %j without %j', async ([limiter, extra]) => {
    const [changed, fresh] = [registryOf({ limiter: { ...limiter, ...extra } }), registryOf({ limiter })];
    changed.change({ limiter });
    await tick(3000);
    expect(await permitsLeft(changed.api)).toBe(await permitsLeft(fresh.api));
  });

  test.for([{ maxQueue: 5 }, { reservedShare: 0.5 }, { segments: 20 }])('refuses %j under its old name', (setting) => {
    const { change } = registryOf(perMinute(1));
    expect(() => change(perMinute(1, setting))).toThrow(/^api\.limiter: A running limiter's \w+ cannot change/);
    change(perMinute(1, { ...setting, name: 'second' }));
  });

  test('hands its waiters, in their order, to a limiter of a new name, and lets them go when it is removed', async () => {
    const { api, change } = registryOf({ timeoutMs: 0, ...perMinute(1) });
    const [started, leaver] = [[], caller()];
    const calls = [1, 2, 3, 4, 5].map((id) => track(api.execute(() => started.push(id), id === 4 && leaver.signal)));
    change({ limiter: { name: 'second', algorithm: 'fixedWindow', limit: 2, windowMs: 60_000 } });
    await tick();
    expect(started).toEqual([1, 2, 3]);
    leaver.abort();
    change({});
    await tick();
    expect([started, calls[3].error]).toEqual([[1, 2, 3, 5], reason]);
  });

  test('is paused by a 429, also when a reload added it', async () => {
    const { api, change } = registryOf({});
    change(perMinute(100));
    await api.execute(() => new Response(null, { status: 429, headers: { 'retry-after': '2' } }));
    const [call] = start(1, api, () => 'ok');
    await tick(2000);
    expect(call.at).toBe(2000);
  });
});

test('the retry budget keeps what it has spent, also under other settings', async () => {
  const allowing = (retries) => quickRetry({ maxAttempts: 50, budget: { ratio: 0, minPerSecond: retries / 10 } });
  const { api, change } = registryOf(allowing(3), { base: { breaker: false } });
  const retriesOfOneCall = async () => {
    const operation = vi.fn(fail);
    start(1, api, operation);
    await tick(600);
    return operation.mock.calls.length - 1;
  };
  expect(await retriesOfOneCall()).toBe(3);
  change({ timeoutMs: 9000, ...allowing(3) });
  expect(await retriesOfOneCall()).toBe(0);
  change(allowing(5));
  expect(await retriesOfOneCall()).toBe(2);
});

test("hedging keeps its percentile's samples while other settings change", async () => {
  const hedging = { delayPercentile: 95, delayMs: 5000 };
  const { api, change } = registryOf({ hedging });
  start(500, api, () => after(20));
  await tick(20);
  change({ timeoutMs: 9000, hedging });
  const operation = manual();
  start(1, api, operation);
  await tick(100);
  expect(operation.runs).toHaveLength(2);
});

describe('listeners', () => {
  test('onSuccess and onFailure hear of each call once, with its attempts', async () => {
    const { api, change } = registryOf(quickRetry());
    const events = [];
    api.onSuccess(({ attemptNumber }) => events.push(`success ${attemptNumber}`));
    api.onFailure(({ attempts, error }) => events.push(`${error.name} ${attempts}`));
    start(1, api, ({ attemptNumber }) => attemptNumber > 1 || fail());
    change(quickRetry({ maxAttempts: 2 }));
    start(1, api, fail);
    track(api.execute(never, { timeoutMs: 50 }));
    await tick(50);
    expect(events).toEqual(['success 2', 'Error 3', 'TimeoutError 1']);
  });

  test('observe hears new parts, and kept ones once', async () => {
    const { api, change } = registryOf({});
    const events = [];
    const stop = observe(api, ({ event }) => /retry|circuit/.test(event) && events.push(event));
    for (const failureThreshold of [4, 3, 2]) change({ ...quickRetry(), breaker: { failureThreshold } });
    start(1, api, fail);
    await tick(100);
    change({ breaker: { failureThreshold: 7 } });
    await outcomeOf(api);
    stop();
    await tick(5000);
    await outcomeOf(api);
    expect(events).toEqual(['retry', 'circuit_open', 'retry']);
  });

  test("observe hears a plain standard pipeline's breaker", async () => {
    const policy = standardPipeline({ name: 'stock', retry: false, breaker: { failureThreshold: 1 } });
    const events = [];
    onTestFinished(observe(policy, ({ event }) => event.startsWith('circuit') && events.push(event)));
    await outcomeOf(policy, fail);
    await tick(5000);
    await outcomeOf(policy);
    expect(events).toEqual(['circuit_open', 'circuit_half_open', 'circuit_closed']);
  });

  test('instrument and checkHealth see the parts that are current', async () => {
    const { api, change } = registryOf({});
    const { meterProvider, collect } = startMetrics();
    onTestFinished(instrument(api, { meterProvider }));
    change({ ...perMinute(9), bulkhead: { adaptive: { min: 30 } }, breaker: { failureThreshold: 1 } });
    await outcomeOf(api, fail);
    const { table, events } = await collect();
    expect(table('bulkhead.limit', 'strategy.name')).toEqual({ 'api.bulkhead': 30 });
    expect(table('rate_limiter.available', 'strategy.name')).toEqual({ 'api.limiter': 8 });
    expect(events['api.breaker circuit_open']).toBe(1);
    expect(await healthOf(api)).toMatchObject({
      circuits: [{ name: 'api.breaker', state: 'open' }],
      limiters: [{ name: 'api.limiter' }],
    });
  });
});

test('drain waits for the calls of every version, and refuses new ones after a further reload', async () => {
  const { api, change } = registryOf({ limiter: { algorithm: 'concurrency', limit: 1 } });
  const calls = start(1, api, () => after(300, 'ok'));
  change({ timeoutMs: 900, limiter: { algorithm: 'concurrency', limit: 1 } });
  calls.push(...start(1, api, () => after(100, 'ok')));
  const drained = track(drain(api, { timeoutMs: 1000 }));
  change({ timeoutMs: 800, limiter: { algorithm: 'concurrency', limit: 1 } });
  const operation = vi.fn();
  await expect(api.execute(operation)).rejects.toThrow();
  await tick(1000);
  expect(drained).toEqual({ value: true, at: 400 });
  expect([operation.mock.calls, calls.map(({ value }) => value)]).toEqual([[], ['ok', 'ok']]);
});

test('a pipeline of the registry serves as a layer, and runs a stream across a reload', async () => {
  const { api, change } = registryOf({ limiter: { algorithm: 'concurrency', limit: 1 } });
  const items = [];
  for await (const item of stream(pipeline(new RetryPolicy(), api), () => ['a', 'b'])) {
    items.push(item);
    change({ timeoutMs: 900 + items.length, limiter: { algorithm: 'concurrency', limit: 1 } });
  }
  expect([items, await outcomeOf(api)]).toEqual([['a', 'b'], 'ok']);
});
