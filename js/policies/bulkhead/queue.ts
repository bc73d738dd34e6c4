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

export interface Waiter {
  readonly ticket: number;
  readonly cancellation: Cancellation | undefined;
  /** Only the queue uses this field and the next. */
  onAbort: (() => void) | undefined;
  expiry: Expiry | undefined;
  /** Called once. Without a refusal, the waiter now holds a slot. It must run no user's code. */
  end(refusal: WaitRefusal | undefined): void;
}

/** The timer of waiters whose time ends in the same millisecond. */
interface Expiry {
  readonly at: number;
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

/** The bulkhead's core, and its waiters. */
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

  /** `ADMITTED`, `REFUSED`, or a ticket that must be passed to `add` or `wait` at once. */
  enter(mayWait: boolean): number {
    const { isRefused, ticket } = this.#core.enter(mayWait);
    return isRefused ? REFUSED : (ticket ?? ADMITTED);
  }

  /** Like `enter`, and ranks the call by its priority, its tenant and its cost. */
  enterAs({ priority, tenant, cost }: Execution, mayWait: boolean): number {
    if (!priority && tenant === undefined && cost === undefined) return this.enter(mayWait);
    const { isRefused, ticket, dropped } = this.#core.enterRanked(mayWait, priority ?? 0, turnCost(cost), tenant);
    if (dropped !== undefined) this.#remove(dropped).end('dropped');
    return isRefused ? REFUSED : (ticket ?? ADMITTED);
  }

  /** Keeps the slots that are held and the waiters. With `bounds`, the limit finds its own value. Returns the limit. */
  resize(maxConcurrent: number, maxQueue: number, bounds: LimitBounds | undefined): number {
    const limit = this.#core.resize(maxConcurrent, maxQueue, bounds);
    const ticket = this.#core.admitWaiter();
    if (ticket !== undefined) this.#admitFrom(ticket);
    return limit;
  }

  /** The waiter must not have aborted yet. Waiters whose `now` and `timeoutMs` are the same may share a timer. */
  add(waiter: Waiter, timeoutMs: number, now: number): void {
    this.#waiters[waiter.ticket] = waiter;
    this.#waiting++;
    if (timeoutMs !== Number.POSITIVE_INFINITY) this.#expireAfter(waiter, timeoutMs, now + timeoutMs);
    if (waiter.cancellation?.canAbort) this.#endAtAbort(waiter, waiter.cancellation);
  }

  /** Waits with no time limit. Resolves with `undefined` once a slot is held. */
  wait(ticket: number, cancellation: Cancellation): Promise<WaitRefusal | undefined> {
    return new Promise((end) =>
      this.add({ ticket, cancellation, end, onAbort: undefined, expiry: undefined }, Number.POSITIVE_INFINITY, 0),
    );
  }

  /** Passes a slot to the first waiter, or frees it. False if none was held. */
  release(): boolean {
    const { isRefused, ticket } = this.#core.release();
    if (ticket !== undefined) this.#remove(ticket).end(undefined);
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
      this.#remove(ticket).end(undefined);
    }
  }

  #endAtAbort(waiter: Waiter, cancellation: Cancellation): void {
    waiter.onAbort = () => this.#cancel(waiter) && waiter.end('aborted');
    cancellation.addListener(waiter.onAbort);
  }

  #expireAfter(waiter: Waiter, timeoutMs: number, at: number): void {
    let expiry = this.#newestExpiry;
    if (expiry?.at !== at || this.#waiting <= WAITERS_PER_TIMER || expiry.waiters.length >= WAITERS_PER_TIMER) {
      expiry = this.#startExpiry(timeoutMs, at);
      this.#newestExpiry = expiry;
    }
    expiry.waiters.push(waiter);
    expiry.waiting++;
    waiter.expiry = expiry;
  }

  #startExpiry(timeoutMs: number, at: number): Expiry {
    const waiters: Waiter[] = [];
    const timer = startTimer(() => {
      for (const late of waiters) if (this.#cancel(late)) late.end('expired');
    }, timeoutMs);
    return { at, timer, waiters, waiting: 0 };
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
    const { expiry, onAbort } = waiter;
    this.#waiters[ticket] = undefined;
    if (--this.#waiting === 0) this.#waiters = [];
    if (expiry !== undefined && --expiry.waiting === 0) {
      stopTimer(expiry.timer);
      if (expiry === this.#newestExpiry) this.#newestExpiry = undefined;
    }
    if (onAbort !== undefined) waiter.cancellation?.removeListener(onAbort);
    return waiter;
  }
}
