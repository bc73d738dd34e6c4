import { loadOurs, loadPeer } from '../harness/libraries.mjs';
import { check, ONCE, scaled, sequential, synchronous } from '../harness/measure.mjs';
import { keyFor, makeKeys } from '../support/limiters.mjs';
import { returnsAtOnce } from '../support/policies.mjs';

const ENTRIES = 1000;
const DISTINCT_KEYS = 100 * ENTRIES;

const ourCache = () => new (loadOurs().MemoryCacheProvider)({ maxEntries: ENTRIES });
const lruCache = async (options) => new (await loadPeer('lru-cache')).LRUCache({ max: ENTRIES, ...options });
const bothCaches = (setUp) => ({ ours: () => setUp(ourCache()), 'lru-cache': async () => setUp(await lruCache()) });

/** The Lehmer generator: seeded, so that every cache sees the same requests. */
function seededRandom() {
  let state = 1;
  return () => {
    state = (state * 48_271) % 2_147_483_647;
    return state / 2_147_483_647;
  };
}

/** The rank r, with a probability close to proportional to 1/r, as in Zipf's law. */
const popularRank = (random) => Math.floor(DISTINCT_KEYS ** random()) - 1;
const popularKey = (random) => keyFor(popularRank(random), 'item');
const loopingKey = (_, index) => keyFor(index % (1.5 * ENTRIES), 'item');
const recentKey = (random, index) => keyFor((index >> 2) - Math.floor(random() * ENTRIES), 'recent');

function hitRateRow(name, workload, nextKey, target = 1) {
  const replay = (cache) => () => {
    const random = seededRandom();
    const count = scaled(500_000);
    let hits = 0;
    for (let index = 0; index < count; index++) {
      const key = nextKey(random, index);
      if (cache.get(key) === undefined) cache.set(key, index);
      else hits++;
    }
    return { total: 100 * hits, count };
  };
  const targets = { 'lru-cache': target };
  return { name, work: `Hit rate: ${workload}`, contenders: bothCaches(replay), targets, unit: '%', schedule: ONCE };
}

function overHotKeys(call) {
  const keys = makeKeys(100, 'item');
  return sequential((index) => call(keys[index % keys.length]));
}

export default [
  {
    name: 'cache-get',
    work: 'Cache `get`, a hit',
    contenders: bothCaches((cache) => {
      const keys = makeKeys(ENTRIES / 2, 'item');
      for (const key of keys) cache.set(key, 1);
      return synchronous((index) => check(cache.get(keys[index % keys.length]) === 1));
    }),
    targets: { 'lru-cache': 1 },
  },
  {
    name: 'cache-set',
    work: 'Cache `set`, when full',
    contenders: bothCaches((cache) => {
      const keys = makeKeys(DISTINCT_KEYS, 'item');
      return synchronous((index) => cache.set(keys[index % keys.length], 1));
    }),
    targets: { 'lru-cache': 0.8 },
  },
  {
    name: 'cache-mixed',
    work: 'Cache `get`, and `set` on a miss; skewed keys, each a new string',
    contenders: bothCaches((cache) => {
      const random = seededRandom();
      const ranks = Array.from({ length: 10 * DISTINCT_KEYS }, () => popularRank(random));
      return synchronous((index) => {
        const key = `catalogue:item:${ranks[index % ranks.length]}`;
        if (cache.get(key) === undefined) cache.set(key, 1);
      });
    }),
  },
  {
    name: 'cache-policy',
    work: '`CachePolicy`, a hit',
    contenders: {
      ours() {
        const policy = new (loadOurs().CachePolicy)({ provider: ourCache() });
        return overHotKeys((operationKey) => policy.execute(returnsAtOnce, { operationKey }));
      },
      async "lru-cache's `fetch`"() {
        const cache = await lruCache({ fetchMethod: returnsAtOnce });
        return overHotKeys((key) => cache.fetch(key));
      },
    },
  },
  hitRateRow('hits-skewed', 'skewed', popularKey),
  hitRateRow('hits-scans', 'skewed, with scans of keys never seen again', (random, index) =>
    index % (5 * ENTRIES) < 3 * ENTRIES ? popularKey(random) : keyFor(index, 'scan'),
  ),
  hitRateRow('hits-loop', 'a loop over 1.5 times the capacity', loopingKey),
  // This workload suits LRU best. The target is to come within three points of lru-cache's 72%.
  hitRateRow('hits-recent', 'recent keys, in a moving window', recentKey, 0.96),
  hitRateRow('hits-phases', 'skewed, recent and looping keys by turns, 50,000 requests each', (random, index) =>
    [popularKey, recentKey, loopingKey][Math.floor(index / (50 * ENTRIES)) % 3](random, index),
  ),
];
