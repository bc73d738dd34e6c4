import { setImmediate as nextTurn } from 'node:timers/promises';
import * as polly from 'polly-native';
import { instrument } from 'polly-native/telemetry';
import { expect, test } from 'vitest';
import { startMetrics } from './sdk.mjs';

const { BulkheadPolicy, CircuitBreakerPolicy, KeyedPolicy, RetryPolicy, pipeline } = polly;

const call = (policy, operationKey, operation = () => 1) => policy.execute(operation, { operationKey }).catch(String);
const failAs = (name) => () => Promise.reject(Object.assign(new Error('bad'), { name }));

function perHost(maxKeys, onCreate) {
  const create = (host) => {
    const breaker = new CircuitBreakerPolicy({ name: host, failureThreshold: 1 });
    onCreate?.(breaker);
    return pipeline(breaker, new BulkheadPolicy({ name: host }));
  };
  return new KeyedPolicy({ name: 'hosts', create, maxKeys });
}

test('members made before and after the call add up under one name, whatever they are called', async () => {
  const { meterProvider, collect } = startMetrics();
  const policy = perHost(1000);
  await call(policy, 'secret-early');
  instrument(policy, { meterProvider });
  await call(policy, 'secret-early', failAs('Down'));
  for (let host = 0; host < 500; host++) await call(policy, `secret-${host}`);
  const { all, events, table } = await collect();

  expect(events).toMatchObject({
    'hosts success': 500,
    'hosts/CircuitBreakerPolicy success': 500,
    'hosts/CircuitBreakerPolicy circuit_open': 1,
    'hosts/BulkheadPolicy failure Down': 1,
  });
  expect(table('circuit_breaker.state', 'circuit.state')).toMatchObject({ closed: 500, open: 1 });
  expect(table('keyed.size', 'strategy.name')).toEqual({ hosts: 501 });
  expect(JSON.stringify(all)).not.toContain('secret');
});

test('no key shows through a nested keyed policy, a limiter, a subclass or a policy of your own', async () => {
  const { meterProvider, collect } = startMetrics();
  const member = (key) => {
    const { [key]: Subclass } = { [key]: class extends RetryPolicy {} };
    const inner = new RetryPolicy();
    const strategy = new polly.GcraLimiter({ name: key, limit: 1, periodMs: 1 });
    const own = { ...inner, name: key, execute: (fn) => inner.execute(fn) };
    return pipeline(new Subclass({ name: key }), new polly.RateLimiterPolicy({ name: key, strategy }), own);
  };
  const policy = new KeyedPolicy({ name: 'top', create: (key) => new KeyedPolicy({ name: key, create: member }) });
  instrument(policy, { meterProvider });
  for (const key of ['secret-1', 'secret-2']) await call(policy, key);
  const { all, events } = await collect();

  const names = ['top', 'top/KeyedPolicy', 'top/RetryPolicy', 'top/RateLimiterPolicy', 'top/Policy'];
  expect(events).toEqual(Object.fromEntries(names.map((name) => [`${name} success`, 2])));
  expect(JSON.stringify(all)).not.toContain('secret');
});

test('a member that every key shares is counted once', async () => {
  const { meterProvider, collect } = startMetrics();
  const shared = new BulkheadPolicy({ maxConcurrent: 7 });
  const policy = new KeyedPolicy({ name: 'k', create: () => shared, maxKeys: 3 });
  instrument(policy, { meterProvider });
  for (let key = 0; key < 20; key++) await call(policy, key);
  const { events, table } = await collect();
  expect(events['k/BulkheadPolicy success']).toBe(20);
  expect(table('bulkhead.available', 'strategy.name')).toEqual({ 'k/BulkheadPolicy': 7 });
});

test('dropped members are collected', async () => {
  const { meterProvider, collect } = startMetrics();
  const made = [];
  const policy = perHost(10, (breaker) => made.push(new WeakRef(breaker)));
  const undo = instrument(policy, { meterProvider });
  for (let host = 0; host < 2000; host++) {
    await call(policy, host);
    if (host % 500 === 0) await collect();
  }
  await nextTurn();
  globalThis.gc();
  expect(made.filter((member) => member.deref()).length).toBeLessThan(20);
  undo();
});

test('undoing silences present, dropped and future members', async () => {
  const { meterProvider, collect } = startMetrics();
  const made = [];
  const policy = perHost(1, (breaker) => made.push(breaker));
  const undo = instrument(policy, { meterProvider });
  for (const host of ['dropped', 'present']) await call(policy, host);
  await collect();
  undo();
  for (const host of ['present', 'future']) await call(policy, host);
  await made[0].isolate();
  const finalSamples = (await collect()).all.flatMap(({ dataPoints }) => dataPoints.map(({ value }) => value));
  expect(new Set(finalSamples)).toEqual(new Set([0, Number.NaN]));
  expect((await collect()).all).toEqual([]);
});

test("errors' names past the first 32 share one value, and the package's own keep theirs", async () => {
  const { meterProvider, collect } = startMetrics();
  const policy = new RetryPolicy({ maxAttempts: 0 });
  instrument(policy, { meterProvider });
  await call(policy, 'a', failAs('x'.repeat(65)));
  for (let index = 0; index < 300; index++) await call(policy, index, failAs(`Remote${index}`));
  await call(policy, 'a', failAs('Remote0'));
  await call(policy, 'a', () => Promise.reject(new polly.TimeoutError('p', 1, 1)));
  const { table, points } = await collect();

  expect(table('strategy.events', 'exception.type')).toMatchObject({ Remote0: 2, TimeoutError: 1, _OTHER: 269 });
  for (const metric of ['strategy.events', 'strategy.duration', 'pipeline.duration']) {
    expect(points(metric)).toHaveLength(34);
  }
});
