import { isPromise } from '../../common/callbacks.js';
import type { LimiterRefusal, ReportedEvent } from '../../common/description.js';
import { type PolicyEvent, PolicyEventEmitter } from '../../common/events.js';
import type { Refusal, TakeAnswer } from '../../engine/generated.js';
import type { Cancellation } from '../../execution/cancellation.js';
import { emitWarning } from '../../platform/index.js';
import type { CostReader, Costs } from './costs.js';
import { toDecision } from './decision.js';
import { HeldLease, type Lender } from './lease.js';
import { MemoryLimiterStore } from './memory-store.js';
import type { RemoteLimiterStore } from './store.js';
import { takeWithin } from './take-within.js';
import type { RateLimitDecision } from './types.js';
import { type CheckedRequest, type Key, type Verdict, Waiters } from './waiters.js';

/** The priority that a store is given for a caller behind its own thread's waiters. */
const BEHIND_QUEUE = Number.NEGATIVE_INFINITY;

/** How errors, warnings and decisions name a limiter and its limits. */
export interface LimiterNames {
  readonly className: string;
  readonly name: string | undefined;
  readonly limitNames: readonly string[] | undefined;
}

/** Gets one limiter's permits, from its store or through its queue. Its input has been checked. */
export class Permits implements Lender {
  readonly store: MemoryLimiterStore | RemoteLimiterStore;
  /** The store, if it answers at once. */
  readonly memory: MemoryLimiterStore | undefined;
  readonly costs: CostReader;
  /** Made for the first caller that waits. */
  waiters: Waiters | undefined;
  /** Set with `trackKeys`. */
  countRefusal: ((key: string) => void) | undefined;
  readonly #maxQueue: number;
  readonly #names: LimiterNames;
  #hasWarnedOfKeys = false;
  /** Made for the first observer. */
  #verdicts: PolicyEventEmitter<ReportedEvent> | undefined;

  constructor(store: Permits['store'], costs: CostReader, maxQueue: number, names: LimiterNames) {
    this.store = store;
    this.memory = store instanceof MemoryLimiterStore ? store : undefined;
    this.costs = costs;
    this.#maxQueue = maxQueue;
    this.#names = names;
  }

  get isObserved(): boolean {
    return this.#verdicts?.isObserved === true;
  }

  /** Announces each caller's permit or refusal. */
  verdictEvent(): PolicyEvent<ReportedEvent> {
    this.#verdicts ??= new PolicyEventEmitter();
    return this.#verdicts.subscribe;
  }

  /** The priority to give the store. */
  standing(key: Key, priority: number): number {
    return this.waiters?.goesBefore(key, priority) ? BEHIND_QUEUE : priority;
  }

  /** Without `waitMs`, it does not wait. */
  obtain(request: CheckedRequest, waitMs: number | undefined, cancellation: Cancellation): Verdict | Promise<Verdict> {
    const verdict = this.#obtain(request, waitMs, cancellation);
    return this.isObserved || this.countRefusal ? this.#announced(request.key, verdict) : verdict;
  }

  /** Queues a caller without asking the store first. */
  join(request: CheckedRequest, waitMs: number, cancellation: Cancellation): Verdict | Promise<Verdict> {
    const verdict = this.#join(request, waitMs, cancellation);
    return this.isObserved || this.countRefusal ? this.#announced(request.key, verdict) : verdict;
  }

  leaseOf({ key, costs }: CheckedRequest, chargedAt: number): HeldLease {
    const lease = new HeldLease(this, key, costs, chargedAt);
    if (this.memory === undefined && this.costs.hasSlots) {
      (this.store as RemoteLimiterStore).track(key, chargedAt, costs, lease);
    }
    return lease;
  }

  correct(key: Key, chargedAt: number, charged: Costs, actual: Costs): Promise<void> | void {
    const change = this.store.correct(key, chargedAt, charged, actual);
    // A remote store keeps the order of requests, so the next ask need not wait for the answer.
    this.waiters?.wake(key);
    return change;
  }

  decision(key: Key, answer: TakeAnswer): RateLimitDecision {
    const refusal = answer.refusal && this.#deferred(key, answer.refusal);
    this.conclude(key, refusal);
    return toDecision(answer, refusal, this.#names.limitNames);
  }

  /** The decision for a caller that only looks, and so is neither admitted nor refused. */
  preview(key: Key, answer: TakeAnswer): RateLimitDecision {
    return toDecision(answer, answer.refusal && this.#deferred(key, answer.refusal), this.#names.limitNames);
  }

  /** Counts and announces how a caller's request ended: with a refusal, or with `undefined` for a permit. */
  conclude(key: Key, refusal: Refusal | undefined): void {
    if (refusal !== undefined) {
      this.notice(refusal);
      if (key !== undefined) this.countRefusal?.(key);
    }
    if (!this.isObserved) return;
    this.#verdicts?.emit(
      refusal ? { event: 'rejected', key, refusal: this.explain(refusal) } : { event: 'admitted', key },
    );
  }

  explain(refusal: Refusal): LimiterRefusal {
    this.notice(refusal);
    const { retryAfterMs, reason, limit } = refusal;
    const limitName = reason === 'limit' ? this.#names.limitNames?.[limit] : undefined;
    return { retryAfterMs, reason, limiterName: this.#names.name, limitName };
  }

  /** Warns once if the refusal shows that the table is full. */
  notice({ reason }: Refusal): void {
    if (reason !== 'tooManyKeys' || this.#hasWarnedOfKeys) return;
    this.#hasWarnedOfKeys = true;
    const { className, name } = this.#names;
    const limiter = name === undefined ? className : `${className} ${JSON.stringify(name)}`;
    emitWarning(
      `The ${limiter} has no room for more keys, and refuses new ones until others fall idle. ` +
        'Raise its maxKeys, or free the storage of its scope.',
      'POLLY_TOO_MANY_KEYS',
    );
  }

  #announced(key: Key, verdict: Verdict | Promise<Verdict>): Verdict | Promise<Verdict> {
    if (isPromise(verdict)) return verdict.then((later) => this.#announced(key, later));
    this.conclude(key, typeof verdict === 'number' ? undefined : verdict);
    return verdict;
  }

  #obtain(request: CheckedRequest, waitMs: number | undefined, cancellation: Cancellation): Verdict | Promise<Verdict> {
    if (this.memory === undefined) return this.#obtainRemotely(request, waitMs, cancellation);
    const { key, costs, priority } = request;
    const { refusal, chargedAt } = this.memory.charge(key, costs, this.standing(key, priority));
    return refusal === undefined ? chargedAt : this.#queueAfter(refusal, request, waitMs, cancellation);
  }

  #join(request: CheckedRequest, waitMs: number, cancellation: Cancellation): Refusal | Promise<Verdict> {
    return this.#queue().join(request, this.#queue().time() + waitMs, cancellation);
  }

  #obtainRemotely(
    request: CheckedRequest,
    waitMs: number | undefined,
    cancellation: Cancellation,
  ): Verdict | Promise<Verdict> {
    const store = this.store as RemoteLimiterStore;
    const { key, costs } = request;
    const priority = this.standing(key, request.priority);
    if (waitMs === undefined) {
      const answer = store.take(key, costs, priority, cancellation);
      return answer.then(({ refusal, decidedAt }) => (refusal ? this.#deferred(key, refusal) : decidedAt));
    }
    // Behind waiters a caller would only be refused, so it is spared that round trip.
    if (priority === BEHIND_QUEUE && costs.some((cost) => cost > 0)) {
      return store.refusalForEver(key, costs) ?? this.#join(request, waitMs, cancellation);
    }
    const endsAt = this.#queue().time() + waitMs;
    return takeWithin(store, request, waitMs, cancellation).then((verdict) =>
      typeof verdict === 'number'
        ? verdict
        : this.#queueAfter(verdict, request, endsAt - this.#queue().time(), cancellation),
    );
  }

  /** Queues a caller that was refused, unless its permit cannot come within `waitMs`. */
  #queueAfter(
    refusal: Refusal,
    request: CheckedRequest,
    waitMs: number | undefined,
    cancellation: Cancellation,
  ): Verdict | Promise<Verdict> {
    if (waitMs === undefined || refusal.recheckMs > waitMs || !Number.isFinite(refusal.recheckMs)) {
      return this.#deferred(request.key, refusal);
    }
    this.notice(refusal);
    const joined = this.#join(request, waitMs, cancellation);
    if (isPromise(joined)) return joined;
    return { ...joined, retryAfterMs: Math.max(joined.retryAfterMs, refusal.retryAfterMs) };
  }

  #deferred(key: Key, refusal: Refusal): Refusal {
    return this.waiters?.defer(key, refusal) ?? refusal;
  }

  #queue(): Waiters {
    this.waiters ??= new Waiters(this.store, this.#maxQueue, this.costs);
    return this.waiters;
  }
}
