// Decides for a remote `TestScope`'s limiter in an outage, as src/state/kinds/limiter/redis does for a `RedisScope`.
// Unshared cores make the decisions. The tests run the same cases on both scopes, so that the two stay alike.
import type { CoreSettings, LimitSpec, TakeAnswer, WaitQueueCore } from '../engine/generated.js';
import type { Costs } from '../policies/rate-limiter/costs.js';
import { MemoryLimiterStore } from '../policies/rate-limiter/memory-store.js';
import type { LimiterSpec } from '../policies/rate-limiter/store.js';
import type { Key } from '../policies/rate-limiter/waiters.js';
import { UNSHARED } from '../scopes/location.js';
import type { SimulatedLink } from './simulated-link.js';

/** What a limiter's store is asked for callers, whether or not Redis answers. */
export interface Decider {
  take(key: Key, costs: Costs, priority: number): TakeAnswer;
  peek(key: Key, costs: Costs, priority: number): TakeAnswer;
  serve(key: Key, queue: WaitQueueCore, keyId: number): void;
  adjust(key: Key, costs: Costs): void;
  lowerTo(key: Key, remaining: Costs): void;
  pause(key: Key, ms: number): void;
}

/** A cost that exceeds only this thread's share is told to come back this soon, since Redis may be back by then. */
const RETRY_SOON_MS = 1000;

const BOUNDLESS: CoreSettings = { limit: 1e9, periodMs: 1, burst: 1e9, initial: 1e9 };

function unsharedStore(
  spec: LimiterSpec,
  now: () => number,
  settingsOf: (limit: LimitSpec, index: number) => CoreSettings,
): MemoryLimiterStore {
  const limits = spec.limits.map((limit, index) => ({ ...limit, settings: settingsOf(limit, index) }));
  return new MemoryLimiterStore({ ...spec, limits }, { ...UNSHARED, now });
}

/** A share leaves room for one permit at least, or it would refuse every call. */
function shareOf({ algorithm }: LimitSpec, settings: CoreSettings, share: number): CoreSettings {
  const whole = (permits: number): number => Math.max(permits * share, Math.min(permits, 1));
  const limit = algorithm === 'gcra' || algorithm === 'tokenBucket' ? settings.limit * share : whole(settings.limit);
  return { ...settings, limit, burst: whole(settings.burst), initial: whole(settings.initial) };
}

function capacityOf(settings: CoreSettings | undefined): number {
  return settings?.burst || (settings?.limit ?? 0);
}

/** How long ago the current window or refill interval began, for a limit that will be whole again in `resetMs`. */
function periodAgeMs(algorithm: LimitSpec['algorithm'], periodMs: number, resetMs: number): number {
  if (algorithm === 'gcra' || resetMs === 0 || !Number.isFinite(resetMs + periodMs)) return 0;
  return algorithm === 'tokenBucket'
    ? (periodMs - (resetMs % periodMs)) % periodMs || 0
    : Math.max(periodMs - resetMs, 0);
}

function withWait(answer: TakeAnswer, allowed: boolean, retryAfterMs: number): TakeAnswer {
  const change = <T extends { allowed: boolean }>(it: T): T => (it.allowed ? it : { ...it, allowed, retryAfterMs });
  const refusal = allowed ? undefined : answer.refusal && { ...answer.refusal, retryAfterMs, recheckMs: retryAfterMs };
  return { ...answer, refusal, decision: change(answer.decision), limits: answer.limits?.map(change) };
}

/** Under `'allow'`: grants everything, with the figures of a limit from which nothing else has been spent. */
export function allowingDecider(spec: LimiterSpec, server: MemoryLimiterStore, link: SimulatedLink): Decider {
  const unspent = (key: Key): MemoryLimiterStore =>
    unsharedStore(spec, link.now, (_, index) => server.settings(key)[index] as CoreSettings);
  return {
    take: (key, costs) => withWait(unspent(key).take(key, costs, 1), true, 0),
    peek: (key, costs) => withWait(unspent(key).peek(key, costs, 1), true, 0),
    serve: (key, queue, keyId) => unsharedStore(spec, link.now, () => BOUNDLESS).serve(key, queue, keyId),
    adjust() {},
    lowerTo() {},
    pause() {},
  };
}

/** Under `'local'`: goes on with a share of the limits, from what each key had spent. It is kept between outages. */
export class LocalDecider implements Decider {
  readonly #spec: LimiterSpec;
  readonly #server: MemoryLimiterStore;
  readonly #link: SimulatedLink;
  /** Each key has a store of its own, since an override can give it settings of its own. */
  readonly #keys = new Map<Key, { store: MemoryLimiterStore; outage: number }>();
  /** The end of a pause of all keys that was made in an outage. */
  #pausedUntil = 0;

  constructor(spec: LimiterSpec, server: MemoryLimiterStore, link: SimulatedLink) {
    this.#spec = spec;
    this.#server = server;
    this.#link = link;
  }

  take(key: Key, costs: Costs, priority: number): TakeAnswer {
    return this.#untilRedisIsBack(
      key,
      costs,
      this.#withServersSlots(key, (store) => store.take(key, costs, priority)),
    );
  }

  peek(key: Key, costs: Costs, priority: number): TakeAnswer {
    return this.#untilRedisIsBack(
      key,
      costs,
      this.#withServersSlots(key, (store) => store.peek(key, costs, priority)),
    );
  }

  serve(key: Key, queue: WaitQueueCore, keyId: number): void {
    this.#withServersSlots(key, (store) => store.serve(key, queue, keyId));
  }

  adjust(key: Key, costs: Costs): void {
    this.#storeFor(key).adjust(key, costs);
  }

  /** For a charge that this decider made. */
  correct(key: Key, chargedAt: number, charged: Costs, actual: Costs): void {
    this.#keys.get(key)?.store.correct(key, chargedAt, charged, actual);
  }

  lowerTo(key: Key, remaining: Costs): void {
    this.#storeFor(key).lowerTo(
      key,
      remaining.map((permits) => permits * this.#link.settings.localShare),
    );
  }

  pause(key: Key, ms: number): void {
    if (key !== undefined) {
      this.#storeFor(key).pause(key, ms);
      return;
    }
    this.#pausedUntil = Math.max(this.#pausedUntil, this.#link.now() + ms);
    for (const { store } of this.#keys.values()) store.pause(undefined, ms);
  }

  reset(key: Key): void {
    if (key === undefined) this.#pausedUntil = 0;
    for (const [other, { store }] of this.#keys) if (key === undefined || other === key) store.reset(undefined);
  }

  /** The key's store. At its first use in each outage, it takes over the key's settings, spending and pause. */
  #storeFor(key: Key): MemoryLimiterStore {
    const known = this.#keys.get(key);
    if (known?.outage === this.#link.outageCount) return known.store;
    const { used, settings, pausedMs } = this.#server.useOf(key);
    const { limits, costs } = this.#spec;
    const own = limits.map((limit, index) =>
      shareOf(limit, settings[index] as CoreSettings, this.#link.settings.localShare),
    );
    const owed = costs
      .withoutSlots(used)
      .map((permits, index) => permits * (capacityOf(own[index]) / capacityOf(settings[index]) || 0));
    const store = known?.store ?? this.#newStore(key, own, owed);
    if (known !== undefined) {
      store.configure(own);
      const owedAlready = store.useOf(key).used;
      store.adjust(
        key,
        owed.map((permits, index) => Math.max(permits - (owedAlready[index] as number), 0)),
      );
    }
    store.pause(key, Math.max(pausedMs, this.#pausedUntil - this.#link.now()));
    this.#keys.set(key, { store, outage: this.#link.outageCount });
    return store;
  }

  /** The store's clock starts in the past, so that each limit is charged when its window or its refill interval began. */
  #newStore(key: Key, own: CoreSettings[], owed: Costs): MemoryLimiterStore {
    const { decision, limits: decisions = [decision] } = this.#server.peek(key, this.#spec.costs.zeros, 1);
    const agesMs = this.#spec.limits.map(({ algorithm }, index) =>
      periodAgeMs(algorithm, own[index]?.periodMs as number, decisions[index]?.resetMs as number),
    );
    const oldestFirst = [...agesMs.entries()].sort(([, first], [, second]) => second - first);
    let lagMs = Math.max(...agesMs);
    const store = unsharedStore(
      this.#spec,
      () => this.#link.now() - lagMs,
      (_, index) => own[index] as CoreSettings,
    );
    for (const [limit, ageMs] of oldestFirst) {
      lagMs = ageMs;
      store.adjust(
        key,
        owed.map((permits, index) => (index === limit ? permits : 0)),
      );
    }
    lagMs = 0;
    return store;
  }

  /** Adds the slots that the server has granted for the length of one decision, since only the server is told of their release. */
  #withServersSlots<T>(key: Key, decide: (store: MemoryLimiterStore) => T): T {
    const store = this.#storeFor(key);
    const { costs, limits } = this.#spec;
    if (!costs.hasSlots) return decide(store);
    const held = this.#server
      .useOf(key)
      .used.map((used, index) => (limits[index]?.algorithm === 'concurrency' ? used : 0));
    store.correct(key, 0, costs.zeros, held);
    try {
      return decide(store);
    } finally {
      store.correct(key, 0, held, costs.zeros);
    }
  }

  #untilRedisIsBack(key: Key, costs: Costs, answer: TakeAnswer): TakeAnswer {
    const isForEver = ({ refusal }: TakeAnswer): boolean => refusal?.retryAfterMs === Number.POSITIVE_INFINITY;
    return isForEver(answer) && !isForEver(this.#server.peek(key, costs, 1))
      ? withWait(answer, false, RETRY_SOON_MS)
      : answer;
  }
}
