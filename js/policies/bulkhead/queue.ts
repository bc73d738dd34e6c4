import { startTimer, stopTimer, type Timer } from '../../common/timers.js';
import { BulkheadCore, type LimitBounds, type SampleKind } from '../../engine/generated.js';
import type { Cancellation } from '../../execution/cancellation.js';
import type { Execution } from '../../execution/execution.js';
import type { Cost } from '../../execution/types.js';

/** What `enter` returns in place of a ticket. */
export const ADMITTED = -1;
export const REFUSED = -2;

/** A timer costs as much as the rest of a wait, so once a queue is longer than this, this many waiters share one. */
const WAITERS_PER_TIMER = 32;

/** How a wait ends without a slot. A `'dropped'` waiter lost its place in a full queue to a call that ranks higher. */
export type WaitRefusal = 'expired' | 'dropped' | 'aborted';

interface Waiter {
  readonly ticket: number;
  readonly resolve: (refusal: WaitRefusal | undefined) => void;
  readonly cancellation: Cancellation | undefined;
  onAbort: (() => void) | undefined;
  expiry: Expiry | undefined;
}

/** The timer of waiters whose time ends in the same millisecond. */
interface Expiry {
  readonly at: number | undefined;
  readonly timer: Timer;
  readonly waiters: Waiter[];
  waiting: number;
}

/** What a call's turn costs its tenant: its cost, or the largest in its record. A cost that is no number counts as 1. */
function turnCost(cost: Cost | undefined): number {
  const costs = (typeof cost === 'object' && cost !== null ? Object.values(cost) : [cost ?? 1]).map(Number);
  const largest = costs.reduce((most, each) => Math.max(most, each), 0);
  return largest > 0 ? largest : 1;
}

/** The bulkhead's core, with a promise for each of its waiters. */
export class BulkheadQueue {
  readonly #core: BulkheadCore;
  /** Indexed by ticket. */
  #waiters: (Waiter | undefined)[] = [];
  #waiting = 0;
  #newestExpiry: Expiry | undefined;

  constructor(maxConcurrent: number, maxQueue: number) {
    this.#core = new BulkheadCore(maxConcurrent, maxQueue);
  }

  get active(): number {
    return this.#core.active();
  }

  get queued(): number {
    return this.#core.queued();
  }

  /** `ADMITTED`, `REFUSED`, or a ticket that must be passed to `wait` at once. */
  enter(mayWait: boolean): number {
    const { isRefused, ticket } = this.#core.enter(mayWait);
    return isRefused ? REFUSED : (ticket ?? ADMITTED);
  }

  /** Like `enter`, and ranks the call by its priority, its tenant and its cost. */
  enterAs({ priority, tenant, cost }: Execution, mayWait: boolean): number {
    if (!priority && tenant === undefined && cost === undefined) return this.enter(mayWait);
    const { isRefused, ticket, dropped } = this.#core.enterRanked(mayWait, priority ?? 0, turnCost(cost), tenant);
    if (dropped !== undefined) this.#remove(dropped).resolve('dropped');
    return isRefused ? REFUSED : (ticket ?? ADMITTED);
  }

  /** Keeps the slots that are held and the waiters. With `bounds`, the limit finds its own value. Returns the limit. */
  resize(maxConcurrent: number, maxQueue: number, bounds: LimitBounds | undefined): number {
    const limit = this.#core.resize(maxConcurrent, maxQueue, bounds);
    const ticket = this.#core.admitWaiter();
    if (ticket !== undefined) this.#admitFrom(ticket);
    return limit;
  }

  /**
   * Resolves with `undefined` once a slot is held, or with a refusal. The cancellation must not have aborted yet.
   * Passing `now` lets waiters with the same deadline share a timer.
   */
  wait(
    ticket: number,
    cancellation: Cancellation | undefined,
    timeoutMs: number,
    now?: number,
  ): Promise<WaitRefusal | undefined> {
    return new Promise((resolve) => {
      const waiter: Waiter = { ticket, resolve, cancellation, onAbort: undefined, expiry: undefined };
      this.#waiters[ticket] = waiter;
      this.#waiting++;
      if (timeoutMs !== Number.POSITIVE_INFINITY)
        this.#expireAfter(waiter, timeoutMs, now === undefined ? undefined : now + timeoutMs);
      if (!cancellation?.canAbort) return;
      waiter.onAbort = () => this.#cancel(waiter) && resolve('aborted');
      cancellation.addListener(waiter.onAbort);
    });
  }

  /** Passes a slot to the first waiter, or frees it. False if none was held. */
  release(): boolean {
    const { isRefused, ticket } = this.#core.release();
    if (ticket !== undefined) this.#remove(ticket).resolve(undefined);
    return !isRefused;
  }

  /** Like `release`, and adapts the limit to how the call ended. Returns the limit. */
  releaseSampled(kind: SampleKind, latencyMs: number, now: number): number {
    const { ticket, limit } = this.#core.releaseSampled(kind, latencyMs, now);
    if (ticket !== undefined) this.#admitFrom(ticket);
    return limit;
  }

  #admitFrom(first: number): void {
    for (let ticket: number | undefined = first; ticket !== undefined; ticket = this.#core.admitWaiter()) {
      this.#remove(ticket).resolve(undefined);
    }
  }

  #expireAfter(waiter: Waiter, timeoutMs: number, at: number | undefined): void {
    let expiry = this.#newestExpiry;
    if (
      at === undefined ||
      expiry?.at !== at ||
      this.#waiting <= WAITERS_PER_TIMER ||
      expiry.waiters.length >= WAITERS_PER_TIMER
    ) {
      const waiters: Waiter[] = [];
      const timer = startTimer(() => {
        for (const late of waiters) if (this.#cancel(late)) late.resolve('expired');
      }, timeoutMs);
      expiry = { at, timer, waiters, waiting: 0 };
      this.#newestExpiry = expiry;
    }
    expiry.waiters.push(waiter);
    expiry.waiting++;
    waiter.expiry = expiry;
  }

  /** False if the waiter has left already. */
  #cancel(waiter: Waiter): boolean {
    if (this.#waiters[waiter.ticket] !== waiter) return false;
    this.#core.cancel(waiter.ticket);
    this.#remove(waiter.ticket);
    return true;
  }

  #remove(ticket: number): Waiter {
    const waiter = this.#waiters[ticket] as Waiter;
    const { expiry, onAbort, cancellation } = waiter;
    this.#waiters[ticket] = undefined;
    if (--this.#waiting === 0) this.#waiters = [];
    if (expiry !== undefined && --expiry.waiting === 0) {
      stopTimer(expiry.timer);
      if (expiry === this.#newestExpiry) this.#newestExpiry = undefined;
    }
    if (onAbort !== undefined) cancellation?.removeListener(onAbort);
    return waiter;
  }
}
