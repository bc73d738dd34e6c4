import type { Cost } from '../../execution/types.js';
import type { Scope } from '../../scopes/scope.js';

/** What a `RateLimiterPolicy` needs. It passes a `request` only for a call that has something to put in one. */
export interface IRateLimiterStrategy {
  acquire(request?: PermitRequest): boolean | Promise<boolean>;
  waitForPermit(timeoutMs?: number, request?: PermitRequest): Promise<boolean>;
}

export interface PermitRequest {
  /** Each key has the whole limit to itself. Calls with no key count together, as one further key. */
  key?: string | undefined;
  /** Default 1. A cost of 0 passes unless the key is paused or in debt; `peek` asks about a real cost. */
  cost?: Cost | undefined;
  /** A higher priority goes first, across sharers too. Default 0. */
  priority?: number | undefined;
  /** Within a priority, this thread's tenants take turns by cost. Calls with no tenant count together, as one more. */
  tenant?: string | undefined;
  signal?: AbortSignal | undefined;
}

export interface LeaseRequest extends PermitRequest {
  /** Default true. */
  wait?: boolean | undefined;
  /** The longest wait. Default 0: no limit. */
  timeoutMs?: number | undefined;
}

/** `Symbol.asyncDispose`, if the `lib` in use has it. */
type AsyncDisposeKey = SymbolConstructor extends { readonly asyncDispose: infer TKey extends symbol } ? TKey : never;

/** One call's slots and permits. `await using` releases it. */
export interface Lease extends Record<AsyncDisposeKey, () => Promise<void>> {
  /**
   * Frees the slots, and corrects this lease's own charge to `actualCost`. Only the first call counts. It rejects only
   * for a bad `actualCost`, and frees the slots even then.
   */
  release(actualCost?: Cost): Promise<void>;
  /** Aborts if the slots were lost, as after a partition from Redis that is longer than `leaseMs`. */
  readonly signal: AbortSignal;
}

/** Times are whole milliseconds, rounded up. */
export interface RateLimitDecision {
  readonly allowed: boolean;
  readonly limit: number;
  /** Whole permits left after this decision. */
  readonly remaining: number;
  /** How long until the same request would pass: 0 if it did, and `Infinity` for never. */
  readonly retryAfterMs: number;
  /** How long until the whole limit is available again. */
  readonly resetMs: number;
  /**
   * Only on a refusal, and not enumerable: a limit is spent, the key is paused, others wait for the permits or the queue
   * is full, or there is no room for a new key.
   */
  readonly reason?: 'limit' | 'paused' | 'queue' | 'tooManyKeys';
}

/** The decision of the tightest limit. */
export interface CombinedDecision extends RateLimitDecision {
  /** Each limit's own decision, in which `allowed` says whether that limit had room. */
  readonly limits: Readonly<Record<string, RateLimitDecision>>;
}

/** The options of every limiter, beside its algorithm's own. */
export interface LimiterOptions {
  /** Required with `scope`. */
  name?: string | undefined;
  /** Shares the limit with every limiter of the same `name` in that scope. */
  scope?: Scope | undefined;
  /**
   * The most keys tracked at once; a further key is refused. A key is tracked until its whole limit is available again.
   * Default 1,000,000.
   */
  maxKeys?: number | undefined;
  /** Callers that may wait in this thread at once. Default: no limit. */
  maxQueue?: number | undefined;
  /** On a Redis cluster, spreads the keys over this many slots. From 1, the default, to 1024. Sharers must agree. */
  shards?: number | undefined;
  /** The share of each rate that is kept for priorities above 0, from 0 to 1. Default 0. */
  reservedShare?: number | undefined;
  /** With a concurrency limit on Redis, how soon the slots of a holder that has died return. Default 10,000. */
  leaseMs?: number | undefined;
  /** Stores the most refused keys as text, for the scope's `status()`. Default false, since keys can be secrets. */
  trackKeys?: boolean | undefined;
}

export interface TokenBucketSettings {
  capacity: number;
  /** Tokens added after each whole interval. */
  refillRate: number;
  /** Default 1000. */
  refillIntervalMs?: number | undefined;
  /** Default `capacity`. */
  initialTokens?: number | undefined;
}

export interface GcraSettings {
  /** Permits in each period, which return one by one. */
  limit: number;
  periodMs: number;
  /** Permits that can be saved up. Default 1, which spaces calls evenly. */
  burst?: number | undefined;
}

export interface WindowSettings {
  limit: number;
  windowMs: number;
}

export interface ConcurrencySettings {
  /** Slots that can be held at once. */
  limit: number;
}

export interface SegmentSettings {
  /**
   * Only for a sliding window. A permit returns late by at most one segment, so a saturated limiter delivers 91% of its
   * limit with the default of 10, and 99% with 100. From 1 to 1000. Sharers must agree, and `configure` cannot change it.
   */
  segments?: number | undefined;
}

/** One limit of a `CombinedLimiter`. */
export type LimitSettings =
  | ({ algorithm: 'tokenBucket' } & TokenBucketSettings)
  | ({ algorithm: 'gcra' } & GcraSettings)
  | ({ algorithm: 'fixedWindow' | 'slidingWindow' } & WindowSettings & SegmentSettings)
  | ({ algorithm: 'concurrency' } & ConcurrencySettings);

export interface TokenBucketOptions extends TokenBucketSettings, LimiterOptions {}
export interface GcraLimiterOptions extends GcraSettings, LimiterOptions {}
export interface WindowLimiterOptions extends WindowSettings, LimiterOptions {}
export interface ConcurrencyLimiterOptions extends ConcurrencySettings, LimiterOptions {}

export interface CombinedLimiterOptions extends LimiterOptions {
  /** From 1 to 8 limits, by name. */
  limits: Record<string, LimitSettings>;
}
