import { existsSync, readdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { CircuitBreakerPolicy, FixedWindowLimiter, GcraLimiter, HostScope, ProcessScope } from 'polly-native';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { newDirectory, newScope } from '../scopes/peers.mjs';
import { TEST_CLOCK } from '../support/redis-scopes.mjs';
import { HOUR_MS } from './support.mjs';

afterEach(() => vi.useRealTimers());

const limiterIn = (scope, options) => new GcraLimiter({ limit: 1, periodMs: HOUR_MS, name: 'api', scope, ...options });

test('asking about a scope that does not exist creates not even its directory', async () => {
  const directory = newDirectory();
  const scope = new HostScope({ name: 'mistyped', directory: join(directory, 'in') });
  expect(await scope.status()).toEqual([]);
  await expect(scope.control('api')).rejects.toThrow(/nothing named/);
  await scope.close();
  expect(existsSync(directory)).toBe(false);
});

test('reading a scope adds no file to it', async () => {
  const scope = newScope(HostScope);
  limiterIn(scope).acquire({ key: 'ada' });
  const files = readdirSync(scope.directory);
  const operator = new HostScope({ name: scope.name, directory: scope.directory });
  await operator.status();
  await (await operator.control('api')).status('bob');
  await operator.control('other').catch(() => {});
  expect(readdirSync(scope.directory)).toEqual(files);
});

test.runIf(process.platform === 'linux')('status leaves no file open', async () => {
  const scope = newScope(HostScope);
  for (let index = 0; index < 100; index++) limiterIn(scope, { name: `api-${index}`, maxKeys: 1 });
  await scope.close();
  const operator = new HostScope({ name: scope.name, directory: scope.directory });
  const before = readdirSync('/proc/self/fd').length;
  expect((await operator.status()).filter(({ state }) => state === 'active')).toHaveLength(100);
  expect(readdirSync('/proc/self/fd').length).toBeLessThan(before + 10);
});

test('more names and keys than a first table holds are all counted', async () => {
  const scope = newScope(HostScope);
  for (let index = 0; index < 700; index++) new CircuitBreakerPolicy({ name: `db-${index}`, scope });
  const limiter = limiterIn(scope);
  for (let key = 0; key < 10_500; key++) limiter.acquire({ key });
  const entries = await new HostScope({ name: scope.name, directory: scope.directory }).status();
  expect(entries.filter(({ settings }) => settings !== undefined)).toHaveLength(701);
  expect(entries[0].keys).toBe(10_500);
});

/** Makes each reading of the clock a second later, so that `status()` gives way at every step. */
function slowDownSteps() {
  let now = performance.now();
  const clock = vi.spyOn(performance, 'now').mockImplementation(() => (now += 1000));
  onTestFinished(() => clock.mockRestore());
}

async function turnsDuring(promise) {
  let turns = 0;
  let immediate = setImmediate(function count() {
    turns++;
    immediate = setImmediate(count);
  });
  await promise;
  clearImmediate(immediate);
  return turns;
}

test.for([ProcessScope, HostScope])(
  'status lets the event loop run between keys and between names %#',
  async (Scope) => {
    const scope = newScope(Scope);
    const limiter = limiterIn(scope, { burst: 5 });
    for (let key = 0; key < 21_000; key++) limiter.acquire({ key, cost: key === 20_000 ? 3 : 1 });
    slowDownSteps();
    const status = scope.status();
    expect(await turnsDuring(status)).toBeGreaterThanOrEqual(6);
    expect(await status).toMatchObject([{ keys: 21_000, limits: [{ used: 3 }] }]);

    for (let index = 0; index < 70; index++) limiterIn(scope, { name: `api-${index}`, maxKeys: 1 });
    expect(await turnsDuring(scope.status())).toBeGreaterThanOrEqual(70);
  },
);

test.for([ProcessScope, HostScope])('status lists each of many overrides once %#', async (Scope) => {
  const scope = newScope(Scope);
  limiterIn(scope);
  const control = await scope.control('api');
  const keys = Array.from({ length: 300 }, (_, index) => `${1000 + index}`);
  for (const key of [undefined, ...keys]) await control.override({ limit: 2 }, { key });
  const { override, keyOverrides } = await control.status();
  expect([override.settings, keyOverrides.map(({ key }) => key)]).toEqual([{ limit: 2 }, keys]);
});

test.for([1, 3])('status rejects, and brings nothing back, if the scope is removed after %i turns', async (turns) => {
  const [directory, name] = [newDirectory(), 'shop'];
  const scope = new HostScope({ name, directory });
  const limiter = limiterIn(scope);
  for (let key = 0; key < 13_000; key++) limiter.acquire({ key });
  slowDownSteps();
  const rejects = expect(scope.status()).rejects.toThrow(/closed/);
  for (let turn = 0; turn < turns; turn++) await new Promise(setImmediate);
  await scope.remove();
  await rejects;
  expect(readdirSync(directory)).toEqual([]);
});

test('the descriptions of dead breakers make room for new ones', async () => {
  let now = 1;
  const directory = newDirectory();
  const scope = new HostScope({ name: 'shop', directory, [TEST_CLOCK]: () => now });
  onTestFinished(() => scope.remove());
  const bytes = () => readdirSync(directory).reduce((sum, file) => sum + statSync(join(directory, file)).size, 0);
  const sizes = new Set();
  for (let round = 0; round < 5; round++, now += 2 * HOUR_MS) {
    for (let index = 0; index < 300; index++) new CircuitBreakerPolicy({ name: `${round}-${index}`, scope });
    sizes.add(bytes());
  }
  expect(sizes.size).toBe(1);
  expect((await scope.status()).find(({ name }) => name === '4-0').settings).toBeDefined();
});

test('a damaged table of notes stops no constructor and no decision', () => {
  const scope = newScope(HostScope);
  limiterIn(scope, { maxKeys: 100_000 });
  const paths = readdirSync(scope.directory).map((file) => join(scope.directory, file));
  const [notes] = paths.sort((a, b) => statSync(a).size - statSync(b).size);
  void scope.close();
  writeFileSync(notes, 'damaged');
  const limiter = limiterIn(new HostScope({ name: scope.name, directory: scope.directory }), { trackKeys: true });
  expect([limiter.acquire({ key: 'ada' }), limiter.acquire({ key: 'ada' })]).toEqual([true, false]);
});

test('refusals are forgotten after ten minutes, and no fake timer is left behind', async () => {
  vi.useFakeTimers();
  const scope = newScope(ProcessScope);
  const limiter = new FixedWindowLimiter({ limit: 0, windowMs: 1, name: 'api', scope, trackKeys: true });
  const refusedAfter = async (minutes, key) => {
    vi.advanceTimersByTime(minutes * 60_000);
    limiter.acquire({ key });
    expect(vi.getTimerCount()).toBe(0);
    return Object.fromEntries((await scope.status())[0].refusedKeys.map(({ key, refusals }) => [key, refusals]));
  };
  expect(await refusedAfter(0, 'ada')).toEqual({ ada: 1 });
  expect(await refusedAfter(6, 'ada')).toEqual({ ada: 2 });
  expect(await refusedAfter(5, 'bob')).toEqual({ ada: 1, bob: 1 });
  expect(await refusedAfter(11, 'eve')).toEqual({ eve: 1 });
});

test('trackKeys without a scope is warned of', () => {
  const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  onTestFinished(() => warn.mockRestore());
  limiterIn(undefined, { trackKeys: true });
  expect(warn).toHaveBeenCalledWith(expect.stringMatching(/trackKeys.*scope/), { code: 'POLLY_UNKNOWN_OPTION' });
});
