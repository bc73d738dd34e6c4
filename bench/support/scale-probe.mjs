// Builds up one job, then finishes it, and prints the time and the peak resident memory for one item.
import * as polly from 'polly-native';
import { check } from '../harness.mjs';
import { ours } from './policies.mjs';

const DAY_MS = 86_400_000;
const size = Number(process.argv[3]);
const eachIndex = (make) => Array.from({ length: size }, (_, index) => make(index));

/** Starts `size` calls that all wait for one gate. */
function gated(policy) {
  let open;
  const gate = new Promise((resolve) => {
    open = resolve;
  });
  const operation = () => gate;
  const calls = eachIndex(() => policy.execute(operation));
  open(true);
  return calls;
}

/** Each returns an answer for every item, which must come to `true`. */
const jobs = {
  'limiter keys'() {
    const limiter = new polly.SlidingWindowLimiter({ limit: 1, windowMs: DAY_MS });
    return eachIndex((index) => limiter.acquire({ key: `user:${index}` }));
  },
  'limiter waiters'() {
    const settings = { capacity: size, initialTokens: 0, refillRate: 1, refillIntervalMs: DAY_MS };
    const limiter = new polly.TokenBucketStrategy(settings);
    const waits = eachIndex(() => limiter.waitForPermit());
    limiter.adjust(-size);
    return waits;
  },
  'bulkhead waiters': () => gated(new polly.BulkheadPolicy({ maxQueue: size, queueTimeout: DAY_MS })),
  'cache entries'() {
    const cache = new polly.MemoryCacheProvider();
    for (let index = 0; index < size; index++) cache.set(`item:${index}`, true, DAY_MS);
    return eachIndex((index) => cache.get(`item:${index}`));
  },
  'calls in flight': () => gated(polly.pipeline(ours.retry(), ours.breaker(), ours.timeout(DAY_MS))),
};

const before = process.memoryUsage.rss();
const start = performance.now();
for (const answer of jobs[process.argv[2]]()) check((await answer) === true);
const ns = ((performance.now() - start) * 1e6) / size;
console.log(JSON.stringify({ ns, B: (process.resourceUsage().maxRSS * 1024 - before) / size }));
