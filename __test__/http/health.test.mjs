import { createServer } from 'node:http';
import {
  BulkheadPolicy,
  CircuitBreakerPolicy,
  FixedWindowLimiter,
  KeyedPolicy,
  ProcessScope,
  pipeline,
  RateLimiterPolicy,
  RetryPolicy,
} from 'polly-native';
import { checkHealth } from 'polly-native/http';
import { expect, test, vi } from 'vitest';
import { listen, useFakeClock } from './support.mjs';

const breaker = (options) => new CircuitBreakerPolicy({ failureThreshold: 1, breakDuration: 60_000, ...options });
const trip = (policy, operationKey) =>
  policy.execute(() => Promise.reject(new Error()), { operationKey }).catch(() => {});
const statusOf = async (dependency) => (await checkHealth({ required: { dependency } })).status;

test('as a readiness endpoint: an optional dependency degrades, and a required one takes the service down', async () => {
  const [database, recommendations] = [breaker(), breaker()];
  const server = createServer(async (_request, response) => {
    const report = await checkHealth({ required: { database }, optional: { recommendations } });
    response.writeHead(report.httpStatus).end(JSON.stringify(report));
  });
  const url = await listen(server);
  const probe = async () => {
    const response = await fetch(url);
    const { status, dependencies } = await response.json();
    return [response.status, status, dependencies.recommendations.status];
  };
  expect(await probe()).toEqual([200, 'up', 'up']);
  await trip(recommendations);
  expect(await probe()).toEqual([200, 'degraded', 'down']);
  await database.isolate();
  expect(await probe()).toEqual([503, 'down', 'down']);
});

test('with no traffic, a service is ready again when the break ends, and the probe is left for a real call', async () => {
  useFakeClock();
  const database = breaker({ halfOpenMaxCalls: 1 });
  await trip(database);
  expect(await statusOf(database)).toBe('down');
  vi.advanceTimersByTime(60_000);
  expect(await checkHealth({ required: { database } })).toMatchObject({ status: 'degraded', httpStatus: 200 });
  await database.execute(() => {});
  expect(await statusOf(database)).toBe('up');
});

test('a pipeline is reported part by part, and being full only degrades it', async () => {
  const scope = new ProcessScope({ name: 'health' });
  const limiter = new FixedWindowLimiter({ limit: 2, windowMs: 3_600_000, name: 'quota', scope });
  const policy = pipeline(
    new RetryPolicy({ maxAttempts: 0 }),
    new RateLimiterPolicy({ strategy: limiter, waitForPermit: true }),
    new BulkheadPolicy({ name: 'pool', maxConcurrent: 1, maxQueue: 5 }),
    breaker({ name: 'circuit', scope }),
  );
  expect([await statusOf(policy), limiter.take({ cost: 0 }).remaining]).toEqual(['up', 2]);
  const controller = new AbortController();
  for (let call = 0; call < 5; call++) policy.execute(() => new Promise(() => {}), controller.signal).catch(() => {});
  expect((await checkHealth({ required: { policy } })).dependencies.policy).toEqual({
    status: 'degraded',
    required: true,
    circuits: [{ name: 'circuit', state: 'closed' }],
    bulkheads: [{ name: 'pool', freeSlots: 0, queueDepth: 1 }],
    limiters: [{ name: 'quota', queueDepth: 3 }],
    scopes: [{ kind: 'ProcessScope', available: true }],
    errors: [],
  });
  controller.abort();
  await scope.remove();
  expect((await checkHealth({ required: { policy } })).dependencies.policy).toMatchObject({
    status: 'down',
    circuits: [{ state: 'unknown' }],
    errors: ['ScopeError'],
  });
});

test('a keyed policy is down only when every key is', async () => {
  const hosts = new KeyedPolicy({ create: (name) => breaker({ name }) });
  expect(await statusOf(hosts)).toBe('up');
  await hosts.execute(() => {}, { operationKey: 'a' });
  await trip(hosts, 'b');
  expect(await statusOf(hosts)).toBe('degraded');
  await trip(hosts, 'a');
  expect(await statusOf(hosts)).toBe('down');
});

test('a store that hangs does not hang the report', async () => {
  const stuck = new CircuitBreakerPolicy({ stateStore: { getState: () => new Promise(() => {}) } });
  expect(await checkHealth({ required: { stuck }, timeoutMs: '5' })).toMatchObject({
    status: 'degraded',
    dependencies: { stuck: { circuits: [{ state: 'unknown' }], errors: ['TimeoutError'] } },
  });
});

test.for([
  [{ required: { database: undefined } }, /^required.database must be a policy/],
  [{ optional: breaker() }, /^optional must be an object of dependencies by name/],
  [{ required: { a: breaker() }, optional: { a: breaker() } }, /both required and optional/],
])('bad options are refused (%#)', async ([options, message]) => {
  await expect(checkHealth(options)).rejects.toThrow(message);
});
