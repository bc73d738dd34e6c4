import { forwardProxies, unproxied } from '../common/proxies.js';
import { recordSettings } from '../common/settings.js';
import { COUNT, readNumber, requireFunction } from '../common/validation.js';
import { ADMITTED, BulkheadQueue } from '../policies/bulkhead/queue.js';
import { type Cancellation, cancellationOf } from './cancellation.js';

const NO_LIMIT = Number.POSITIVE_INFINITY;

/** Bounds how many hold a permit at once. Waiters are served in order of arrival. */
export class Semaphore {
  readonly #permits: number;
  readonly #queue: BulkheadQueue;

  static {
    forwardProxies(Semaphore, 'acquire', 'release', 'run');
  }

  constructor(permits: number) {
    this.#permits = readNumber('permits', permits, COUNT);
    this.#queue = new BulkheadQueue(this.#permits, NO_LIMIT);
    recordSettings(this, { permits });
  }

  /** Free permits. */
  get available(): number {
    return this.#permits - this.#queue.active;
  }

  /** Callers that wait for one. */
  get waiting(): number {
    return this.#queue.queued;
  }

  /** Waits for a permit. If it rejects, the caller holds none. */
  acquire(signal?: Cancellation): Promise<void> {
    const queue = (#queue in this ? this : unproxied<Semaphore>(this)).#queue;
    try {
      const cancellation = cancellationOf(signal);
      if (cancellation.aborted) throw cancellation.reason;
      const ticket = queue.enter(true);
      if (ticket === ADMITTED) return Promise.resolve();
      const granted = queue.wait(ticket, cancellation);
      // Only an abort can end a wait that has no time limit and no rank.
      if (!cancellation.canAbort) return granted as Promise<void>;
      return granted.then((refusal) => {
        if (refusal === undefined && !cancellation.aborted) return;
        // Without a refusal, the permit and the abort came in the same turn.
        if (refusal === undefined) queue.release();
        throw cancellation.reason;
      });
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** Takes a permit only if one is free now. */
  tryAcquire(): boolean {
    return this.#queue.enter(false) === ADMITTED;
  }

  /** Gives a permit back. It throws if none is held. */
  release(): void {
    const queue = (#queue in this ? this : unproxied<Semaphore>(this)).#queue;
    if (!queue.release()) throw new RangeError('Semaphore.release() was called with no permit held');
  }

  /** Holds a permit while `fn` runs. The signal ends only the wait for it. */
  async run<T>(fn: () => T | PromiseLike<T>, signal?: Cancellation): Promise<T> {
    requireFunction('fn', fn);
    await this.acquire(signal);
    try {
      return await fn();
    } finally {
      this.release();
    }
  }
}
