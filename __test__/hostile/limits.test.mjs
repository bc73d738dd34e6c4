// Each limit that the docs state is reached, and then refused with its cause.
import { readdirSync, renameSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import {
  CircuitBreakerPolicy,
  CombinedLimiter,
  FixedWindowLimiter,
  HedgingPolicy,
  HostScope,
  KeyedPolicy,
  KeyLimitError,
  ProcessScope,
  ScopeError,
} from 'polly-native';
import { expect, test } from 'vitest';
import { newScope } from '../scopes/peers.mjs';
import { stateFiles } from '../support/state-files.mjs';

const ONE = { limit: 1, windowMs: 3_600_000 };

test.for([ProcessScope, HostScope].map((Scope) => [Scope.name, Scope]))(
  '%s: a name has at most 1,000 bytes',
  ([, Scope]) => {
    const scope = newScope(Scope);
    const uses = [
      (name) => new Scope({ name, directory: scope.directory }),
      (name) => new FixedWindowLimiter({ ...ONE, name, scope }),
      (name) => new CircuitBreakerPolicy({ name: name.replace('é', 'è'), scope }),
    ];
    for (const use of uses) {
      use('é'.repeat(500));
      for (const name of ['é'.repeat(501), 'x'.repeat(10_000_000)]) {
        expect(() => use(name)).toThrow(/name must be at most 1000 bytes long, but is .{1,200}$/s);
      }
    }
  },
);

test('a CombinedLimiter has 1 to 8 limits', () => {
  const create = (length, options) => {
    const entries = Array.from({ length }, (_, index) => [index, { algorithm: 'slidingWindow', ...ONE }]);
    return new CombinedLimiter({ limits: Object.fromEntries(entries), ...options });
  };
  const { limits } = create(8, { name: 'eight', scope: newScope(HostScope) }).take({ cost: { 7: 0 } });
  expect(Object.values(limits).map(({ remaining }) => remaining)).toEqual([0, 0, 0, 0, 0, 0, 0, 1]);
  for (const length of [0, 9, 100_000]) expect(() => create(length)).toThrow(`from 1 to 8, but is ${length}`);
});

test('a host file refuses too many keys, or limits with overlong names, before it is made', () => {
  const scope = newScope(HostScope);
  for (const maxKeys of [8_000_001, 2 ** 32 + 1, Infinity]) {
    expect(() => new FixedWindowLimiter({ ...ONE, maxKeys, name: 'many', scope })).toThrow(/maxKeys.*8000000/);
  }
  const limits = { ['x'.repeat(1024)]: { algorithm: 'fixedWindow', ...ONE } };
  expect(() => new CombinedLimiter({ limits, name: 'long', scope })).toThrow(/1024 bytes/);
  expect(readdirSync(scope.directory)).toEqual([]);
});

test('a key beyond maxKeys is refused in a HostScope that has grown', async () => {
  const options = { ...ONE, name: 'keys', scope: newScope(HostScope) };
  new FixedWindowLimiter(options);
  const limiter = new FixedWindowLimiter({ ...options, maxKeys: 11_000 });
  let granted = 0;
  for (let key = 0; key < 12_000; key++) if (limiter.acquire({ key: `${key}` })) granted++;
  expect(granted).toBe(11_000);
  await expect(limiter.adjust(1, 'new')).rejects.toThrow('all 11000 keys are in use');
  await expect(limiter.pause(1, 'new')).rejects.toThrow('all 11000 keys are in use');
});

test('a key has no limit on its length', () => {
  const limiter = new FixedWindowLimiter(ONE);
  const acquire = (end) => limiter.acquire({ key: 'x'.repeat(1_000_000) + end });
  expect([...'aba'].map(acquire)).toEqual([true, true, false]);
});

test('a window of calls holds at most 1,024', async () => {
  const create = (windowCalls) => new CircuitBreakerPolicy({ failureRate: { threshold: 1, windowCalls } });
  const breaker = create(1024);
  for (let call = 0; call < 1100; call++) await breaker.execute(() => {});
  expect(breaker.snapshot().window.calls).toBe(1024);
  for (const calls of [1025, 2 ** 32 + 1, Infinity]) expect(() => create(calls)).toThrow(/windowCalls.*at most 1024/);
});

test('at most 100,000 hedges start with no delay', () => {
  new HedgingPolicy({ maxHedges: 100_000 });
  expect(() => new HedgingPolicy({ maxHedges: 100_001 })).toThrow(/maxHedges must be at most 100000/);
});

test('a KeyedPolicy whose circuits are all open refuses a new key', async () => {
  const keyed = new KeyedPolicy({ create: () => new CircuitBreakerPolicy({ failureThreshold: 1 }) });
  const fail = (key) => keyed.execute(() => Promise.reject('down'), { operationKey: `${key}` }).catch((error) => error);
  for (let key = 0; key < 1000; key++) expect(await fail(key)).toBe('down');
  expect(await fail('new')).toBeInstanceOf(KeyLimitError);
});

test('a directory that cannot be one is refused', () => {
  const { directory } = newScope(HostScope);
  for (const bad of [7, {}])
    expect(() => new HostScope({ name: 'n', directory: bad })).toThrow(/directory must be a string/);
  for (const bad of ['a\0b', 'x'.repeat(100_000), join('missing', 'x'.repeat(256), 'state')]) {
    expect(() => new HostScope({ name: 'n', directory: join(directory, bad) })).toThrow(ScopeError);
  }
});

test.skipIf(process.platform === 'win32')('a link in a file’s place is refused', async () => {
  const scope = newScope(HostScope);
  const open = (into) => new FixedWindowLimiter({ ...ONE, name: 'linked', scope: into });
  open(scope);
  await scope.close();
  const path = join(scope.directory, stateFiles(scope.directory)[0]);
  renameSync(path, `${path}.moved`);
  symlinkSync(`${path}.moved`, path);
  expect(() => open(new HostScope({ name: scope.name, directory: scope.directory }))).toThrow(/\.polly: .*link/);
});
