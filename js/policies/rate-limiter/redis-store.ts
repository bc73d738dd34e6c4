import { ignore } from '../../common/callbacks.js';
import {
  type CoreSettings,
  type Pacing,
  RedisLimiterCore,
  type Refusal,
  type SettingsChange,
  type Shard,
  type Submission,
  type TakeAnswer,
  type WaitQueueCore,
} from '../../engine/generated.js';
import { type OverridePage, takeOverridePage, takeUseOfKey } from '../../engine/overrides.js';
import type { Cancellation } from '../../execution/cancellation.js';
import { inScope, scopeError } from '../../scopes/location.js';
import { type AbortHandler, REDIS_SCOPE_NAME, type RedisLink } from '../../scopes/redis-link.js';
import type { CostReader, Costs } from './costs.js';
import type { HeldLease } from './lease.js';
import type { KeyUse, StoredOverride } from './override-store.js';
import { collectOverrides, keepRecords, mayProlongDebt } from './redis-pages.js';
import { RedisSlots } from './redis-slots.js';
import { type LimiterSpec, MAX_KEYS, type RemoteLimiterStore } from './store.js';
import type { Key, Waiters } from './waiters.js';

/** The default for the local limiter that takes over during an outage. */
const DEFAULT_MAX_KEYS = 100_000;

type Submit = (now: number | undefined) => Submission;

/** A limiter's state in one slot of Redis: all of it, or one shard. */
export class RedisLimiterStore implements RemoteLimiterStore {
  readonly pacing: Pacing;
  readonly isShared = true;
  /** Set if there is a concurrency limit. A limiter's shards have the same one. */
  readonly slots: RedisSlots | undefined;
  readonly #link: RedisLink;
  readonly #core: RedisLimiterCore;
  readonly #costs: CostReader;
  readonly #spec: LimiterSpec;

  constructor(
    link: RedisLink,
    spec: LimiterSpec,
    shard?: Shard,
    slots = spec.costs.hasSlots ? new RedisSlots(link) : undefined,
  ) {
    const { name, kind, limits, maxKeys, reservedShare, leaseMs, costs } = spec;
    const settings = { maxKeys: Math.min(maxKeys ?? DEFAULT_MAX_KEYS, MAX_KEYS), reservedShare, leaseMs };
    const open = (): RedisLimiterCore =>
      new RedisLimiterCore(link.core, name, kind, limits, settings, shard, link.now());
    this.#costs = costs;
    this.#spec = spec;
    this.#core = inScope(REDIS_SCOPE_NAME, open);
    this.#link = link;
    this.slots = slots;
    this.pacing = link.now() === undefined ? 'reserve' : 'remoteExact';
  }

  now(): number | undefined {
    return this.#link.now();
  }

  take(key: Key, costs: Costs, priority: number, cancellation: Cancellation): Promise<TakeAnswer> {
    // A permit that comes after an abort stays spent, but nobody would ever free its slots.
    const undo = ({ refusal, decidedAt }: TakeAnswer): void => {
      if (refusal === undefined && this.#costs.hasSlots) this.#freeSlots(key, decidedAt, costs);
    };
    return this.#decide((now) => this.#core.take(key, priority, now, costs), cancellation, undo);
  }

  peek(key: Key, costs: Costs, priority: number, cancellation: Cancellation): Promise<TakeAnswer> {
    return this.#decide((now) => this.#core.peek(key, priority, now, costs), cancellation, ignore);
  }

  serve(key: Key, queue: WaitQueueCore, keyId: number, onServed: () => void): Promise<void> {
    const read = (): void => {
      this.#core.takeServed(queue, keyId, this.#link.now());
      onServed();
    };
    this.slots?.expect(this.#core.topicOf(key), key);
    return this.#ask((now) => this.#core.serve(key, queue, keyId, now), read);
  }

  watch(waiters: Pick<Waiters, 'wake' | 'wakeAll'>): () => void {
    return this.slots?.watch(waiters) ?? ignore;
  }

  track(key: Key, chargedAt: number, costs: Costs, lease: HeldLease): void {
    this.slots?.track(lease, {
      isLost: () => this.#core.isLost(key, chargedAt, costs),
      free: () => this.#freeSlots(key, chargedAt, costs),
    });
  }

  adjust(key: Key, costs: Costs): Promise<void> {
    return this.#change((now) => this.#core.adjust(key, costs, now));
  }

  correct(key: Key, chargedAt: number, charged: Costs, actual: Costs): Promise<void> {
    return this.#change((now) => this.#core.correct(key, chargedAt, now, [...charged, ...actual]));
  }

  lowerTo(key: Key, remaining: Costs): Promise<void> {
    return this.#change((now) => this.#core.lowerTo(key, remaining, now));
  }

  pause(key: Key, ms: number): Promise<void> {
    return this.#change((now) => this.#core.pause(key, ms, now));
  }

  reset(key: Key): Promise<void> {
    return this.#change((now) => this.#core.reset(key, now));
  }

  configure(changes: readonly SettingsChange[]): Promise<void> {
    return this.#change((now) => this.#core.configure(changes, now));
  }

  async override(key: Key, changes: readonly SettingsChange[], ttlMs: number): Promise<void> {
    await this.#change((now) => this.#core.setOverride(key, changes, ttlMs, now));
    if (key !== undefined || !mayProlongDebt(this.#spec.limits, changes)) return;
    await keepRecords(this.#spec.name, (cursor) =>
      this.#ask((now) => this.#core.keepRecords(cursor, now), this.#readPage),
    );
  }

  overrides(): Promise<StoredOverride[]> {
    return collectOverrides((cursor) => this.#ask((now) => this.#core.listOverrides(cursor, now), this.#readPage));
  }

  useOf(key: Key): Promise<KeyUse> {
    return this.#ask(
      (now) => this.#core.readUse(key, now),
      () => takeUseOfKey(this.#core),
    );
  }

  giveUpTurn(key: Key, since: number): Promise<void> {
    return this.#change((now) => this.#core.giveUpTurn(key, since, now));
  }

  /** Stores the name's kind, and rejects if a sharer has stored another. */
  claimName(): Promise<void> {
    return this.#change((now) => this.#core.claimName(now));
  }

  settings(key?: Key): readonly CoreSettings[] {
    return this.#core.settings(key, this.#link.now());
  }

  refusalForEver(key: Key, costs: Costs): Refusal | undefined {
    return this.#core.refusalForEver(key, this.#link.now(), costs);
  }

  answerAllowanceMs(): number | undefined {
    return this.#core.answerAllowanceMs();
  }

  shardOf(key: string, count: number): number {
    return this.#core.shardOf(key, count);
  }

  readonly #readDecision = (): TakeAnswer => this.#core.takeAnswer() as TakeAnswer;

  readonly #readPage = (): OverridePage => takeOverridePage(this.#core);

  #freeSlots(key: Key, chargedAt: number, costs: Costs): void {
    this.correct(key, chargedAt, costs, this.#costs.withoutSlots(costs)).catch(ignore);
  }

  #decide(submit: Submit, cancellation: Cancellation, undo: (late: TakeAnswer) => void): Promise<TakeAnswer> {
    if (cancellation.aborted) return Promise.reject(cancellation.reason);
    const abortHandler = cancellation.canAbort ? { cancellation, core: this.#core, undo } : undefined;
    return this.#ask(submit, this.#readDecision, abortHandler);
  }

  #change(submit: Submit): Promise<void> {
    return this.#ask(submit, () => void this.#core.takeAnswer());
  }

  #ask<T>(submit: Submit, read: () => T, abortHandler?: AbortHandler<T>): Promise<T> {
    try {
      return Promise.resolve(this.#link.outcome(submit(this.#link.now()), read, abortHandler));
    } catch (thrown) {
      return Promise.reject(scopeError(REDIS_SCOPE_NAME, thrown));
    }
  }
}
