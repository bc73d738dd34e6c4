import { CachePolicy, MemoryCacheProvider, pipeline, TimeoutError, TimeoutPolicy } from 'polly-native';
import { describe, expect, test, vi } from 'vitest';
import {
  after,
  boom,
  caller,
  DAY,
  fail,
  failAfter,
  finish,
  manual,
  names,
  never,
  reason,
  record,
  throwing,
  tick,
  track,
  untilAborted,
  useFakeClock,
} from '../../support/calls.mjs';

useFakeClock();

const cache = (options) => new CachePolicy({ keyGenerator: ({ operationKey }) => operationKey ?? 'key', ...options });

/** Stores JSON and answers by promise, as a provider over the network does. */
function remoteProvider() {
  const memory = new MemoryCacheProvider();
  return {
    get: async (key) => memory.get(key) && JSON.parse(memory.get(key)),
    set: async (key, value, ttlMs) => memory.set(key, JSON.stringify(value), ttlMs),
    delete: async (key) => memory.delete(key),
  };
}

describe('coalesce', () => {
  test('ten keys load once each into two places, though the first waiter on each aborts', async () => {
    const policy = cache({ coalesce: true, provider: new MemoryCacheProvider({ maxEntries: 2 }) });
    const load = vi.fn(({ operationKey }) => after(10, operationKey));
    const { signal, abort } = caller();
    const keys = [...'abcdefghij'];
    const [firsts, ...others] = [signal, undefined, caller().signal].map((each) =>
      keys.map((operationKey) => track(policy.execute(load, { operationKey, signal: each }))),
    );
    await tick(5);
    abort();
    await tick(5);
    expect(load.mock.calls.map(([context]) => context.signal.aborted)).toEqual(keys.map(() => false));
    expect(firsts).toEqual(keys.map(() => ({ error: reason, at: 5 })));
    for (const calls of others) expect(calls).toEqual(keys.map((value) => ({ value, at: 10 })));
  });

  test('an error reaches every waiter, each with its own events, and the next call loads again', async () => {
    const policy = cache({ coalesce: true });
    const events = record(policy);
    const calls = [1, 2].map(() => track(policy.execute(() => failAfter(10))));
    await tick(10);
    expect(calls).toEqual([1, 2].map(() => ({ error: boom, at: 10 })));
    expect(names(events)).toEqual(['onCacheMiss', 'onCacheMiss', 'onFailure', 'onFailure']);
    expect(await policy.execute(() => 1)).toBe(1);
  });

  test('the load is aborted when its last waiter is, and the next call loads again', async () => {
    const policy = cache({ coalesce: true });
    const operation = manual();
    const callers = [caller(), caller()];
    for (const { signal } of callers) track(policy.execute(operation, signal));
    expect(callers.map(({ abort }) => abort() ?? operation.runs[0].context.signal.reason)).toEqual([undefined, reason]);
    expect(await policy.execute(() => 'new')).toBe('new');
  });

  test("the load has no deadline, since its first caller's is not the others'", async () => {
    const policy = cache({ coalesce: true });
    const load = (context) => after(50, 'deadline' in context);
    const calls = [{ timeoutMs: 10 }, undefined].map((options) => track(policy.execute(load, options)));
    await tick(50);
    expect(calls).toEqual([
      { error: expect.any(TimeoutError), at: 10 },
      { value: false, at: 50 },
    ]);
  });

  test('a hung load does not hold its key under steady traffic with a timeout', async () => {
    const policy = pipeline(new TimeoutPolicy({ timeoutMs: 100 }), cache({ coalesce: true }));
    track(policy.execute(never));
    await tick(60);
    track(policy.execute(fail));
    await tick(60);
    expect(await policy.execute(() => 'new')).toBe('new');
  });
});

describe.for([
  ['memory', () => undefined],
  ['a remote provider', remoteProvider],
])('in %s', ([, makeProvider]) => {
  /** A cache whose value `'old'` was fresh until 1 ms ago. */
  async function stale(options) {
    const policy = cache({ ttlMs: 100, provider: makeProvider(), ...options });
    await policy.execute(() => 'old');
    await tick(100);
    expect(await policy.execute(throwing(new Error('it is still fresh')))).toBe('old');
    await tick(1);
    return policy;
  }

  describe('staleWhileRevalidateMs', () => {
    const options = { staleWhileRevalidateMs: 1000 };

    test("serves the old value at once, while one refresh runs that the caller's abort does not reach", async () => {
      const policy = await stale(options);
      const events = record(policy);
      const operation = manual();
      const { signal, abort } = caller();
      expect(await Promise.all([policy.execute(operation, signal), policy.execute(operation)])).toEqual(['old', 'old']);
      abort();
      expect(operation.runs.map(({ context }) => context.signal.aborted)).toEqual([false]);
      operation.runs[0].resolve('new');
      await tick();
      expect(await policy.execute(fail)).toBe('new');
      expect(events.filter(([name]) => name !== 'onSuccess')).toStrictEqual(
        [{ stale: true }, { stale: true }, {}].map((args) => ['onCacheHit', { key: 'key', ...args }]),
      );
      expect(vi.getTimerCount()).toBe(0);
    });

    test.for([fail, throwing(boom)])(
      'a refresh that fails is reported and tried again, and stale data ends at its limit (%#)',
      async (fn) => {
        const policy = await stale(options);
        const errors = [];
        policy.onCacheError(({ error }) => errors.push(error));
        expect(await policy.execute(fn)).toBe('old');
        await tick(999);
        expect(await policy.execute(fn)).toBe('old');
        await tick(1);
        await expect(policy.execute(fn)).rejects.toBe(boom);
        expect(errors).toEqual([boom, boom]);
      },
    );

    test('a refresh that hangs is aborted after 30 s, frees the key, and writes nothing later', async () => {
      const policy = await stale({ staleWhileRevalidateMs: DAY });
      const operation = manual();
      await policy.execute(operation);
      await tick(30_000);
      expect(operation.runs[0].context.signal.reason).toBeInstanceOf(TimeoutError);
      expect(await policy.execute(() => 'new')).toBe('old');
      await tick();
      operation.runs[0].resolve('late');
      await tick();
      expect(await policy.execute(fail)).toBe('new');
    });

    test('a refresh that ends after an invalidation writes nothing', async () => {
      const policy = await stale(options);
      await policy.execute(() => after(10, 'outdated'));
      await policy.invalidate('key');
      await tick(10);
      expect(await policy.execute(() => 'new')).toBe('new');
    });

    test('a refresh does not replace what a later miss has stored', async () => {
      const policy = await stale(options);
      await tick(990);
      await policy.execute(() => after(50, 'outdated'));
      await tick(20);
      expect(await policy.execute(() => 'new')).toBe('new');
      await tick(30);
      expect(await policy.execute(fail)).toBe('new');
    });

    test('a refresh that is slower than the stale span is still stored', async () => {
      const policy = await stale({ staleWhileRevalidateMs: 10 });
      await policy.execute(() => after(50, 'new'));
      await tick(50);
      expect(await policy.execute(fail)).toBe('new');
    });
  });

  describe('staleIfErrorMs', () => {
    const options = { staleIfErrorMs: 1000 };

    test('covers a failure up to its limit, measured when the load fails', async () => {
      const policy = await stale(options);
      const events = record(policy);
      expect((await finish(policy.execute(() => failAfter(990)))).value).toBe('old');
      expect(names(events)).toEqual(['onCacheMiss', 'onCacheError', 'onCacheHit', 'onSuccess']);
      expect((await finish(policy.execute(() => failAfter(10)))).error).toBe(boom);
    });

    test('prefers a load that succeeds', async () => {
      expect(await (await stale(options)).execute(() => 'new')).toBe('new');
    });

    test("covers neither the caller's abort nor a key that was invalidated meanwhile", async () => {
      const policy = await stale(options);
      const { signal, abort } = caller();
      const calls = [policy.execute(untilAborted, signal), policy.execute(() => failAfter(10))].map(track);
      await tick();
      abort();
      await tick();
      await policy.invalidate('key');
      await tick(10);
      expect(calls).toMatchObject([{ error: reason }, { error: boom }]);
    });

    test('takes over where staleWhileRevalidateMs ends', async () => {
      const policy = await stale({ ...options, staleWhileRevalidateMs: 10, coalesce: true });
      await tick(10);
      expect(await finish(policy.execute(() => failAfter(5)))).toEqual({ value: 'old', at: 116 });
    });
  });

  test.for([false, true])(
    'a load that began before an invalidation is neither stored nor joined, with coalesce %s',
    async (coalesce) => {
      const policy = cache({ coalesce, provider: makeProvider() });
      const [first, other] = ['key', 'other'].map((operationKey) =>
        track(policy.execute(() => after(20, 'old'), { operationKey })),
      );
      await tick();
      await policy.invalidate('key');
      const second = track(policy.execute(() => after(10, 'new')));
      await tick(20);
      expect([first.value, other.value, second.value]).toEqual(['old', 'old', 'new']);
      expect([await policy.execute(fail), await policy.execute(fail, { operationKey: 'other' })]).toEqual([
        'new',
        'old',
      ]);
    },
  );
});

test('a slow set that lands after an invalidation is undone', async () => {
  const remote = remoteProvider();
  const policy = cache({ provider: { ...remote, set: (...args) => after(10).then(() => remote.set(...args)) } });
  track(policy.execute(() => 'old'));
  await tick(5);
  await policy.invalidate('key');
  await tick(5);
  expect(await remote.get('key')).toBeUndefined();
});

test('a load is not stored after its invalidation, however many others follow', async () => {
  const policy = cache();
  const call = policy.execute(() => after(10, 'old'));
  for (const key of ['key', ...Array(10_000).keys()]) policy.invalidate(`${key}`);
  await finish(call);
  expect(await policy.execute(() => 'new')).toBe('new');
});

test('a number is invalidated as the operationKey that it was given as', async () => {
  const policy = new CachePolicy();
  await policy.execute(() => 'old', { operationKey: 7 });
  await policy.invalidate(7);
  expect(await policy.execute(() => 'new', { operationKey: 7 })).toBe('new');
});

test('shouldCache chooses what is stored, and its exception fails the call', async () => {
  const policy = cache({ shouldCache: (status) => status === 200 });
  const results = [];
  for (const status of [500, 200, 404]) results.push(await policy.execute(() => status));
  expect(results).toEqual([500, 200, 200]);
  await expect(cache({ shouldCache: throwing(boom) }).execute(() => 1)).rejects.toBe(boom);
});

test('the stored form of a value that may be served stale stays readable', async () => {
  const set = vi.fn();
  await cache({ provider: { get() {}, set }, ttlMs: 100, staleIfErrorMs: 50 }).execute(() => 'value');
  const stored = { 'polly-native:freshUntil': Date.now() + 100, value: 'value' };
  expect(set.mock.calls).toEqual([['key', stored, 150]]);
  expect(await cache({ provider: { get: () => stored, set } }).execute(fail)).toBe('value');
  expect(await cache({ provider: { get: () => 'plain', set }, ttlMs: 1, staleIfErrorMs: 1 }).execute(fail)).toBe(
    'plain',
  );
});

test.for([fail, throwing(boom)])(
  'ignoreProviderErrors makes a failing provider a miss, and reports it (%#)',
  async (broken) => {
    const policy = cache({ provider: { get: broken, set: broken, delete: broken }, ignoreProviderErrors: true });
    const events = record(policy);
    expect(await policy.execute(() => 1)).toBe(1);
    expect(names(events)).toEqual(['onCacheError', 'onCacheMiss', 'onCacheError', 'onSuccess']);
    expect(events[0][1]).toEqual({ key: 'key', error: boom });
    await expect(policy.invalidate('key')).rejects.toBe(boom);
  },
);
