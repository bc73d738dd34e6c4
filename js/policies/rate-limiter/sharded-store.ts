import { ignore } from '../../common/callbacks.js';
import { ScopeUnavailableError } from '../../common/errors.js';
import type {
  CoreSettings,
  Pacing,
  Refusal,
  SettingsChange,
  TakeAnswer,
  WaitQueueCore,
} from '../../engine/generated.js';
import type { Cancellation } from '../../execution/cancellation.js';
import { untilAborted } from '../../execution/waits.js';
import type { RedisLink } from '../../scopes/redis-link.js';
import type { Costs } from './costs.js';
import type { HeldLease } from './lease.js';
import type { KeyUse, StoredOverride } from './override-store.js';
import { RedisLimiterStore } from './redis-store.js';
import type { LimiterSpec, RemoteLimiterStore } from './store.js';
import type { Key, Waiters } from './waiters.js';

/** How often a limiter in use claims its name again, which also keeps the claim from expiring. */
const CLAIM_INTERVAL_MS = 1000;

/**
 * A limiter whose keys are spread over several slots of a Redis cluster. The name's own slot holds the calls without a
 * key, and the name's kind, which is how a sharer with another number of shards finds out.
 */
export class ShardedLimiterStore implements RemoteLimiterStore {
  readonly pacing: Pacing;
  readonly isShared = true;
  readonly #link: RedisLink;
  readonly #spec: LimiterSpec;
  readonly #main: RedisLimiterStore;
  /** Each is made at its first use. */
  readonly #shards: RedisLimiterStore[] = [];
  /** Until the name has been claimed, nothing is written to a shard. */
  #isClaimed = false;
  #claiming: Promise<void> | undefined;
  #claimedAt = 0;

  constructor(link: RedisLink, spec: LimiterSpec) {
    this.#link = link;
    this.#spec = spec;
    this.#main = new RedisLimiterStore(link, spec);
    this.pacing = this.#main.pacing;
  }

  now(): number | undefined {
    return this.#link.now();
  }

  take(key: Key, costs: Costs, priority: number, cancellation: Cancellation): Promise<TakeAnswer> {
    return this.#whenClaimed(() => this.#storeOf(key).take(key, costs, priority, cancellation), cancellation);
  }

  peek(key: Key, costs: Costs, priority: number, cancellation: Cancellation): Promise<TakeAnswer> {
    return this.#whenClaimed(() => this.#storeOf(key).peek(key, costs, priority, cancellation), cancellation);
  }

  /** A key has waiters only after a `take`, and so after the claim. */
  serve(key: Key, queue: WaitQueueCore, keyId: number, onServed: () => void): Promise<void> {
    return this.#storeOf(key).serve(key, queue, keyId, onServed);
  }

  watch(waiters: Pick<Waiters, 'wake' | 'wakeAll'>): () => void {
    return this.#main.watch(waiters);
  }

  track(key: Key, chargedAt: number, costs: Costs, lease: HeldLease): void {
    this.#storeOf(key).track(key, chargedAt, costs, lease);
  }

  giveUpTurn(key: Key, since: number): Promise<void> {
    return this.#storeOf(key).giveUpTurn(key, since);
  }

  correct(key: Key, chargedAt: number, charged: Costs, actual: Costs): Promise<void> {
    return this.#storeOf(key).correct(key, chargedAt, charged, actual);
  }

  lowerTo(key: Key, remaining: Costs): Promise<void> {
    return this.#whenClaimed(() => this.#storeOf(key).lowerTo(key, remaining));
  }

  adjust(key: Key, costs: Costs): Promise<void> {
    return this.#whenClaimed(() => this.#storeOf(key).adjust(key, costs));
  }

  pause(key: Key, ms: number): Promise<void> {
    return this.#change(key, (store) => store.pause(key, ms));
  }

  reset(key: Key): Promise<void> {
    return this.#change(key, (store) => store.reset(key));
  }

  configure(changes: readonly SettingsChange[]): Promise<void> {
    return this.#change(undefined, (store) => store.configure(changes));
  }

  /**
   * The name's own slot has a copy of each key's override, which keeps the name from expiring and lists them all in one
   * place. If one of the two requests fails, an override may be listed and not in force, but never the reverse.
   */
  override(key: Key, changes: readonly SettingsChange[], ttlMs: number): Promise<void> {
    return this.#change(key, async (store) => {
      const stores = key === undefined ? [store] : ttlMs === 0 ? [store, this.#main] : [this.#main, store];
      for (const next of stores) await next.override(key, changes, ttlMs);
    });
  }

  overrides(): Promise<StoredOverride[]> {
    return this.#main.overrides();
  }

  useOf(key: Key): Promise<KeyUse> {
    return this.#storeOf(key).useOf(key);
  }

  settings(key?: Key): readonly CoreSettings[] {
    return this.#storeOf(key).settings(key);
  }

  refusalForEver(key: Key, costs: Costs): Refusal | undefined {
    return this.#storeOf(key).refusalForEver(key, costs);
  }

  answerAllowanceMs(): number | undefined {
    return this.#main.answerAllowanceMs();
  }

  #storeOf(key: Key): RedisLimiterStore {
    return key === undefined ? this.#main : this.#shard(this.#main.shardOf(key, this.#spec.shards));
  }

  #shard(index: number): RedisLimiterStore {
    const shard = { index, count: this.#spec.shards };
    this.#shards[index] ??= new RedisLimiterStore(this.#link, this.#spec, shard, this.#main.slots);
    return this.#shards[index];
  }

  /** With no key, the change goes to every shard. It rejects if any fails, but only once all have answered. */
  #change(key: Key, change: (store: RedisLimiterStore) => Promise<void>): Promise<void> {
    return this.#whenClaimed(async () => {
      if (key !== undefined) return change(this.#storeOf(key));
      const shards = Array.from({ length: this.#spec.shards }, (_, index) => this.#shard(index));
      const changes = [this.#main, ...shards].map(change);
      await Promise.allSettled(changes);
      await Promise.all(changes);
    });
  }

  /** Sends a request once the name is claimed. Only the first claim, or one after a failure, is waited for. */
  async #whenClaimed<T>(send: () => Promise<T>, cancellation?: Cancellation): Promise<T> {
    const isDue = !this.#isClaimed || Math.abs(performance.now() - this.#claimedAt) >= CLAIM_INTERVAL_MS;
    if (isDue && this.#claiming === undefined) this.#claim();
    if (!this.#isClaimed) await (cancellation ? untilAborted(this.#claiming, cancellation) : this.#claiming);
    return send();
  }

  #claim(): void {
    const end = (error?: unknown): void => {
      this.#claiming = undefined;
      this.#claimedAt = performance.now();
      // An outage of the name's own node must not stop the shards on other nodes.
      this.#isClaimed = error === undefined || error instanceof ScopeUnavailableError;
      if (!this.#isClaimed) throw error;
    };
    this.#claiming = this.#main.claimName().then(() => end(), end);
    this.#claiming.catch(ignore);
  }
}
