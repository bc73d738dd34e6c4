import { ignore } from '../common/callbacks.js';
import { forwardProxies, unproxied } from '../common/proxies.js';
import { recordOptions } from '../common/settings.js';
import { ABOVE_ZERO, AT_LEAST_ZERO, COUNT, type Rule, readNumber, readOptions } from '../common/validation.js';
import type { Limiter } from '../policies/rate-limiter/limiter.js';
import { KEEPS_SPACING } from '../policies/rate-limiter/spec.js';
import { GcraLimiter, SlidingWindowLimiter } from '../policies/rate-limiter/strategies.js';
import type { HostScope, ProcessScope } from '../scope-classes/memory-scopes.js';
import { invalidScopeError, Scope } from '../scopes/scope.js';

/** A root limiter's `take()` gives one too. */
export type TryAcquireResult =
  | { readonly allowed: true; readonly retryAfterMs?: number | undefined }
  | {
      readonly allowed: false;
      /** When to ask again; `Infinity` for never. */
      readonly retryAfterMs: number;
    };

export interface ThrottlerStrategy {
  /** Spends a permit if there is one. */
  tryAcquire(): TryAcquireResult;
  /** Forgets what was spent. */
  clear?(): void;
}

export interface SharingOptions {
  /** Required with `scope`. */
  name?: string | undefined;
  /** Shares the limit with every throttler of the same `name` in that scope. */
  scope?: ProcessScope | HostScope | undefined;
}

export interface TokenBucketThrottlerOptions extends SharingOptions {
  /** The largest burst. The bucket starts full. */
  capacity: number;
  /** Tokens a second, which return one by one. */
  refillRate: number;
}

export interface LeakyBucketThrottlerOptions extends SharingOptions {
  /** Requests that the bucket holds. It starts empty. */
  capacity: number;
  /** Requests that drain from it each second. */
  leakRate: number;
}

export interface LinearThrottlerOptions extends SharingOptions {
  /** The least time between two requests, in milliseconds. */
  duration: number;
}

export interface SlidingWindowThrottlerOptions extends SharingOptions {
  /** The window, in milliseconds. */
  duration: number;
  /** Requests in any one window. */
  limit: number;
}

const SHARING = { name: [], scope: ['store'] };

const AT_LEAST_ONE: Rule = { text: 'a number of at least 1', allows: (value) => value >= 1 };

function readSharing({ name, scope }: SharingOptions): SharingOptions {
  // Only a scope in memory has `list`. Naming its class would put all the code of scopes into a user's bundle.
  if (scope == null || (scope instanceof Scope && 'list' in scope)) return { name, scope };
  throw invalidScopeError('a ProcessScope or a HostScope, since a throttler answers at once', scope);
}

function bucket<T extends SharingOptions & { capacity: number }>(options: T, rate: keyof T & string): Limiter {
  const given = readOptions(options);
  return new GcraLimiter({
    burst: readNumber('capacity', given.capacity, AT_LEAST_ONE),
    limit: readNumber(rate, given[rate], ABOVE_ZERO),
    periodMs: 1000,
    ...readSharing(given),
  });
}

/** What the built-in throttler strategies have in common. */
export abstract class LimiterStrategy implements ThrottlerStrategy {
  readonly #limiter: Limiter;

  static {
    forwardProxies(LimiterStrategy);
  }

  /** @internal The limiter behind a strategy whose `tryAcquire` is the built-in one. */
  static limiterOf(strategy: ThrottlerStrategy): Limiter | undefined {
    const target = unproxied(strategy);
    return #limiter in target && strategy.tryAcquire === builtInTryAcquire ? target.#limiter : undefined;
  }

  /** @internal */
  constructor(limiter: Limiter) {
    this.#limiter = limiter;
  }

  tryAcquire(): TryAcquireResult {
    const { allowed, retryAfterMs } = this.#limiter.take();
    return { allowed, retryAfterMs };
  }

  /** Forgets what was spent, for every sharer. */
  clear(): void {
    // A free `take` throws at once if the scope is unusable, which `reset` would report only through its promise.
    this.#limiter.take({ cost: 0 });
    this.#limiter.reset().catch(ignore);
  }
}

const builtInTryAcquire = LimiterStrategy.prototype.tryAcquire;

/**
 * A steady rate with a burst, for a `Throttler`. Not the root's `TokenBucketStrategy`, which is for a
 * `RateLimiterPolicy` and refills in steps: this one refills smoothly, as the root's `GcraLimiter` does.
 */
export class TokenBucketStrategy extends LimiterStrategy {
  constructor(options: TokenBucketThrottlerOptions) {
    // Ignoring either option would silently change the limit.
    const misplaced = ['refillIntervalMs', 'initialTokens'].find((option) => option in readOptions(options));
    if (misplaced) throw new TypeError(`${misplaced} belongs to the root's TokenBucketStrategy, not to this one`);
    super(bucket(options, 'refillRate'));
    recordOptions(this, TokenBucketStrategy, options, { capacity: [], refillRate: [], ...SHARING });
  }
}

/** A request passes if the bucket has room for it. With a `capacity` of 1, requests are evenly spaced. */
export class LeakyBucketStrategy extends LimiterStrategy {
  constructor(options: LeakyBucketThrottlerOptions) {
    super(bucket(options, 'leakRate'));
    recordOptions(this, LeakyBucketStrategy, options, { capacity: [], leakRate: [], ...SHARING });
  }
}

/** At least `duration` between two requests. */
export class LinearStrategy extends LimiterStrategy {
  constructor(options: LinearThrottlerOptions) {
    const given = readOptions(options);
    const duration = readNumber('duration', given.duration, AT_LEAST_ZERO);
    const rate = duration > 0 ? { limit: 1, periodMs: duration } : { limit: Number.POSITIVE_INFINITY, periodMs: 1 };
    const settings = { ...rate, ...readSharing(given), [KEEPS_SPACING]: true };
    super(new GcraLimiter(settings));
    recordOptions(this, LinearStrategy, options, { duration: ['interval', 'minTime'], ...SHARING });
  }
}

/** Never more than `limit` in any span of `duration`. A permit returns late by at most a tenth of it. */
export class SlidingWindowStrategy extends LimiterStrategy {
  constructor(options: SlidingWindowThrottlerOptions) {
    const given = readOptions(options);
    const limit = readNumber('limit', given.limit, COUNT);
    const windowMs = readNumber('duration', given.duration, ABOVE_ZERO);
    super(new SlidingWindowLimiter({ limit, windowMs, ...readSharing(given) }));
    recordOptions(this, SlidingWindowStrategy, options, { limit: [], duration: ['windowMs'], ...SHARING });
  }
}
