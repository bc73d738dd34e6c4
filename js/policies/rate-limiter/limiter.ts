import { isPromise, isThenable } from '../../common/callbacks.js';
import { type Description, gauge, type LimiterRefusal, queueDepthGauge } from '../../common/description.js';
import { RateLimitRejectedError } from '../../common/errors.js';
import { type OptionNames, warnOfMisspellings } from '../../common/misspellings.js';
import { forwardProxies, rememberSelf, unproxied } from '../../common/proxies.js';
import {
  DESCRIBE,
  HAS_SLOTS,
  IS_IDLE,
  IS_SYNCHRONOUS,
  LEASE,
  LOWER_TO,
  OPEN,
  OPERATIONS,
  PERMIT,
  QUOTAS,
  TAKE_LEASE,
} from '../../common/symbols.js';
import {
  AT_LEAST_ZERO,
  FINITE,
  readFlag,
  readKey,
  readLimitMs,
  readNumber,
  readSignal,
  requireObject,
} from '../../common/validation.js';
import type { CoreSettings } from '../../engine/generated.js';
import { Cancellation } from '../../execution/cancellation.js';
import type { Cost } from '../../execution/types.js';
import { untilAborted } from '../../execution/waits.js';
import { UNSHARED } from '../../scopes/location.js';
import { readScope, type Scope } from '../../scopes/scope.js';
import { HeldLease } from './lease.js';
import { lowerTo } from './lowering.js';
import { MemoryLimiterStore } from './memory-store.js';
import { Permits } from './permits.js';
import { type LimiterDefinition, readSpec } from './spec.js';
import { LIMITER_STATE_KIND } from './state-kind.js';
import type {
  IRateLimiterStrategy,
  Lease,
  LeaseRequest,
  LimiterOptions,
  PermitRequest,
  RateLimitDecision,
} from './types.js';
import type { CheckedRequest, Key, Verdict } from './waiters.js';

/** Stands for the time of a charge that a user's own method has made, which is not known. */
const CHARGED_LONG_AGO = Number.NEGATIVE_INFINITY;

const LEASE_OPTIONS: OptionNames<LeaseRequest> = {
  key: [],
  cost: ['weight', 'points'],
  priority: [],
  tenant: ['tenantId'],
  signal: ['abortSignal'],
  wait: ['waitForPermit'],
  timeoutMs: ['maxWaitMs'],
};

/** @internal One limit as it is in force. `name` is set in a `CombinedLimiter`. */
export interface Quota extends CoreSettings {
  readonly name: string | undefined;
  readonly algorithm: string;
}

function cancellationOf(request: PermitRequest | undefined): Cancellation {
  return Cancellation.of(readSignal(request?.signal));
}

/** What the built-in limiters have in common. */
export abstract class Limiter<TSettings = never, TDecision extends RateLimitDecision = RateLimitDecision>
  implements IRateLimiterStrategy
{
  readonly #definition: LimiterDefinition;
  readonly #scope: Scope | undefined;
  readonly #permits: Permits;
  /** The store, if `acquire` and `take` can be used. */
  readonly #immediate: MemoryLimiterStore | undefined;
  readonly #plainRequest: CheckedRequest;
  /** @internal */
  readonly name: string | undefined;

  static {
    forwardProxies(Limiter, 'acquire', 'take', 'lease', PERMIT, LEASE);
  }

  /** @internal */
  constructor(definition: LimiterDefinition, options: LimiterOptions) {
    rememberSelf(this);
    const { className, limitNames } = definition;
    const scope = readScope(options.scope);
    const spec = readSpec(definition, options, scope);
    const { costs, maxQueue } = spec;
    const store = scope ? scope[OPEN](LIMITER_STATE_KIND, spec) : new MemoryLimiterStore(spec, UNSHARED);
    this.name = options.name ?? undefined;
    this.#permits = new Permits(store, costs, maxQueue, { className, name: this.name, limitNames });
    this.#permits.countRefusal = spec.tracksKeys ? scope?.[OPERATIONS]().refusalCounterOf(spec.name) : undefined;
    this.#immediate = costs.hasSlots ? undefined : this.#permits.memory;
    this.#plainRequest = { key: undefined, costs: costs.ones, priority: 0, tenant: undefined };
    this.#definition = definition;
    this.#scope = scope;
  }

  /** Spends a permit if there is one and nobody waits for it. It throws with a `RedisScope`: use `takeAsync`. */
  acquire(request?: PermitRequest): boolean {
    const self = #permits in this ? this : unproxied<Limiter<TSettings, TDecision>>(this);
    const memory = self.#immediate ?? self.#throwNotImmediate('acquire');
    const permits = self.#permits;
    if (request === undefined && !permits.isObserved && !permits.waiters?.goesBefore(undefined, 0))
      return memory.acquireOne(permits.costs.ones);
    const { key, costs, priority } = self.#check(request);
    const refusal = memory.acquire(key, costs, permits.standing(key, priority));
    permits.conclude(key, refusal);
    return refusal === undefined;
  }

  /** Like `acquire`, but returns the whole decision. It throws with a `RedisScope`: use `takeAsync`. */
  take(request?: PermitRequest): TDecision {
    const self = #permits in this ? this : unproxied<Limiter<TSettings, TDecision>>(this);
    const memory = self.#immediate ?? self.#throwNotImmediate('take');
    const { key, costs, priority } = self.#check(request);
    const permits = self.#permits;
    return permits.decision(key, memory.take(key, costs, permits.standing(key, priority))) as TDecision;
  }

  /** Like `take`, but asynchronous, so it works in every scope. */
  async takeAsync(request?: PermitRequest): Promise<TDecision> {
    if (this.#immediate !== undefined) return this.take(request);
    this.#requireNoSlots('takeAsync');
    const [{ key, costs, priority }, permits] = [this.#check(request), this.#permits];
    const answer = await permits.store.take(key, costs, permits.standing(key, priority), cancellationOf(request));
    return permits.decision(key, answer) as TDecision;
  }

  /** Says whether the request would pass now, and spends nothing. `remaining` is what is left without it. */
  async peek(request?: PermitRequest): Promise<TDecision> {
    const [{ key, costs, priority }, permits] = [this.#check(request), this.#permits];
    const answer = await permits.store.peek(key, costs, permits.standing(key, priority), cancellationOf(request));
    return permits.preview(key, answer) as TDecision;
  }

  /**
   * Waits for a permit, by priority and then in order of arrival. It resolves false as soon as one cannot come within
   * `timeoutMs` (0 means no limit), or if the queue is full. An abort rejects with its reason, and spends nothing unless
   * Redis had already been asked.
   */
  async waitForPermit(timeoutMs?: number, request?: PermitRequest): Promise<boolean> {
    this.#requireNoSlots('waitForPermit');
    return (await this[PERMIT](request, readLimitMs('timeoutMs', timeoutMs), cancellationOf(request))) === undefined;
  }

  /**
   * Gets a call's slots and permits, all at once, to hold until the lease is released. It waits as `waitForPermit` does,
   * unless `wait` is false. A refusal rejects with a `RateLimitRejectedError`.
   */
  async lease(request?: LeaseRequest): Promise<Lease> {
    if (request !== undefined) warnOfMisspellings('lease', request, LEASE_OPTIONS);
    const waitMs = readFlag(request?.wait, true) ? readLimitMs('timeoutMs', request?.timeoutMs) : undefined;
    const pending = this[LEASE](request, waitMs, cancellationOf(request));
    const answer = isPromise(pending) ? await pending : pending;
    if (answer instanceof HeldLease) return answer as HeldLease & Lease;
    throw new RateLimitRejectedError(undefined, answer.retryAfterMs, answer);
  }

  /** Corrects a cost afterwards: spends more, even into debt, or refunds a negative one. A limit left out gets 0. */
  async adjust(cost: Cost, key?: string): Promise<void> {
    const costs = this.#permits.costs.ofAdjustment(cost);
    const checked = readKey('key', key);
    await this.#wakeAfter(this.#permits.store.adjust(checked, costs), checked);
  }

  /**
   * Refuses every sharer's calls for `ms`, as after a 429: for one key, or for all keys if none is given. It never
   * shortens a pause.
   */
  async pause(ms: number, key?: string): Promise<void> {
    const checked = readKey('key', key);
    await this.#wakeAfter(this.#permits.store.pause(checked, readNumber('ms', ms, AT_LEAST_ZERO)), checked, true);
  }

  /** Forgets what was spent and any pause: for one key, or for all keys if none is given. Slots stay held. */
  async reset(key?: string): Promise<void> {
    const checked = readKey('key', key);
    await this.#wakeAfter(this.#permits.store.reset(checked), checked);
  }

  /** Changes the settings given, for every sharer that was constructed with the same ones as this limiter. */
  async configure(settings: TSettings): Promise<void> {
    const changes = this.#definition.readChanges(requireObject('settings', settings as object));
    await this.#wakeAfter(this.#permits.store.configure(changes), undefined);
  }

  /** @internal Gives `undefined` for a permit. Without `waitMs` it does not wait. Not for a limiter with slots. */
  [PERMIT](
    request: PermitRequest | undefined,
    waitMs: number | undefined,
    cancellation: Cancellation,
  ): LimiterRefusal | undefined | Promise<LimiterRefusal | undefined> {
    const self = #permits in this ? this : unproxied<Limiter<TSettings, TDecision>>(this);
    const verdict = self.#obtain(self.#check(request), waitMs, cancellation, request);
    if (typeof verdict === 'number') return undefined;
    if (!isPromise(verdict)) return self.#permits.explain(verdict);
    return verdict.then((later) => (typeof later === 'number' ? undefined : self.#permits.explain(later)));
  }

  /** @internal */
  [LEASE](
    request: PermitRequest | undefined,
    waitMs: number | undefined,
    cancellation: Cancellation,
  ): HeldLease | LimiterRefusal | Promise<HeldLease | LimiterRefusal> {
    const self = #permits in this ? this : unproxied<Limiter<TSettings, TDecision>>(this);
    const checked = self.#check(request);
    const verdict = self.#obtain(checked, waitMs, cancellation, request);
    if (!isPromise(verdict)) return self.#leaseOrRefusal(checked, verdict);
    return verdict.then((later) => self.#leaseOrRefusal(checked, later));
  }

  /** @internal There is a lease if the decision is to allow. */
  async [TAKE_LEASE](request?: PermitRequest): Promise<{ decision: TDecision; lease: HeldLease | undefined }> {
    const [checked, permits] = [this.#check(request), this.#permits];
    const { key, costs, priority } = checked;
    const answer = await permits.store.take(key, costs, permits.standing(key, priority), cancellationOf(request));
    const lease = answer.refusal === undefined ? permits.leaseOf(checked, answer.decidedAt) : undefined;
    return { decision: permits.decision(key, answer) as TDecision, lease };
  }

  /** @internal `most` has an entry for each of `QUOTAS`, which is `Infinity` to leave that limit as it is. */
  [LOWER_TO](most: readonly number[], restoreMs: number | undefined): Promise<void> {
    return lowerTo(this.#permits, most, restoreMs);
  }

  /** @internal */
  [QUOTAS](key?: Key): Quota[] {
    const { limits, limitNames } = this.#definition;
    return this.#permits.store.settings(key).map((settings, index) => ({
      ...settings,
      name: limitNames?.[index],
      algorithm: limits[index]?.algorithm ?? '',
    }));
  }

  /** @internal */
  get [IS_SYNCHRONOUS](): boolean {
    return this.#permits.memory !== undefined;
  }

  /** @internal */
  get [HAS_SLOTS](): boolean {
    return this.#permits.costs.hasSlots;
  }

  /** @internal */
  [DESCRIBE](): Description {
    const { store, memory, costs } = this.#permits;
    const queueDepth = (): number => this.#permits.waiters?.count ?? 0;
    // This throws in a `RedisScope`, so such a limiter reports no sample of the gauge.
    const available = (): number =>
      (memory ?? this.#throwNotImmediate('take')).peek(undefined, costs.zeros, 0).decision.remaining;
    return {
      kind: this.#definition.className,
      role: 'limiter',
      parts: () => (this.#scope ? [this.#scope] : []),
      events: () => [this.#permits.verdictEvent()],
      gauges: () => [
        queueDepthGauge(queueDepth),
        gauge('rate_limiter.available', '{permit}', "A limiter's permits for calls with no key", available),
      ],
      health: async (check) => {
        check.findings.limiters.push({ name: this.name ?? 'default', queueDepth: queueDepth() });
        // A request that costs 0 spends nothing, and fails exactly when a real call would.
        await check.withTimeout(async () => store.take(undefined, costs.zeros, 0, Cancellation.of(undefined)));
        return 'up' as const;
      },
    };
  }

  /** @internal A shared limiter is always idle, since what it has spent stays in the scope. */
  [IS_IDLE](): boolean {
    return this.#scope !== undefined || (this.#permits.memory as MemoryLimiterStore).isIdle();
  }

  /** Throws the signal's reason if the request is aborted. */
  #check(request: PermitRequest | undefined): CheckedRequest {
    if (request == null) return this.#plainRequest;
    const { key, cost, priority, tenant, signal } = requireObject('request', request);
    if (readSignal(signal)?.aborted) throw signal?.reason;
    return {
      key: readKey('key', key),
      costs: this.#permits.costs.ofRequest(cost),
      priority: priority === undefined ? 0 : readNumber('priority', priority, FINITE, 0),
      tenant: tenant === undefined ? undefined : readKey('tenant', tenant),
    };
  }

  /** A caller that may wait first tries an `acquire` that the user has replaced, which is given `request`. */
  #obtain(
    checked: CheckedRequest,
    waitMs: number | undefined,
    cancellation: Cancellation,
    request: PermitRequest | undefined,
  ): Verdict | Promise<Verdict> {
    if (waitMs === undefined || this.acquire === builtInAcquire || this.#permits.costs.hasSlots) {
      return this.#permits.obtain(checked, waitMs, cancellation);
    }
    const joinUnless = (isGranted: unknown): Verdict | Promise<Verdict> =>
      isGranted ? CHARGED_LONG_AGO : this.#permits.join(checked, waitMs, cancellation);
    const answer: unknown = request === undefined ? this.acquire() : this.acquire(request);
    return isThenable(answer) ? untilAborted(answer, cancellation).then(joinUnless) : joinUnless(answer);
  }

  #leaseOrRefusal(request: CheckedRequest, verdict: Verdict): HeldLease | LimiterRefusal {
    return typeof verdict === 'number' ? this.#permits.leaseOf(request, verdict) : this.#permits.explain(verdict);
  }

  #requireNoSlots(method: string): void {
    if (!this.#permits.costs.hasSlots) return;
    throw new TypeError(
      `${method}() cannot be used with a concurrency limit, since nothing would free the slot. Use lease().`,
    );
  }

  #throwNotImmediate(method: string): never {
    this.#requireNoSlots(method);
    throw new TypeError(
      `${method}() cannot answer at once in a RedisScope. Await takeAsync() or waitForPermit() instead.`,
    );
  }

  async #wakeAfter(change: Promise<void> | void, key: Key, isPause = false): Promise<void> {
    if (change !== undefined) await change;
    if (key === undefined) this.#permits.waiters?.wakeAll(isPause);
    else this.#permits.waiters?.wake(key, isPause);
  }

  /** @internal The lease of a permit that a user's own method has granted. It can be charged more, but refunds nothing. */
  static leaseOfUserPermit(limiter: Limiter, request: PermitRequest | undefined): HeldLease {
    const self = unproxied(limiter);
    const checked = self.#check(request);
    return self.#permits.leaseOf(
      { ...checked, costs: self.#permits.costs.withoutSlots(checked.costs) },
      CHARGED_LONG_AGO,
    );
  }
}

const { acquire: builtInAcquire, waitForPermit: builtInWaitForPermit } = Limiter.prototype;

/** @internal Whether a policy may use `PERMIT` or `LEASE`, since the method that it would call is the built-in one. */
export function isBuiltIn(strategy: IRateLimiterStrategy, waits: boolean): strategy is Limiter {
  const isBuiltInMethod = waits ? strategy.waitForPermit === builtInWaitForPermit : strategy.acquire === builtInAcquire;
  return isBuiltInMethod && strategy instanceof Limiter;
}
