import { LRUCache } from 'lru-cache';
import { CachePolicy, MemoryCacheProvider } from 'polly-native';
import { check, compare, mapValues, scaled, sequential, timed } from '../harness.mjs';
import { returnsAtOnce } from '../support/policies.mjs';

const ENTRIES = 1000;
const keys = Array.from({ length: 100 * ENTRIES }, (_, index) => ['item', index].join(':'));

const caches = {
  ours: () => new MemoryCacheProvider({ maxEntries: ENTRIES }),
  'lru-cache': () => new LRUCache({ max: ENTRIES }),
};

/** The Lehmer generator: seeded, so that every cache sees the same requests. */
function seededRandom() {
  let state = 1;
  return () => {
    state = (state * 48_271) % 2_147_483_647;
    return state / 2_147_483_647;
  };
}

/** The key of rank r, with a probability close to proportional to 1/r, as in Zipf's law. */
const popularKey = (random) => keys[Math.floor(keys.length ** random()) - 1];

const workloads = {
  skewed: popularKey,
  'skewed, with scans of keys never seen again': (random, index) =>
    index % (5 * ENTRIES) < 3 * ENTRIES ? popularKey(random) : `scan:${index}`,
  'a loop over 1.5 times the capacity': (_, index) => keys[index % (1.5 * ENTRIES)],
  // The case that suits LRU best.
  'recent keys, in a moving window': (random, index) => `recent:${(index >> 2) - Math.floor(random() * ENTRIES)}`,
};

function hitRate(cache, nextKey) {
  const random = seededRandom();
  const requests = scaled(500_000);
  let hits = 0;
  for (let index = 0; index < requests; index++) {
    const key = nextKey(random, index);
    if (cache.get(key) === undefined) cache.set(key, index);
    else hits++;
  }
  return (100 * hits) / requests;
}

function reading(cache) {
  const stored = ENTRIES / 2;
  for (const key of keys.slice(0, stored)) cache.set(key, 1);
  return timed((count) => {
    for (let call = 0; call < count; call++) check(cache.get(keys[call % stored]) === 1);
  });
}

function evicting(cache) {
  return timed((count) => {
    for (let call = 0; call < count; call++) cache.set(keys[call % keys.length], 1);
  });
}

export default async function run() {
  for (const [workload, nextKey] of Object.entries(workloads)) {
    const contenders = mapValues(caches, (create) => () => hitRate(create(), nextKey));
    await compare(`Hit rate: ${workload}`, contenders, { unit: '%', higherIsBetter: true, rounds: 3 });
  }
  await compare(
    '`get`, a hit',
    mapValues(caches, (create) => reading(create())),
  );
  await compare(
    '`set`, when full',
    mapValues(caches, (create) => evicting(create())),
  );

  const policy = new CachePolicy({ provider: caches.ours() });
  const loader = new LRUCache({ max: ENTRIES, fetchMethod: returnsAtOnce });
  await compare('`CachePolicy`, a hit', {
    ours: sequential((index) => policy.execute(returnsAtOnce, { operationKey: keys[index % 100] })),
    "lru-cache's `fetch`": sequential((index) => loader.fetch(keys[index % 100])),
  });
}
