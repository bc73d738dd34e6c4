import { callQuietly } from '../common/callbacks.js';
import type { CoreSettings, Pacing, Refusal, SettingsChange, TakeAnswer, WaitQueueCore } from '../engine/generated.js';
import type { Cancellation } from '../execution/cancellation.js';
import type { Costs } from '../policies/rate-limiter/costs.js';
import type { HeldLease } from '../policies/rate-limiter/lease.js';
import type { MemoryLimiterStore } from '../policies/rate-limiter/memory-store.js';
import type { KeyUse, StoredOverride } from '../policies/rate-limiter/override-store.js';
import { RedisSlots } from '../policies/rate-limiter/redis-slots.js';
import type { LimiterSpec, RemoteLimiterStore } from '../policies/rate-limiter/store.js';
import type { Key, Waiters } from '../policies/rate-limiter/waiters.js';
import type { GiveWay } from '../scopes/reader.js';
import { allowingDecider, type Decider, LocalDecider } from './outage-limiter.js';
import { CLOCK_START, type SimulatedLink } from './simulated-link.js';

/** A limiter in a remote `TestScope`. A store in memory plays the server, and its answers come as promises. */
export class SimulatedLimiterStore implements RemoteLimiterStore {
  /** The queue is served at once, so that it needs no timer but `setTimeout`. Its callers still get promises. */
  readonly pacing: Pacing;
  readonly isShared = true;
  readonly #spec: LimiterSpec;
  readonly #server: () => MemoryLimiterStore;
  readonly #link: SimulatedLink;
  readonly #slots: RedisSlots;
  readonly #areLeasesLost: () => boolean;

  /** `server` throws if the name holds another kind. */
  constructor(spec: LimiterSpec, server: () => MemoryLimiterStore, link: SimulatedLink) {
    this.pacing = spec.keepsSpacing ? 'exact' : 'catchUp';
    this.#spec = spec;
    this.#server = server;
    this.#link = link;
    this.#slots = new RedisSlots(link);
    this.#areLeasesLost = spec.costs.hasSlots ? link.watchLeases(spec.leaseMs) : () => false;
  }

  now(): number {
    return this.#link.now();
  }

  async take(key: Key, costs: Costs, priority: number, cancellation: Cancellation): Promise<TakeAnswer> {
    if (cancellation.aborted) throw cancellation.reason;
    const answer = this.#decider().take(key, costs, priority);
    const freeSlots = (): unknown => this.correct(key, answer.decidedAt, costs, this.#spec.costs.withoutSlots(costs));
    return this.#answer(answer, cancellation, freeSlots);
  }

  async peek(key: Key, costs: Costs, priority: number, cancellation: Cancellation): Promise<TakeAnswer> {
    return this.#answer(this.#decider().peek(key, costs, priority), cancellation);
  }

  serve(key: Key, queue: WaitQueueCore, keyId: number): void {
    this.#decider().serve(key, queue, keyId);
  }

  watch(waiters: Pick<Waiters, 'wake' | 'wakeAll'>): () => void {
    return this.#slots.watch(waiters);
  }

  track(_key: Key, chargedAt: number, _costs: Costs, lease: HeldLease): void {
    // Redis never hears of a lease that was granted in an outage, and so cannot lose it.
    if (chargedAt < CLOCK_START) return;
    const free = (): void => void lease.correctTo(lease.readActual(undefined));
    lease.signal.addEventListener('abort', free);
    this.#slots.track(lease, { isLost: this.#areLeasesLost, free });
  }

  async adjust(key: Key, costs: Costs): Promise<void> {
    this.#decider().adjust(key, costs);
  }

  async correct(key: Key, chargedAt: number, charged: Costs, actual: Costs): Promise<void> {
    this.#link.wakeWaiters();
    if (chargedAt < CLOCK_START) {
      if (this.#link.settings.whenUnavailable === 'local') this.#local().correct(key, chargedAt, charged, actual);
      return;
    }
    // In an outage the server hears only of the slots.
    const rates = this.#spec.costs.withoutSlots(charged);
    this.#server().correct(key, chargedAt, charged, this.#link.isDown ? rates : actual);
    if (this.#link.isDown)
      this.#decider().adjust(
        key,
        actual.map((cost, index) => cost - (rates[index] as number)),
      );
  }

  async lowerTo(key: Key, remaining: Costs): Promise<void> {
    this.#decider().lowerTo(key, remaining);
  }

  async pause(key: Key, ms: number): Promise<void> {
    this.#decider().pause(key, ms);
  }

  async reset(key: Key): Promise<void> {
    this.#reachServer().reset(key);
    this.#local().reset(key);
  }

  async configure(changes: readonly SettingsChange[]): Promise<void> {
    this.#reachServer().configure(changes);
  }

  async override(key: Key, changes: readonly SettingsChange[], ttlMs: number): Promise<void> {
    this.#reachServer().override(key, changes, ttlMs);
  }

  async overrides(giveWay: GiveWay): Promise<StoredOverride[]> {
    return this.#reachServer().overrides(giveWay);
  }

  async useOf(key: Key): Promise<KeyUse> {
    return this.#reachServer().useOf(key);
  }

  async giveUpTurn(key: Key, since: number): Promise<void> {
    this.#server().giveUpTurn(key, since);
  }

  settings(key?: Key): readonly CoreSettings[] {
    return this.#server().settings(key);
  }

  /** The queue finds such a cost at its first ask. */
  refusalForEver(): Refusal | undefined {
    return undefined;
  }

  /** An answer never takes time, so no caller needs a timer for it. */
  answerAllowanceMs(): undefined {
    return undefined;
  }

  /** As on Redis, an abort before the answer rejects the call. Its permit stays spent, and its slots are freed. */
  async #answer(answer: TakeAnswer, cancellation: Cancellation, undo?: () => unknown): Promise<TakeAnswer> {
    await undefined;
    if (!cancellation.aborted) return answer;
    if (answer.refusal === undefined) callQuietly(undo, undefined);
    throw cancellation.reason;
  }

  #decider(): Decider {
    if (!this.#link.isDown) return this.#server();
    const { whenUnavailable } = this.#link.settings;
    if (whenUnavailable === 'reject') throw this.#link.error();
    return whenUnavailable === 'local' ? this.#local() : allowingDecider(this.#spec, this.#server(), this.#link);
  }

  #local(): LocalDecider {
    const { name, limits } = this.#spec;
    return this.#link.standInFor(
      ['limiter', name, limits],
      () => new LocalDecider(this.#spec, this.#server(), this.#link),
    );
  }

  /** For a change that is meant for every sharer, whose caller must learn that it reached none. */
  #reachServer(): MemoryLimiterStore {
    this.#link.requireUp();
    return this.#server();
  }
}
