import { isPromise, toError } from '../../common/callbacks.js';
import { type Description, gauge, queueDepthGauge, type ReportedEvent, reportAs } from '../../common/description.js';
import { BulkheadRejectedError } from '../../common/errors.js';
import { type PolicyEvent, PolicyEventEmitter } from '../../common/events.js';
import { forwardProxies } from '../../common/proxies.js';
import { recordOptions } from '../../common/settings.js';
import { CALLS, DESCRIBE, IS_IDLE, OUTCOMES, RECONFIGURE, RUN } from '../../common/symbols.js';
import { readOptions } from '../../common/validation.js';
import { BasePolicy } from '../../execution/base-policy.js';
import type { Execution, Next } from '../../execution/execution.js';
import { refuseSoon } from '../../execution/outcomes.js';
import { holdSlots, waitForSlots } from '../../execution/slot-claims.js';
import { readScope } from '../../scopes/scope.js';
import { BULKHEAD_OPTIONS, type BulkheadPolicyOptions, type BulkheadSettings, readSettings } from './options.js';
import { ADMITTED, BulkheadQueue, REFUSED } from './queue.js';
import { QueuedCall } from './queued-call.js';
import { kindOf, kindOfStatus, latencyOf, SampleBudget, Thrown } from './sampling.js';
import { SharedSlots } from './shared-slots.js';
import { Shedder } from './shedder.js';

export interface BulkheadRejectEventArgs {
  readonly activeCount: number;
  readonly queueDepth: number;
  readonly maxConcurrent: number;
  readonly maxQueue: number;
  readonly correlationId: string;
}

export interface LimitChangeEventArgs {
  readonly limit: number;
  readonly previousLimit: number;
}

/** Limits the calls in flight. */
export class BulkheadPolicy<TResult = unknown> extends BasePolicy<TResult> {
  readonly #rejections = new PolicyEventEmitter<BulkheadRejectEventArgs>();
  readonly onReject: PolicyEvent<BulkheadRejectEventArgs> = this.#rejections.subscribe;
  readonly #limitChanges = new PolicyEventEmitter<LimitChangeEventArgs>();
  readonly onLimitChange: PolicyEvent<LimitChangeEventArgs> = this.#limitChanges.subscribe;
  readonly #queue: BulkheadQueue;
  /** Takes the place of `#queue` in a scope. */
  readonly #shared: SharedSlots | undefined;
  #shedder: Shedder | undefined;
  readonly #sheddingChanges = new PolicyEventEmitter<ReportedEvent>();
  /** The `cause` of each refusal by the shedder. One error serves for all, since refusing must be cheap. */
  #overload: Error | undefined;
  /** Set if the bulkhead is adaptive. */
  #samples: SampleBudget | undefined;
  #limit = 0;
  #maxQueue = 0;
  #queueTimeout = 0;

  static {
    forwardProxies(BulkheadPolicy);
  }

  constructor(options?: BulkheadPolicyOptions) {
    const given = readOptions(options);
    const { name } = given;
    super(name ?? 'BulkheadPolicy', { countsCalls: true });
    const settings = readSettings(given);
    const scope = readScope(given.scope);
    if (settings.bounds && scope) {
      throw new TypeError('A bulkhead cannot have both adaptive and scope, since each process adapts alone');
    }
    this.#queue = new BulkheadQueue(settings.maxConcurrent, settings.maxQueue);
    this.#apply(settings);
    this.#shared = scope && new SharedSlots(scope, name, this.#limit, this.#maxQueue);
    recordOptions(this, BulkheadPolicy, options, BULKHEAD_OPTIONS);
  }

  /** The most calls in flight: `maxConcurrent`, or what an adaptive bulkhead allows now. */
  get limit(): number {
    return this.#limit;
  }

  /** Free slots. In a scope, other sharers' calls are not counted. */
  get executionSlots(): number {
    return Math.max(0, this.#limit - this.#counts.active);
  }

  /** Free places in the queue. */
  get queueSlots(): number {
    return Math.max(0, this.#maxQueue - this.#counts.queued);
  }

  /** @internal For a bulkhead with no scope. Calls keep their slots, and waiters their places and deadlines. */
  [RECONFIGURE](options: BulkheadPolicyOptions): () => void {
    const settings = readSettings(options);
    return () => {
      const previousLimit = this.#limit;
      this.#apply(settings);
      if (this.#limit !== previousLimit) this.#limitChanges.emit({ limit: this.#limit, previousLimit });
    };
  }

  #apply({ maxConcurrent, maxQueue, queueTimeout, bounds, maxDelayMs }: BulkheadSettings): void {
    if (maxDelayMs !== this.#shedder?.maxDelayMs) {
      this.#shedder?.stop();
      this.#shedder = maxDelayMs === undefined ? undefined : new Shedder(maxDelayMs, this.#sheddingChanges);
    }
    this.#samples = bounds && (this.#samples ?? new SampleBudget());
    this.#maxQueue = maxQueue;
    this.#queueTimeout = queueTimeout;
    this.#limit = this.#queue.resize(maxConcurrent, maxQueue, bounds);
  }

  /** @internal */
  override [IS_IDLE](): boolean {
    return this.#counts.active + this.#counts.queued === 0;
  }

  /** @internal */
  [DESCRIBE](): Description {
    const shedder = this.#shedder;
    return {
      kind: 'BulkheadPolicy',
      role: 'policy',
      parts: () => (this.#shared ? [this.#shared.scope] : []),
      events: () => [
        this[OUTCOMES].refusalEvent(),
        reportAs(this.onLimitChange, ({ limit, previousLimit }) => ({
          event: 'limit_changed',
          details: { 'bulkhead.limit': limit, 'bulkhead.previous_limit': previousLimit },
        })),
        this.#sheddingChanges.subscribe,
      ],
      gauges: () => [
        queueDepthGauge(() => this.#counts.queued),
        gauge('bulkhead.available', '{slot}', "A bulkhead's free slots", () => this.executionSlots),
        ...(this.#samples
          ? [gauge('bulkhead.limit', '{slot}', "An adaptive bulkhead's limit", () => this.#limit)]
          : []),
        ...(shedder?.gauges() ?? []),
      ],
      health: ({ findings }) => {
        findings.bulkheads.push({ name: this.name, freeSlots: this.executionSlots, queueDepth: this.#counts.queued });
        // A full bulkhead is never down: taking a busy instance out of service overloads the rest.
        return this.executionSlots < 1 || shedder?.isOverloaded ? 'degraded' : 'up';
      },
    };
  }

  /** @internal */
  [RUN](next: Next, call: Execution, startedAt: number): Promise<unknown> {
    if (call.isAborted) return Promise.reject(call.cancellation.reason);
    if (this.#shedder?.admit(call.priority ?? 0, Date.now()) === false) {
      this.#overload ??= new Error('The event loop is overloaded');
      return this.#refuse(call, this.#overload);
    }
    if (this.#shared !== undefined) return this[CALLS].track(this.#holdShared(this.#shared, next, call, startedAt));
    const ticket = this.#queue.enterAs(call, call.timeLeftMs > 0);
    if (ticket === REFUSED) return this.#refuse(call);
    this[CALLS].increment();
    return ticket === ADMITTED ? this.#hold(next, call, startedAt, false) : this.#wait(ticket, next, call, startedAt);
  }

  #wait(ticket: number, next: Next, call: Execution, startedAt: number): Promise<unknown> {
    return new Promise<QueuedCall>((resolve) =>
      this.#queue.add(new QueuedCall(ticket, next, call, startedAt, resolve), this.#queueTimeout, startedAt),
    ).then(this.#afterWait);
  }

  readonly #afterWait = ({ refusal, next, call, startedAt }: QueuedCall): Promise<unknown> => {
    if (refusal === undefined && !call.isAborted) return this.#hold(next, call, startedAt, true);
    this[CALLS].decrement();
    if (refusal === 'dropped') return this.#refuse(call);
    if (refusal === 'expired') return this.#expire();
    if (refusal === undefined) this.#queue.release();
    throw call.cancellation.reason;
  };

  /** Runs a call that has a slot, and then frees it. */
  #hold(next: Next, call: Execution, startedAt: number, wasQueued: boolean): Promise<unknown> {
    const isSampled = this.#samples !== undefined && (wasQueued || this.#samples.allows(startedAt));
    const admittedAt = wasQueued && isSampled ? Date.now() : startedAt;
    return next(call, startedAt, wasQueued).then(
      (result) => {
        this[OUTCOMES].succeeded(call, startedAt);
        this.#release(call, result, isSampled, admittedAt, wasQueued);
        return result;
      },
      (error) => {
        this[OUTCOMES].failed(call, startedAt, toError(error));
        this.#release(call, new Thrown(error), isSampled, admittedAt, wasQueued);
        throw error;
      },
    );
  }

  #release(call: Execution, outcome: unknown, isSampled: boolean, admittedAt: number, wasQueued: boolean): void {
    this[CALLS].decrement();
    if (call.workEnded !== undefined) this.#releaseAfterWork(call, outcome, admittedAt, wasQueued);
    else if (isSampled) this.#releaseSampled(call, outcome, admittedAt, wasQueued, undefined);
    else this.#queue.release();
  }

  async #holdShared(slots: SharedSlots, next: Next, call: Execution, startedAt: number): Promise<unknown> {
    const waitMs = this.#maxQueue > 0 && call.timeLeftMs > 0 ? this.#queueTimeout : undefined;
    const taking = waitForSlots(call, (cancellation) => slots.take(call.within(cancellation), waitMs));
    const waits = isPromise(taking);
    const lease = waits ? await taking : taking;
    if (lease === undefined) return this.#refuse(call);
    const release = holdSlots(call, () => slots.release(lease));
    if (call.cancellation.aborted) {
      void release();
      throw call.cancellation.reason;
    }
    try {
      return await this[OUTCOMES].report(next(call, startedAt, waits), call, startedAt, toError);
    } finally {
      if (call.workEnded === undefined) void release();
      else void call.workEnded.then(release);
    }
  }

  get #counts(): { readonly active: number; readonly queued: number } {
    return this.#shared ?? this.#queue;
  }

  #releaseAfterWork(call: Execution, outcome: unknown, admittedAt: number, wasQueued: boolean): void {
    void call.workEnded?.then((status) =>
      this.#samples ? this.#releaseSampled(call, outcome, admittedAt, wasQueued, status) : this.#queue.release(),
    );
  }

  /** `status` is what a route answered, if the call is a route's. */
  #releaseSampled(call: Execution, outcome: unknown, admittedAt: number, wasQueued: boolean, status?: number): void {
    const now = Date.now();
    const latencyMs = latencyOf(call, admittedAt, now);
    let kind = kindOf(call, outcome, latencyMs, wasQueued);
    if (status !== undefined && kind !== 'timeout') kind = kindOfStatus(status);
    if (kind === 'success') this.#samples?.count(latencyMs, now);
    const previousLimit = this.#limit;
    this.#limit = this.#queue.releaseSampled(kind, latencyMs, now);
    if (this.#limit !== previousLimit) this.#limitChanges.emit({ limit: this.#limit, previousLimit });
  }

  /** A waiter that times out causes neither `onReject` nor `onFailure`, as in polly-ts-core. */
  #expire(): never {
    const error = this.#error();
    this[OUTCOMES].refusals?.emit(error);
    throw error;
  }

  #refuse(call: Execution, cause?: Error): Promise<never> {
    if (this.#rejections.isObserved) {
      this.#rejections.emit({
        activeCount: this.#counts.active,
        queueDepth: this.#counts.queued,
        maxConcurrent: this.#limit,
        maxQueue: this.#maxQueue,
        correlationId: call.correlationId,
      });
    }
    const outcomes = this[OUTCOMES];
    if (!outcomes.failures.isObserved && !outcomes.refusals?.isObserved) return refuseSoon(() => this.#error(cause));
    const error = outcomes.refused(call, this.#error(cause));
    return refuseSoon(() => error);
  }

  #error(cause?: Error): BulkheadRejectedError {
    return new BulkheadRejectedError(this.name, this.#limit, this.#maxQueue, cause && { cause });
  }
}
