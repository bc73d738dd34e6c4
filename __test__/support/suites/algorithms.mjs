import {
  CombinedLimiter,
  FixedWindowLimiter,
  GcraLimiter,
  SlidingWindowLimiter,
  TokenBucketStrategy,
} from 'polly-native';

/** Each kind of limiter. `settings(limit, periodMs)` allows `limit` at once, and as many again in each period. */
export const ALGORITHMS = [
  {
    kind: 'tokenBucket',
    Limiter: TokenBucketStrategy,
    settings: (limit, periodMs) => ({ capacity: limit, refillRate: limit, refillIntervalMs: periodMs }),
  },
  { kind: 'gcra', Limiter: GcraLimiter, settings: (limit, periodMs) => ({ limit, periodMs, burst: limit }) },
  { kind: 'fixedWindow', Limiter: FixedWindowLimiter, settings: (limit, windowMs) => ({ limit, windowMs }) },
  { kind: 'slidingWindow', Limiter: SlidingWindowLimiter, settings: (limit, windowMs) => ({ limit, windowMs }) },
  {
    kind: 'combined',
    Limiter: CombinedLimiter,
    settings: (limit, periodMs) => ({
      limits: {
        loose: { algorithm: 'gcra', limit: limit * 10, periodMs, burst: limit * 10 },
        tight: { algorithm: 'slidingWindow', limit, windowMs: periodMs },
      },
    }),
  },
];
