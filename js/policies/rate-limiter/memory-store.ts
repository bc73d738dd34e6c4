import { ignore } from '../../common/callbacks.js';
import {
  type Charge,
  type CoreSettings,
  LimiterCore,
  type Pacing,
  type Refusal,
  type SettingsChange,
  type TakeAnswer,
  type WaitQueueCore,
} from '../../engine/generated.js';
import { listOverrides, setOverride, type UseOfKeys, useOfKey, useOfKeys } from '../../engine/overrides.js';
import { inScope, type StateLocation, scopeError, UNSHARED } from '../../scopes/location.js';
import type { GiveWay } from '../../scopes/reader.js';
import type { Costs } from './costs.js';
import type { KeyUse, OverrideStore, StoredOverride } from './override-store.js';
import { PrepaidPermits } from './prepaid-permits.js';
import { SlotWatcher } from './slot-watch.js';
import { type LimiterSpec, MAX_KEYS } from './store.js';
import type { Key, QueueStore, Waiters } from './waiters.js';

const DEFAULT_MAX_KEYS = 1_000_000;

/** A limiter's state in memory: the limiter's own, or a scope's. It has `RemoteLimiterStore`'s methods, synchronously. */
export class MemoryLimiterStore implements QueueStore, OverrideStore {
  readonly pacing: Pacing;
  readonly isShared: boolean;
  readonly #core: LimiterCore;
  readonly #location: StateLocation;
  readonly #prepaid: PrepaidPermits | undefined;
  readonly #watcher: SlotWatcher | undefined;
  /** The list that `correct` gives the core: each charge, then each actual cost. */
  readonly #correction: number[];

  constructor(spec: LimiterSpec, location: StateLocation) {
    const { name, kind, limits, keepsSpacing, reservedShare, leaseMs } = spec;
    const maxKeys = Math.min(spec.maxKeys ?? location.defaultMaxKeys ?? DEFAULT_MAX_KEYS, MAX_KEYS);
    this.#core = inScope(
      location.name,
      () => new LimiterCore(location.scope, name, kind, limits, { maxKeys, reservedShare, leaseMs }, location.now()),
    );
    this.#location = location;
    this.pacing = keepsSpacing ? 'exact' : 'catchUp';
    this.isShared = location !== UNSHARED;
    this.#prepaid = location === UNSHARED && kind === 'tokenBucket' ? new PrepaidPermits() : undefined;
    this.#watcher = this.isShared && spec.costs.hasSlots ? new SlotWatcher(this.#core) : undefined;
    this.#correction = [...spec.costs.zeros, ...spec.costs.zeros];
  }

  now(): number | undefined {
    return this.#location.now();
  }

  /** The fast path for a direct caller with no key. `unitCosts` is 1 for each limit. */
  acquireOne(unitCosts: Costs): boolean {
    const prepaid = this.#prepaid;
    if (prepaid === undefined) return this.#acquireAt(this.#location.now(), undefined, unitCosts, 0) === undefined;
    const now = Date.now();
    if (prepaid.covers(now)) return prepaid.use();
    this.#settlePrepaid();
    const isGranted = this.#acquireAt(now, undefined, unitCosts, 0) === undefined;
    prepaid.renew(this.#core.prepay(now), now);
    return isGranted;
  }

  /** `undefined` for a permit. */
  acquire(key: Key, costs: Costs, priority: number): Refusal | undefined {
    this.#settlePrepaid();
    return this.#acquireAt(this.#location.now(), key, costs, priority);
  }

  charge(key: Key, costs: Costs, priority: number): Charge {
    this.#settlePrepaid();
    try {
      return this.#core.charge(key, priority, this.#location.now(), costs);
    } catch (thrown) {
      throw scopeError(this.#location.name, thrown);
    }
  }

  correct(key: Key, chargedAt: number, charged: Costs, actual: Costs): void {
    this.#settlePrepaid();
    const correction = this.#correction;
    for (let index = 0; index < charged.length; index++) {
      correction[index] = charged[index] as number;
      correction[charged.length + index] = actual[index] as number;
    }
    try {
      this.#core.correct(key, chargedAt, this.#location.now(), correction);
    } catch (thrown) {
      throw scopeError(this.#location.name, thrown);
    }
  }

  watch(waiters: Pick<Waiters, 'wakeAll'>): () => void {
    return this.#watcher?.start(waiters) ?? ignore;
  }

  lowerTo(key: Key, remaining: Costs): void {
    this.#ask((now) => this.#core.lowerTo(key, remaining, now));
  }

  take(key: Key, costs: Costs, priority: number): TakeAnswer {
    this.#settlePrepaid();
    try {
      return this.#core.take(key, priority, this.#location.now(), costs);
    } catch (thrown) {
      throw scopeError(this.#location.name, thrown);
    }
  }

  peek(key: Key, costs: Costs, priority: number): TakeAnswer {
    return this.#ask((now) => this.#core.peek(key, priority, now, costs));
  }

  serve(key: Key, queue: WaitQueueCore, keyId: number): void {
    if (this.#watcher !== undefined) this.#watcher.asks++;
    this.#ask((now) => this.#core.serve(key, queue, keyId, now));
  }

  /** Only for an unshared limiter: whether no key owes anything or is paused. */
  isIdle(): boolean {
    return this.#ask((now) => this.#core.isIdle(now));
  }

  adjust(key: Key, costs: Costs): void {
    this.#ask((now) => this.#core.adjust(key, costs, now));
  }

  pause(key: Key, ms: number): void {
    this.#ask((now) => this.#core.pause(key, ms, now));
  }

  reset(key: Key): void {
    this.#ask((now) => this.#core.reset(key, now));
  }

  configure(changes: readonly SettingsChange[]): void {
    this.#ask((now) => this.#core.configure(changes, now));
  }

  giveUpTurn(key: Key, since: number): void {
    this.#ask((now) => this.#core.giveUpTurn(key, since, now));
  }

  override(key: Key, changes: readonly SettingsChange[], ttlMs: number): void {
    this.#ask((now) => setOverride(this.#core, key, changes, ttlMs, now));
  }

  async overrides(giveWay: GiveWay): Promise<StoredOverride[]> {
    const pages = await this.#readPages((page, now) => listOverrides(this.#core, page, now), giveWay);
    return pages.flatMap(({ overrides }) => overrides);
  }

  useOf(key: Key): KeyUse {
    return this.#ask((now) => useOfKey(this.#core, key, now));
  }

  /** For each page of keys, how many owe something, and the most that any of them has used of each limit. */
  useOfKeys(giveWay: GiveWay): Promise<UseOfKeys[]> {
    return this.#readPages((page, now) => useOfKeys(this.#core, page, now), giveWay);
  }

  settings(key?: Key): readonly CoreSettings[] {
    return this.#ask((now) => this.#core.settings(key, now));
  }

  async #readPages<Page extends { hasMore: boolean }>(
    read: (page: number, now: number | undefined) => Page,
    giveWay: GiveWay,
  ): Promise<Page[]> {
    const pages: Page[] = [];
    for (;;) {
      const page = this.#ask((now) => read(pages.length, now));
      pages.push(page);
      if (!page.hasMore) return pages;
      await giveWay();
    }
  }

  #ask<T>(step: (now: number | undefined) => T): T {
    this.#settlePrepaid();
    return inScope(this.#location.name, () => step(this.#location.now()));
  }

  /** Charges the core for the prepaid permits that were used. Must run before any other request to the core. */
  #settlePrepaid(): void {
    if (this.#prepaid === undefined) return;
    const used = this.#prepaid.end();
    if (used > 0) this.#acquireAt(this.#prepaid.startedAt, undefined, [used], 0);
  }

  #acquireAt(now: number | undefined, key: Key, costs: Costs, priority: number): Refusal | undefined {
    try {
      return this.#core.acquire(key, priority, now, costs);
    } catch (thrown) {
      throw scopeError(this.#location.name, thrown);
    }
  }
}
