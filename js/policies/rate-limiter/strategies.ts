import { warnOfMisspellings } from '../../common/misspellings.js';
import { recordOptions } from '../../common/settings.js';
import { invalidOptionMessage, readChoice, readOptions, requireObject } from '../../common/validation.js';
import { ALGORITHM_NAMES, type Algorithm, MAX_LIMITS } from '../../engine/generated.js';
import { ALGORITHM_OPTIONS, kindOf, readChange, readLimit } from './algorithms.js';
import { Limiter } from './limiter.js';
import type { LimiterDefinition } from './spec.js';
import type {
  CombinedDecision,
  CombinedLimiterOptions,
  ConcurrencyLimiterOptions,
  ConcurrencySettings,
  GcraLimiterOptions,
  GcraSettings,
  LimitSettings,
  SegmentSettings,
  TokenBucketOptions,
  TokenBucketSettings,
  WindowLimiterOptions,
  WindowSettings,
} from './types.js';

/** Redis's Lua takes a record of at most 8,000 numbers. */
const MAX_SEGMENTS_IN_ALL = 4000;

const LIMITER_OPTIONS = {
  name: [],
  scope: ['store'],
  maxKeys: [],
  maxQueue: ['maxQueueSize', 'highWater'],
  shards: [],
  reservedShare: [],
  leaseMs: [],
  trackKeys: [],
};

function single(className: string, algorithm: Algorithm, options: object): LimiterDefinition {
  const limit = readLimit(algorithm, readOptions(options));
  return {
    className,
    kind: kindOf(limit),
    limits: [limit],
    limitNames: undefined,
    readChanges: (settings) => [readChange(limit, settings)],
  };
}

function combined(options: CombinedLimiterOptions): LimiterDefinition {
  const given = requireObject('limits', readOptions(options).limits);
  // Sorted, so that sharers agree whatever order they list them in.
  const limitNames = Object.keys(given).sort();
  if (limitNames.length < 1 || limitNames.length > MAX_LIMITS) {
    throw new RangeError(invalidOptionMessage('The number of limits', `from 1 to ${MAX_LIMITS}`, limitNames.length));
  }
  const limits = limitNames.map((name) => {
    const limit = requireObject(`limits.${name}`, given[name]);
    const algorithm = readChoice(`limits.${name}.algorithm`, limit.algorithm, ALGORITHM_NAMES);
    warnOfMisspellings(`A ${algorithm} limit`, limit, ALGORITHM_OPTIONS[algorithm]);
    return { name, ...readLimit(algorithm, limit, `limits.${name}.`) };
  });
  const segments = limits.reduce((sum, limit) => sum + limit.segments, 0);
  if (segments > MAX_SEGMENTS_IN_ALL) {
    throw new RangeError(
      invalidOptionMessage("The sum of the limits' segments", `at most ${MAX_SEGMENTS_IN_ALL}`, segments),
    );
  }
  const label = (name: string): string => (/^[\w.-]+$/.test(name) ? name : JSON.stringify(name));
  const kind = `combined(${limits.map((limit) => `${label(limit.name)}:${kindOf(limit)}`).join(',')})`;
  const readChanges: LimiterDefinition['readChanges'] = (settings) => {
    const changes = new Map(Object.entries(requireObject('limits', (settings as CombinedLimiterOptions).limits)));
    for (const name of changes.keys()) readChoice("A limit's name", name, limitNames);
    return limits.map((limit) => {
      const { name, algorithm } = limit;
      if (!changes.has(name)) return {};
      const change = requireObject(`limits.${name}`, changes.get(name));
      readChoice(`limits.${name}.algorithm`, change.algorithm, [algorithm], algorithm);
      return readChange(limit, change, `limits.${name}.`);
    });
  };
  return { className: 'CombinedLimiter', kind, limits, limitNames, readChanges };
}

/** A bucket that gains `refillRate` tokens after each whole interval. A permit takes one whole token. */
export class TokenBucketStrategy extends Limiter<Partial<TokenBucketSettings>> {
  constructor(options: TokenBucketOptions) {
    super(single('TokenBucketStrategy', 'tokenBucket', options), options);
    recordOptions(this, TokenBucketStrategy, options, { ...ALGORITHM_OPTIONS.tokenBucket, ...LIMITER_OPTIONS });
  }
}

/** Permits return smoothly, one every `periodMs / limit`, and up to `burst` can be saved. */
export class GcraLimiter extends Limiter<Partial<GcraSettings>> {
  constructor(options: GcraLimiterOptions) {
    super(single('GcraLimiter', 'gcra', options), options);
    recordOptions(this, GcraLimiter, options, { ...ALGORITHM_OPTIONS.gcra, ...LIMITER_OPTIONS });
  }
}

/** At most `limit` in each window, which begins with its first permit. Twice that can pass around an edge. */
export class FixedWindowLimiter extends Limiter<Partial<WindowSettings>> {
  constructor(options: WindowLimiterOptions) {
    super(single('FixedWindowLimiter', 'fixedWindow', options), options);
    recordOptions(this, FixedWindowLimiter, options, { ...ALGORITHM_OPTIONS.fixedWindow, ...LIMITER_OPTIONS });
  }
}

/** Never more than `limit` in any span of `windowMs`. A permit returns late by at most one of its `segments`. */
export class SlidingWindowLimiter extends Limiter<Partial<WindowSettings>> {
  constructor(options: WindowLimiterOptions & SegmentSettings) {
    super(single('SlidingWindowLimiter', 'slidingWindow', options), options);
    recordOptions(this, SlidingWindowLimiter, options, { ...ALGORITHM_OPTIONS.slidingWindow, ...LIMITER_OPTIONS });
  }
}

/** At most `limit` slots held at once. Only `lease` takes one, since only a lease can give it back. */
export class ConcurrencyLimiter extends Limiter<Partial<ConcurrencySettings>> {
  constructor(options: ConcurrencyLimiterOptions) {
    super(single('ConcurrencyLimiter', 'concurrency', options), options);
    recordOptions(this, ConcurrencyLimiter, options, { ...ALGORITHM_OPTIONS.concurrency, ...LIMITER_OPTIONS });
  }
}

/** Several limits, each with its own cost. A refused call spends nothing in any of them. */
export class CombinedLimiter extends Limiter<{ limits: Record<string, Partial<LimitSettings>> }, CombinedDecision> {
  constructor(options: CombinedLimiterOptions) {
    super(combined(options), options);
    recordOptions(this, CombinedLimiter, options, { limits: [], ...LIMITER_OPTIONS });
  }
}
