// Gives one limiter many keys, and prints the time and the resident memory that they take.
import { setTimeout as sleep } from 'node:timers/promises';
import * as polly from 'polly-native';
import { RateLimiterMemory } from 'rate-limiter-flexible';
import { check } from '../harness.mjs';
import { runEveryPolicy } from './warm-up.mjs';

const [limiterName, size] = process.argv.slice(2);
const maxKeys = Number(size);
const limit = 100;
// So long that no key goes idle, and none is forgotten, during the run.
const periodMs = 86_400_000;
const settings = {
  TokenBucketStrategy: { capacity: limit, refillRate: limit, refillIntervalMs: periodMs },
  GcraLimiter: { limit, periodMs, burst: limit },
  FixedWindowLimiter: { limit, windowMs: periodMs },
  SlidingWindowLimiter: { limit, windowMs: periodMs },
};

/** Returns a function that spends a permit for each key. Both libraries answer with the permits that remain. */
function createLimiter() {
  if (limiterName === 'RateLimiterMemory') {
    const limiter = new RateLimiterMemory({ points: limit, duration: periodMs / 1000 });
    return async (keys, remaining) => {
      for (const key of keys) check((await limiter.consume(key)).remainingPoints === remaining);
    };
  }
  const limiter = new polly[limiterName]({ ...settings[limiterName], maxKeys });
  return (keys, remaining) => {
    for (const key of keys) check(limiter.take({ key }).remaining === remaining);
  };
}

async function residentBytes() {
  globalThis.gc();
  // V8 returns freed pages in the background.
  await sleep(100);
  return process.memoryUsage.rss();
}

async function nanosecondsPerKey(pass) {
  const start = performance.now();
  await pass();
  return ((performance.now() - start) * 1e6) / maxKeys;
}

await runEveryPolicy();
const keys = Array.from({ length: maxKeys }, (_, index) => ['user', index].join(':'));
// Callers do not come back in the order in which they first came. 7919 is a prime, so every key appears once.
const scattered = keys.map((_, index) => keys[(index * 7919) % maxKeys]);

const before = await residentBytes();
const spend = createLimiter();
const newKeyNs = await nanosecondsPerKey(() => spend(keys, limit - 1));
const bytes = ((await residentBytes()) - before) / maxKeys;
const knownKeyNs = await nanosecondsPerKey(() => spend(scattered, limit - 2));
console.log(JSON.stringify({ newKeyNs, knownKeyNs, bytes }));
