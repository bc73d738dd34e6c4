import { isPromise } from '../../common/callbacks.js';
import { LEASE } from '../../common/symbols.js';
import { COUNT, readNumber } from '../../common/validation.js';
import type { Execution } from '../../execution/execution.js';
import { type Scope, storedName } from '../../scopes/scope.js';
import { HeldLease } from '../rate-limiter/lease.js';
import { ConcurrencyLimiter } from '../rate-limiter/strategies.js';

/** Keeps a bulkhead's stored state apart from that of a limiter with the same name. */
export const BULKHEAD_PREFIX = 'bulkhead:';

/** The slots of a bulkhead in a scope, which are a `ConcurrencyLimiter`'s. Both counts are this thread's alone. */
export class SharedSlots {
  readonly scope: Scope;
  active = 0;
  queued = 0;
  readonly #limiter: ConcurrencyLimiter;

  constructor(scope: Scope, name: string | undefined, limit: number, maxQueue: number) {
    storedName('With a scope, name', name);
    readNumber('With a scope, maxConcurrent', limit, COUNT);
    this.scope = scope;
    this.#limiter = new ConcurrencyLimiter({ scope, name: `${BULKHEAD_PREFIX}${name}`, limit, maxQueue });
  }

  /** `undefined` if the call is refused. Without `waitMs` it does not wait. */
  take(call: Execution, waitMs: number | undefined): HeldLease | undefined | Promise<HeldLease | undefined> {
    const answer = this.#limiter[LEASE]({ priority: call.priority, tenant: call.tenant }, waitMs, call.cancellation);
    if (!isPromise(answer)) return this.#count(answer);
    this.queued++;
    return answer.finally(() => this.queued--).then((later) => this.#count(later));
  }

  release(lease: HeldLease): Promise<void> {
    this.active--;
    return lease.release();
  }

  #count(answer: unknown): HeldLease | undefined {
    if (!(answer instanceof HeldLease)) return undefined;
    this.active++;
    return answer;
  }
}
