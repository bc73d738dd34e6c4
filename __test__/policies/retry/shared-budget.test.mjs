import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as polly from 'polly-native';
import { describe, expect, test, vi } from 'vitest';
import { inEveryScope } from '../../scopes/fleet.mjs';
import { all, newScope } from '../../scopes/peers.mjs';
import { captureWarnings } from '../../scopes/redis/support.mjs';
import { boom, fail } from '../../support/calls.mjs';
import { until } from '../../support/redis.mjs';
import * as redis from '../../support/redis-scopes.mjs';
import { stateFiles } from '../../support/state-files.mjs';

const { HostScope, ProcessScope, RetryBudget, RetryPolicy } = polly;
const { HOUR_MS, TEST_CLOCK, openScope, settlesAtOnce, strictOptions } = redis;

const retrying = (budget) => new RetryPolicy({ maxAttempts: 50, budget, delayFn: async () => {} });

/** The retries of one call that always fails. The call must end with the operation's own error. */
async function retriesOf(budget) {
  const operation = vi.fn(fail);
  await expect(retrying(budget).execute(operation)).rejects.toBe(boom);
  return operation.mock.calls.length - 1;
}

async function succeed(budget, calls) {
  const policy = retrying(budget);
  for (let call = 0; call < calls; call++) await policy.execute(() => {});
}

/** A window of 1,000 s, in which `retries` need no first attempt. */
const allowing = (retries) => ({ name: 'api', ratio: 0, minPerSecond: retries / 1000, windowMs: 1e6 });

inEveryScope((start) => {
  test('sharers that all fail at once spend one budget', async () => {
    const peers = await start(3);
    await all(peers, 'create', 'RetryBudget', allowing(100));
    const retries = await all(peers, 'retry', 50, true);
    expect(retries[0] + retries[1] + retries[2]).toBe(100);
  });

  test('one sharer’s successes pay for another’s retries', async () => {
    const [healthy, failing] = await start(2);
    await all([healthy, failing], 'create', 'RetryBudget', { ...allowing(0), ratio: 0.001 });
    await healthy.run('retry', 5000, false);
    await expect.poll(() => failing.run('retry', 1, true), { timeout: 30_000 }).toBe(5);
  });
});

async function staysApart(scope) {
  const shared = { name: 'api', scope };
  const before = new RetryBudget({ ...allowing(3), scope });
  const breaker = new polly.CircuitBreakerPolicy({ ...shared, failureThreshold: 1, quorum: 1 });
  const bulkhead = new polly.BulkheadPolicy({ ...shared, maxConcurrent: 1 });
  const limiter = new polly.FixedWindowLimiter({ name: 'quota', scope, limit: 1, windowMs: HOUR_MS });
  await breaker.execute(fail).catch(() => {});
  expect(await limiter.takeAsync()).toMatchObject({ allowed: true });
  expect(await retriesOf(before)).toBe(3);
  expect(await retriesOf(new RetryBudget({ ...allowing(2), ...shared, name: 'quota' }))).toBe(2);
  expect(await retriesOf(new RetryBudget({ ...allowing(4), scope }))).toBe(1);
  expect(await retriesOf(new RetryBudget({ ...allowing(1), windowMs: 2e6, scope }))).toBe(2);
  expect(await bulkhead.execute(() => 'ran')).toBe('ran');
  expect(await new polly.CircuitBreakerPolicy(shared).getState()).toBe('open');
  expect(await limiter.takeAsync()).toMatchObject({ allowed: false });
}

describe.for([ProcessScope, HostScope])('in a $name', (Scope) => {
  test('a budget stays apart from other kinds and other windows, and is listed', async () => {
    const scope = newScope(Scope);
    await staysApart(scope);
    const budgets = scope.list().filter(({ kind }) => kind === 'retryBudget');
    expect(budgets.map(({ name }) => name)).toEqual(['api', 'quota']);
  });

  test('once its scope is closed it warns, and limits retries alone', async () => {
    const [scope, warnings] = [newScope(Scope), captureWarnings()];
    const budget = new RetryBudget({ ...allowing(3), scope });
    await scope.close();
    expect([await retriesOf(budget), await retriesOf(budget)]).toEqual([3, 0]);
    expect(warnings).toEqual([expect.stringMatching(/"api" counts in this thread alone.*closed/)]);
  });
});

test('a scope needs a name', () => {
  expect(() => new RetryBudget({ scope: newScope(ProcessScope) })).toThrow(/With a scope, name/);
  expect(() => new RetryBudget({ name: 'api', scope: 'host' })).toThrow(/scope/);
});

test('a host file holds the stored format, and forgets by the scope’s clock', async () => {
  let now = 5000;
  const { name, directory } = newScope(HostScope);
  const scope = new HostScope({ name, directory, [TEST_CLOCK]: () => now });
  const budget = new RetryBudget({ name: 'api', scope, ratio: 2, minPerSecond: 0, windowMs: 1000 });
  expect(await retriesOf(budget)).toBe(2);
  const [file] = stateFiles(directory).map((entry) => readFileSync(join(directory, entry)));
  const words = Float64Array.of(5000, ...Array(20).fill(0), 1, 2);
  expect(file.includes(Buffer.concat([Buffer.from(words.buffer), Buffer.from('\x03api', 'utf16le')]))).toBe(true);
  expect([1, 2].map((n) => file.toString('utf8', 96 + 1024 * n).split('\0')[0])).toEqual(['budgets', 'retryBudget']);
  now += 1100;
  expect(await retriesOf(budget)).toBe(2);
});

test('a standard pipeline shares a budget that it is given, and not by its scope alone', async () => {
  const scope = newScope(ProcessScope);
  const retry = { delayFn: async () => {} };
  const retriesWith = async (options) => {
    const operation = vi.fn(() => Promise.reject(Object.assign(new Error('reset'), { code: 'ECONNRESET' })));
    const policy = polly.standardPipeline({ name: 'api', scope, breaker: false, retry: { ...retry, ...options } });
    await policy.execute(operation).catch(() => {});
    return operation.mock.calls.length - 1;
  };
  expect(await retriesWith({})).toBe(3);
  expect(scope.list()).toEqual([]);
  const given = () => retriesWith({ budget: new RetryBudget({ ...allowing(4), scope }) });
  expect([await given(), await given()]).toEqual([3, 1]);
});

describe.skipIf(!redis.hasRedis)('on Redis', () => {
  const server = redis.sharedServer();
  const scriptCalls = async () => {
    const stats = await server.admin.info('commandstats');
    return [...stats.matchAll(/cmdstat_eval\w*:calls=(\d+)/g)].reduce((sum, [, calls]) => sum + Number(calls), 0);
  };

  test('a budget stays apart from other kinds and other windows', () => staysApart(openScope(strictOptions(server))));

  test('10,000 successes wait for nothing, and cost one command afterwards', async () => {
    const scope = openScope({ ...strictOptions(server), heartbeatMs: 60_000 });
    const budget = new RetryBudget({ ...allowing(1), scope });
    // This waits until the budget's description is stored.
    await scope.status();
    vi.useFakeTimers({ toFake: ['setTimeout'] });
    try {
      // The first retry connects and loads the script, and its call's report is sent.
      await retriesOf(budget);
      vi.advanceTimersByTime(1000);
      const before = await scriptCalls();
      expect(await settlesAtOnce(retrying(budget).execute(() => {}))).toBe(true);
      await succeed(budget, 10_000);
      expect(await scriptCalls()).toBe(before);
      vi.advanceTimersByTime(1000);
      vi.useRealTimers();
      await expect.poll(scriptCalls, { timeout: 30_000 }).toBe(before + 1);
    } finally {
      vi.useRealTimers();
    }
  });

  test('a hedge waits for no round trip, and is counted for all', async () => {
    const options = strictOptions(server);
    const scope = openScope(options);
    const budget = new RetryBudget({ ...allowing(3), scope });
    const hedging = new polly.HedgingPolicy({ delayMs: 1, maxHedges: 2, budget });
    const finishers = [];
    await hedging.execute(() => new Promise((finish) => finishers.push(finish) === 3 && finish()));
    expect(budget.available).toBe(1);
    await scope.close();
    expect(await retriesOf(new RetryBudget({ ...allowing(3), scope: openScope(options) }))).toBe(1);
  });

  test.for([
    { whenUnavailable: 'local', localShare: 0.5, retries: 5 + 3, available: 0 },
    { whenUnavailable: 'reject', retries: 0, available: 0 },
    { whenUnavailable: 'allow', retries: 50, available: Number.POSITIVE_INFINITY },
  ])('an outage under $whenUnavailable allows $retries retries', async ({ retries, available, ...outage }) => {
    const proxy = await redis.ownProxy(server);
    const scope = openScope({ ...strictOptions(proxy), timeoutMs: 1000, ...outage });
    await proxy.stop();
    const budget = new RetryBudget({ ...allowing(10), ratio: 0.5, scope });
    await succeed(budget, 5);
    expect(await retriesOf(budget)).toBe(retries);
    await until(() => !scope.available);
    expect(budget.available).toBe(available);
  });
});
