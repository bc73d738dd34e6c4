import type { CoreSettings, LimitSpec, Refusal, SettingsChange, TakeAnswer } from '../../engine/generated.js';
import type { Cancellation } from '../../execution/cancellation.js';
import type { GiveWay } from '../../scopes/reader.js';
import type { CostReader, Costs } from './costs.js';
import type { HeldLease } from './lease.js';
import type { KeyUse, OverrideStore, StoredOverride } from './override-store.js';
import type { Key, QueueStore } from './waiters.js';

export interface LimiterSpec {
  /** The name in its stored form. */
  readonly name: string;
  /** Names the limits' algorithms, and whatever else decides what is stored. All sharers of a name must agree on it. */
  readonly kind: string;
  readonly limits: readonly LimitSpec[];
  readonly maxKeys: number | undefined;
  readonly shards: number;
  readonly reservedShare: number;
  readonly leaseMs: number;
  readonly costs: CostReader;
  /** Keeps a late timer from being made up for, so that no two permits are ever closer than the rate allows. */
  readonly keepsSpacing: boolean;
  /** The names of a `CombinedLimiter`'s limits, in the order of `limits`. */
  readonly limitNames: readonly string[] | undefined;
  /** The store uses neither this field nor the next, but the name's description shows them. */
  readonly maxQueue?: number;
  readonly tracksKeys?: boolean;
}

export const DEFAULT_LEASE_MS = 10_000;

/** The engine takes `maxKeys` as 32 bits. */
export const MAX_KEYS = 2 ** 32 - 1;

/** A limiter's state in another process. A method that returns a promise returns a native one, and never throws. */
export interface RemoteLimiterStore extends QueueStore, OverrideStore {
  /** An abort rejects with its reason. A caller behind its own thread's waiters has a `priority` of `-Infinity`. */
  take(key: Key, costs: Costs, priority: number, cancellation: Cancellation): Promise<TakeAnswer>;
  peek(key: Key, costs: Costs, priority: number, cancellation: Cancellation): Promise<TakeAnswer>;
  adjust(key: Key, costs: Costs): Promise<void>;
  correct(key: Key, chargedAt: number, charged: Costs, actual: Costs): Promise<void>;
  /** Is given each new lease that holds slots, to tell it if they are lost. */
  track(key: Key, chargedAt: number, costs: Costs, lease: HeldLease): void;
  /** Leaves no limit with more than its entry. */
  lowerTo(key: Key, remaining: Costs): Promise<void>;
  pause(key: Key, ms: number): Promise<void>;
  reset(key: Key): Promise<void>;
  /** One change for each limit. */
  configure(changes: readonly SettingsChange[]): Promise<void>;
  override(key: Key, changes: readonly SettingsChange[], ttlMs: number): Promise<void>;
  overrides(giveWay: GiveWay): Promise<StoredOverride[]>;
  useOf(key: Key): Promise<KeyUse>;
  /** The key's settings as last seen, without asking the store. */
  settings(key?: Key): readonly CoreSettings[];
  /** Set if no wait can make the cost fit, going by the settings as last seen. */
  refusalForEver(key: Key, costs: Costs): Refusal | undefined;
  /** How long past its deadline a caller should wait for an answer. Unknown until the store has answered once. */
  answerAllowanceMs(key: Key): number | undefined;
}
