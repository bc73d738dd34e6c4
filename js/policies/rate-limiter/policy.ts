import { type Awaitable, isThenable } from '../../common/callbacks.js';
import type { Description, LimiterRefusal, ReportedEvent } from '../../common/description.js';
import { RateLimitRejectedError } from '../../common/errors.js';
import { PolicyEventEmitter } from '../../common/events.js';
import type { OptionNames } from '../../common/misspellings.js';
import { forwardProxies } from '../../common/proxies.js';
import { recordOptions } from '../../common/settings.js';
import { DESCRIBE, HAS_SLOTS, LEASE, OUTCOMES, PERMIT, RUN } from '../../common/symbols.js';
import { readFlag, readFunction, readKey, readLimitMs, readOptions, requireMethods } from '../../common/validation.js';
import { BasePolicy } from '../../execution/base-policy.js';
import { contextOf } from '../../execution/context.js';
import type { Execution, Next } from '../../execution/execution.js';
import { refuseSoon } from '../../execution/outcomes.js';
import { waitForSlots } from '../../execution/slot-claims.js';
import type { Cost, ExecutionContext, PolicyOptions } from '../../execution/types.js';
import { untilAborted } from '../../execution/waits.js';
import { HeldLease } from './lease.js';
import { isBuiltIn, Limiter } from './limiter.js';
import { runWithLease } from './run-with-lease.js';
import type { IRateLimiterStrategy, PermitRequest } from './types.js';

export interface RateLimiterPolicyOptions extends PolicyOptions {
  strategy: IRateLimiterStrategy;
  /** Waits for a permit, instead of rejecting at once. */
  waitForPermit?: boolean | undefined;
  /** Default 0: no limit. */
  maxWaitMs?: number | undefined;
  /** Gives each key the whole limit. Default: no key. */
  keyGenerator?: ((context: ExecutionContext) => Awaitable<string | undefined>) | undefined;
  /** What a call costs. With `undefined`, the `cost` that was passed to `execute` applies. */
  costGenerator?: ((context: ExecutionContext) => Awaitable<Cost | undefined>) | undefined;
}

const OPTIONS: OptionNames<RateLimiterPolicyOptions> = {
  name: [],
  strategy: ['limiter'],
  waitForPermit: ['wait'],
  maxWaitMs: ['timeout', 'queueTimeout'],
  keyGenerator: ['key', 'getKey'],
  costGenerator: ['cost', 'getCost'],
};

/** A user's strategy gives no reason, and no time to retry. */
const UNEXPLAINED: LimiterRefusal = { retryAfterMs: undefined };

/** A lease is needed only for slots, and for a cost that may be corrected. A plain permit is `undefined`. */
type Answer = HeldLease | LimiterRefusal | undefined;

/** Runs the operation only with a permit, and holds its slots until the operation has ended. */
export class RateLimiterPolicy<TResult = unknown> extends BasePolicy<TResult> {
  readonly #strategy: IRateLimiterStrategy;
  readonly #waits: boolean;
  readonly #maxWaitMs: number;
  readonly #keyGenerator: RateLimiterPolicyOptions['keyGenerator'];
  readonly #costGenerator: RateLimiterPolicyOptions['costGenerator'];
  readonly #hasSlots: boolean;
  /** Made for the first observer. */
  #refusals: PolicyEventEmitter<ReportedEvent> | undefined;

  static {
    forwardProxies(RateLimiterPolicy);
  }

  constructor(options: RateLimiterPolicyOptions) {
    const { name, strategy, waitForPermit, maxWaitMs, keyGenerator, costGenerator } = readOptions(options);
    super(name ?? 'RateLimiterPolicy');
    this.#waits = readFlag(waitForPermit);
    this.#strategy = requireMethods('strategy', strategy, this.#waits ? 'waitForPermit' : 'acquire');
    this.#maxWaitMs = readLimitMs('maxWaitMs', maxWaitMs);
    this.#keyGenerator = readFunction('keyGenerator', keyGenerator);
    this.#costGenerator = readFunction('costGenerator', costGenerator);
    this.#hasSlots = strategy instanceof Limiter && strategy[HAS_SLOTS];
    recordOptions(this, RateLimiterPolicy, options, OPTIONS);
  }

  /** @internal */
  [DESCRIBE](): Description {
    return {
      kind: 'RateLimiterPolicy',
      role: 'policy',
      parts: () => [this.#strategy],
      events: () => {
        this.#refusals ??= new PolicyEventEmitter();
        return [this[OUTCOMES].refusalEvent(), this.#refusals.subscribe];
      },
    };
  }

  /** @internal */
  [RUN](next: Next, call: Execution, startedAt: number): Promise<unknown> {
    if (call.cancellation.aborted) return Promise.reject(call.cancellation.reason);
    const key = this.#keyGenerator?.(contextOf(call, startedAt));
    const cost = this.#costGenerator?.(contextOf(call, startedAt));
    if (!isThenable(key) && !isThenable(cost)) return this.#ask(key, cost, next, call, startedAt, false);
    return untilAborted(Promise.all([key, cost]), call.cancellation).then(([laterKey, laterCost]) =>
      this.#ask(laterKey, laterCost, next, call, startedAt, true),
    );
  }

  #ask(
    key: unknown,
    generatedCost: Cost | undefined,
    next: Next,
    call: Execution,
    startedAt: number,
    hasWaited: boolean,
  ): Promise<unknown> {
    const cost = generatedCost ?? call.cost;
    const request = requestOf(readKey("keyGenerator's result", key), cost, call);
    const waitMs = this.#waits ? Math.min(this.#maxWaitMs, call.timeLeftMs) : undefined;
    const strategy = this.#strategy;
    // In a call with a cost of its own, a report is about that cost, and not about one that was generated.
    const takesReports = cost !== undefined && cost === (call.cost ?? cost);
    let answer: Answer | Promise<Answer>;
    if (!isBuiltIn(strategy, this.#waits)) answer = this.#askUserStrategy(waitMs, request, call);
    else if (this.#hasSlots) answer = waitForSlots(call, (waiting) => strategy[LEASE](request, waitMs, waiting));
    else if (takesReports) answer = strategy[LEASE](request, waitMs, call.cancellation);
    else answer = strategy[PERMIT](request, waitMs, call.cancellation);
    if (!isThenable(answer)) return this.#proceed(answer, request?.key, takesReports, next, call, startedAt, hasWaited);
    return answer.then((later) => this.#proceed(later, request?.key, takesReports, next, call, startedAt, true));
  }

  async #askUserStrategy(
    waitMs: number | undefined,
    request: PermitRequest | undefined,
    call: Execution,
  ): Promise<Answer> {
    const extra: [PermitRequest?] = request === undefined ? [] : [request];
    const answer =
      waitMs === undefined
        ? this.#strategy.acquire(...extra)
        : this.#strategy.waitForPermit(waitMs === Number.POSITIVE_INFINITY ? 0 : waitMs > 0 ? waitMs : 1, ...extra);
    if (!(await untilAborted(answer, call.cancellation))) return UNEXPLAINED;
    const isCorrectable = request?.cost !== undefined && this.#strategy instanceof Limiter;
    return isCorrectable ? Limiter.leaseOfUserPermit(this.#strategy as Limiter, request) : undefined;
  }

  #proceed(
    answer: Answer,
    key: string | undefined,
    takesReports: boolean,
    next: Next,
    call: Execution,
    startedAt: number,
    hasWaited: boolean,
  ): Promise<unknown> {
    if (call.cancellation.aborted) {
      if (answer instanceof HeldLease) void answer.release();
      return Promise.reject(call.cancellation.reason);
    }
    if (answer === undefined)
      return this[OUTCOMES].report(next(call.following(), startedAt, hasWaited), call, startedAt);
    if (answer instanceof HeldLease) {
      const running = runWithLease(
        answer,
        { takesReports, hasSlots: this.#hasSlots },
        (inner) => next(inner, startedAt, hasWaited),
        call,
      );
      return this[OUTCOMES].report(running, call, startedAt);
    }
    return refuseSoon(() => {
      const error = new RateLimitRejectedError(undefined, answer.retryAfterMs, answer);
      if (this.#refusals?.isObserved) {
        this.#refusals.emit({ event: 'rejected', error, key, refusal: answer, correlationId: call.correlationId });
      }
      this[OUTCOMES].failed(call, startedAt, error);
      return error;
    });
  }
}

/** Has only what the call has, and is `undefined` if that is nothing. */
function requestOf(key: string | undefined, cost: Cost | undefined, call: Execution): PermitRequest | undefined {
  const { priority, tenant } = call;
  if (priority !== undefined || tenant !== undefined) return { key, cost, priority, tenant };
  return key === undefined && cost === undefined ? undefined : { key, cost };
}
