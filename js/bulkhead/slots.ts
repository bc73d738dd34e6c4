import type { AbortScope } from '../call/abort-scope.js';
import { startTimer, stopTimer, type Timer } from '../call/timer.js';
import { HANDLE, hot, NUMBERS, operands } from '../native/hot.js';
import { type Native, native } from '../native/load.js';

/** What the core answers when it gives no ticket. */
export const ADMITTED = -1;
export const REFUSED = -2;

interface Waiter {
  readonly resolve: (hasSlot: boolean) => void;
  readonly scope: AbortScope;
  onAbort: (() => void) | undefined;
  timer: Timer;
}

/** The bulkhead's core, with a promise for each of its waiters. */
export class Slots {
  readonly #core: Native.BulkheadPolicy;
  readonly #handle: number;
  /** By ticket. */
  #waiters: (Waiter | undefined)[] = [];
  #waiting = 0;

  constructor(maxConcurrent: number, maxQueue: number) {
    this.#core = new native.BulkheadPolicy(maxConcurrent, maxQueue);
    this.#handle = this.#core.handle();
  }

  get active(): number {
    return this.#core.active();
  }

  get queued(): number {
    return this.#core.queued();
  }

  /** `ADMITTED`, `REFUSED`, or a ticket that must be passed to `wait` at once. */
  enter(mayWait: boolean): number {
    return this.#ask(hot.enter, mayWait ? 1 : 0);
  }

  /** True with a slot, and false after `timeoutMs`. The scope has not aborted yet. */
  wait(ticket: number, scope: AbortScope, timeoutMs: number): Promise<boolean> {
    return new Promise((resolve, reject) => {
      const waiter: Waiter = { resolve, scope, onAbort: undefined, timer: undefined };
      this.#waiters[ticket] = waiter;
      this.#waiting++;
      waiter.timer = startTimer(() => this.#cancel(ticket, waiter) && resolve(false), timeoutMs);
      if (!scope.canAbort) return;
      waiter.onAbort = () => this.#cancel(ticket, waiter) && reject(scope.reason);
      scope.addListener(waiter.onAbort);
    });
  }

  /** Passes a slot to the first waiter, or frees it. False if none was held. */
  release(): boolean {
    const ticket = this.#ask(hot.release, 0);
    if (ticket >= 0) this.#remove(ticket).resolve(true);
    return ticket !== REFUSED;
  }

  /** False if the waiter has left already, as when its timer came from a fake clock that is now gone. */
  #cancel(ticket: number, waiter: Waiter): boolean {
    if (this.#waiters[ticket] !== waiter) return false;
    this.#ask(hot.cancel, ticket);
    this.#remove(ticket);
    return true;
  }

  #remove(ticket: number): Waiter {
    const waiter = this.#waiters[ticket] as Waiter;
    this.#waiters[ticket] = undefined;
    if (--this.#waiting === 0) this.#waiters = [];
    stopTimer(waiter.timer);
    if (waiter.onAbort !== undefined) waiter.scope.removeListener(waiter.onAbort);
    return waiter;
  }

  #ask(question: () => void, operand: number): number {
    operands[HANDLE] = this.#handle;
    operands[NUMBERS] = operand;
    question();
    return operands[NUMBERS] | 0;
  }
}
