import type { Awaitable } from '../../common/callbacks.js';
import { type Description, type Gauge, reportAs } from '../../common/description.js';
import { type PolicyEvent, PolicyEventEmitter } from '../../common/events.js';
import type { OptionNames } from '../../common/misspellings.js';
import { recordOptions } from '../../common/settings.js';
import { DESCRIBE, OUTCOMES, RUN } from '../../common/symbols.js';
import {
  AT_LEAST_ZERO,
  invalidOptionMessage,
  type Rule,
  readFlag,
  readFunction,
  readNumber,
  readOptionalNumber,
  readOptions,
} from '../../common/validation.js';
import { HedgingCore } from '../../engine/generated.js';
import { BasePolicy } from '../../execution/base-policy.js';
import type { Execution, Next } from '../../execution/execution.js';
import type { PolicyOptions } from '../../execution/types.js';
import { type RetryBudget, readBudget } from '../retry/budget.js';
import { HedgedCall, type HedgingRules } from './hedged-call.js';

/** More hedges with no timer between them would hold up the event loop. */
const MAX_IMMEDIATE_HEDGES = 100_000;

/** The lower bound catches a share, such as 0.95, which would hedge nearly every call. */
const PERCENTILE: Rule = { text: 'at least 1 and below 100, such as 95', allows: (value) => value >= 1 && value < 100 };

export interface HedgingPolicyOptions<TResult = unknown> extends PolicyOptions {
  /** Milliseconds between the starts of attempts. Default 0: all start at once. */
  delayMs?: number | undefined;
  /**
   * Makes the delay this percentile of recent first attempts' latency, such as 95. Until there are enough samples
   * `delayMs` applies, and without `delayMs` no call is hedged for being slow.
   */
  delayPercentile?: number | undefined;
  /** Attempts beyond the first. Default 1. */
  maxHedges?: number | undefined;
  /** Which errors let the other attempts go on. Any other error ends the call at once. Default: all. */
  shouldHandle?: ((error: Error) => Awaitable<boolean>) | undefined;
  /** Which results count as failures. If every attempt fails, the call gets the last outcome. Default: none. */
  shouldHandleResult?: ((result: TResult) => Awaitable<boolean>) | undefined;
  /** Starts the next hedge as soon as an attempt fails. */
  hedgeOnFailure?: boolean | undefined;
  /** Once the budget refuses a hedge, the call starts no more. */
  budget?: RetryBudget | undefined;
  /** Releases a result that the caller will not get. Its own failure is ignored. */
  onDiscard?: ((result: TResult) => unknown) | undefined;
}

/** @internal */
export const HEDGING_OPTIONS: OptionNames<HedgingPolicyOptions> = {
  name: [],
  delayMs: ['hedgingDelay', 'hedgeDelay'],
  delayPercentile: ['percentile', 'delayQuantile'],
  maxHedges: ['maxHedgedAttempts', 'maxAttempts', 'hedges'],
  shouldHandle: ['shouldHandleError'],
  shouldHandleResult: [],
  hedgeOnFailure: [],
  budget: ['retryBudget'],
  onDiscard: [],
};

export interface HedgeEventArgs {
  readonly attemptNumber: number;
  readonly correlationId: string;
}

/** Starts further attempts while the first is slow, and takes the first success. */
export class HedgingPolicy<TResult = unknown> extends BasePolicy<TResult> {
  readonly #hedges = new PolicyEventEmitter<HedgeEventArgs>();
  readonly onHedge: PolicyEvent<HedgeEventArgs> = this.#hedges.subscribe;
  readonly #rules: HedgingRules<TResult>;

  constructor(options?: HedgingPolicyOptions<TResult>) {
    const given = readOptions(options);
    super(given.name ?? 'HedgingPolicy');
    const percentile = readOptionalNumber('delayPercentile', given.delayPercentile, PERCENTILE);
    const followsLatency = percentile !== undefined;
    const delayMs = readNumber('delayMs', given.delayMs, AT_LEAST_ZERO, followsLatency ? Number.POSITIVE_INFINITY : 0);
    const maxHedges = readNumber('maxHedges', given.maxHedges, AT_LEAST_ZERO, 1);
    const hedgeOnFailure = readFlag(given.hedgeOnFailure);
    if (maxHedges > MAX_IMMEDIATE_HEDGES && (delayMs === 0 || hedgeOnFailure)) {
      const rule = `at most ${MAX_IMMEDIATE_HEDGES} with a delayMs of 0 or with hedgeOnFailure`;
      throw new RangeError(invalidOptionMessage('maxHedges', rule, given.maxHedges));
    }
    this.#rules = {
      schedule: new HedgingCore(delayMs, maxHedges, percentile),
      fixedDelayMs: followsLatency ? undefined : delayMs,
      hedgeOnFailure,
      budget: readBudget(given.budget),
      shouldHandle: readFunction('shouldHandle', given.shouldHandle),
      shouldHandleResult: readFunction('shouldHandleResult', given.shouldHandleResult),
      onDiscard: readFunction('onDiscard', given.onDiscard),
      outcomes: this[OUTCOMES],
      onHedge: (call, attemptNumber) => {
        if (this.#hedges.isObserved) this.#hedges.emit({ attemptNumber, correlationId: call.correlationId });
      },
    };
    recordOptions(this, HedgingPolicy, given, HEDGING_OPTIONS);
  }

  /** @internal */
  [DESCRIBE](): Description {
    return {
      kind: 'HedgingPolicy',
      role: 'policy',
      events: () => [
        reportAs(this.onHedge, ({ attemptNumber }) => ({
          event: 'hedge',
          details: { 'attempt.number': attemptNumber, ...this.#percentileDetails() },
        })),
      ],
      gauges: () => (this.#rules.fixedDelayMs === undefined ? [this.#delayGauge()] : []),
    };
  }

  /** @internal */
  [RUN](next: Next, call: Execution, startedAt: number): Promise<unknown> {
    if (call.cancellation.aborted) return Promise.reject(call.cancellation.reason);
    return new Promise((resolve, reject) =>
      new HedgedCall(this.#rules, next, call, startedAt, { resolve, reject }).start(),
    );
  }

  #percentileDetails(): Record<string, number> {
    const delayMs = this.#rules.schedule.delayMs();
    return this.#rules.fixedDelayMs === undefined && Number.isFinite(delayMs) ? { 'hedging.delay_ms': delayMs } : {};
  }

  #delayGauge(): Gauge {
    const read = (): { value: number }[] => {
      const delayMs = this.#rules.schedule.delayMs();
      return Number.isFinite(delayMs) ? [{ value: delayMs / 1000 }] : [];
    };
    return { name: 'hedging.delay', unit: 's', description: 'The delay that a percentile gives a hedge', read };
  }
}
