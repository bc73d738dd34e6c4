import { MemoryCacheProvider } from 'polly-native';
import { describe, expect, test, vi } from 'vitest';
import { tick, useFakeClock } from '../../support/calls.mjs';

useFakeClock();

const keys = (prefix, length) => Array.from({ length }, (_, index) => `${prefix}${index}`);

function seededRandom(seed) {
  let state = seed * 1_000_003;
  return () => {
    state = (state * 48_271) % 2_147_483_647;
    return state / 2_147_483_647;
  };
}

describe('maxEntries', () => {
  test.for([1, 2, 3, 10, 100])('of %i is filled and never passed, and each key keeps its own value', (maxEntries) => {
    const provider = new MemoryCacheProvider({ maxEntries });
    const all = keys('k', 5 * maxEntries);
    for (const key of all) {
      provider.set(key, key);
      expect(provider.get(key)).toBe(key);
    }
    const kept = all.filter((key) => provider.get(key) !== undefined);
    expect(kept.map((key) => provider.get(key))).toEqual(kept);
    expect(kept).toHaveLength(maxEntries);
  });

  test('a scan does not flush the entries in regular use', () => {
    const provider = new MemoryCacheProvider({ maxEntries: 100 });
    const hot = keys('hot', 50);
    for (const key of [...hot, ...hot, ...hot, ...keys('scan', 1000)]) provider.get(key) ?? provider.set(key, key);
    expect(hot.map((key) => provider.get(key))).toEqual(hot);
  });

  test('an evicted value is let go', async () => {
    const provider = new MemoryCacheProvider({ maxEntries: 1 });
    const value = new WeakRef({});
    provider.set('a', value.deref());
    provider.set('b', 1);
    await tick();
    gc();
    expect([value.deref(), provider.get('b')]).toEqual([undefined, 1]);
  });
});

test.for([1, 3, 8, 100, undefined])('with maxEntries %s, answers as a Map does, less what it evicts', (maxEntries) => {
  const long = 'k'.repeat(20_000);
  const pool = [
    ...keys('k', 20),
    '',
    '1',
    1,
    1n,
    Number.NaN,
    null,
    undefined,
    {},
    Object.create(null),
    `${long}a`,
    `${long}b`,
  ];
  const mayEvict = maxEntries < pool.length;
  const provider = new MemoryCacheProvider({ maxEntries });
  const model = new Map();
  const random = seededRandom(maxEntries ?? 2);
  const below = (limit) => Math.floor(random() * limit);
  for (let value = 0; value < 5000; value++) {
    const [key, action] = [pool[below(pool.length)], below(10)];
    if (action < 4) {
      const ttlMs = below(2) * below(20);
      provider.set(key, value, ttlMs);
      model.set(key, { value, expiresAt: Date.now() + (ttlMs || Number.POSITIVE_INFINITY) });
    } else if (action === 4) {
      provider.delete(key);
      model.delete(key);
    } else if (action === 5) {
      vi.advanceTimersByTime(below(5));
    } else {
      const [found, entry] = [provider.get(key), model.get(key)];
      if (found === undefined && mayEvict) model.delete(key);
      else expect(found).toBe(Date.now() <= entry?.expiresAt ? entry.value : undefined);
    }
  }
  const kept = pool.filter((key) => provider.get(key) !== undefined);
  expect(kept.length).toBeLessThanOrEqual(maxEntries ?? pool.length);
});

test('keys beyond the first 2 ** 18, which are kept in a second map, are found and deleted', () => {
  const provider = new MemoryCacheProvider();
  const all = keys('k', 2 ** 18 + 2);
  for (const key of all) provider.set(key, key);
  provider.delete(all.at(-1));
  expect(all.filter((key) => provider.get(key) !== key)).toEqual([all.at(-1)]);
});

test('a symbol is refused as a key', () => {
  const provider = new MemoryCacheProvider({ maxEntries: 2 });
  for (const method of ['get', 'set', 'delete']) expect(() => provider[method](Symbol(), 1)).toThrow(/A cache key/);
});

test('when more entries expire together than one call removes, the rest are misses too, and can be set again', async () => {
  const provider = new MemoryCacheProvider();
  for (const key of keys('k', 50_000)) provider.set(key, 'old', 10);
  await tick(11);
  expect(provider.get('k49999')).toBeUndefined();
  provider.set('k49998', 'new', 10);
  expect(keys('k', 50_000).filter((key) => provider.get(key) !== undefined)).toEqual(['k49998']);
});

describe.for([
  [50, 7],
  [300, 11],
])('the hit rate with %i entries', ([maxEntries, seed]) => {
  const random = seededRandom(seed);
  const workloads = {
    skewed: () => `item${Math.floor((100 * maxEntries) ** random())}`,
    recent: (index) => `recent${(index >> 2) - Math.floor(random() * maxEntries)}`,
    loop: (index) => `loop${index % (1.2 * maxEntries)}`,
    twice: (index) => `twice${(index >> 1) - (index % 2) * Math.floor(maxEntries / 3)}`,
  };

  /** Each cache reads a key, stores it on a miss, and says whether it was a hit. */
  function newCaches() {
    const [provider, lru] = [new MemoryCacheProvider({ maxEntries }), new Set()];
    return [
      (key) => provider.get(key) ?? provider.set(key, true),
      (key) => {
        const isHit = lru.delete(key);
        if (lru.add(key).size > maxEntries) lru.delete(lru.values().next().value);
        return isHit;
      },
    ];
  }

  function leadInPoints(caches, workload) {
    const requests = Array.from({ length: 100 * maxEntries }, (_, index) => workloads[workload](index));
    const [ours, lru] = caches.map((request) => requests.filter(request).length);
    return (100 * (ours - lru)) / requests.length;
  }

  test("beats LRU's or comes near it, each time that the workload changes", () => {
    const caches = newCaches();
    const leastLeads = [
      ['skewed', 6],
      ['recent', -3],
      ['loop', 60],
      ['twice', -3],
      ['skewed', 6],
      ['recent', -3],
    ];
    for (const [workload, least] of leastLeads) {
      // The window adapts during the first run.
      leadInPoints(caches, workload);
      expect(leadInPoints(caches, workload), workload).toBeGreaterThan(least);
    }
  });
});
