import { TokenBucket } from 'limiter';
import { TokenBucketStrategy } from 'polly-native';
import { check, compare, timed } from '../harness.mjs';

const DAY_MS = 86_400_000;

function compareBuckets(work, tokens, options) {
  const isGranted = tokens > 0;
  const settings = { capacity: tokens + 1, initialTokens: tokens, refillRate: 1, refillIntervalMs: DAY_MS };
  const ours = new TokenBucketStrategy(settings);
  const theirs = new TokenBucket({ bucketSize: tokens + 1, tokensPerInterval: 1, interval: DAY_MS });
  theirs.content = tokens;
  // A loop each, so that V8 can inline either call.
  const contenders = {
    ours: timed((count) => {
      for (let call = 0; call < count; call++) check(ours.acquire() === isGranted);
    }),
    limiter: timed((count) => {
      for (let call = 0; call < count; call++) check(theirs.tryRemoveTokens(1) === isGranted);
    }),
  };
  return compare(work, contenders, options);
}

export default async function run() {
  await compareBuckets('`TokenBucketStrategy.acquire()`', 1e9, { targets: { limiter: 1 } });
  await compareBuckets('`TokenBucketStrategy.acquire()`, refused', 0);
}
