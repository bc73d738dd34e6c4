import type { Cancellation } from '../../execution/cancellation.js';
import type { Execution, Next } from '../../execution/execution.js';
import type { Waiter, WaitRefusal } from './queue.js';

/**
 * A call that waits in a bulkhead's queue. It resolves its promise with itself, so that one handler serves every call
 * and none needs a closure: with a long queue, a waiter's size decides the speed.
 */
export class QueuedCall implements Waiter {
  readonly ticket: number;
  readonly next: Next;
  readonly call: Execution;
  readonly startedAt: number;
  /** Set if the wait has ended without a slot. */
  refusal: WaitRefusal | undefined;
  onAbort: Waiter['onAbort'];
  expiry: Waiter['expiry'];
  readonly #resolve: (queued: QueuedCall) => void;

  constructor(ticket: number, next: Next, call: Execution, startedAt: number, resolve: (queued: QueuedCall) => void) {
    this.ticket = ticket;
    this.next = next;
    this.call = call;
    this.startedAt = startedAt;
    this.#resolve = resolve;
  }

  get cancellation(): Cancellation | undefined {
    return this.call.canAbort ? this.call.cancellation : undefined;
  }

  end(refusal: WaitRefusal | undefined): void {
    this.refusal = refusal;
    this.#resolve(this);
  }
}
