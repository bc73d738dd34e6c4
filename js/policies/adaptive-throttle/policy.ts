import { type Awaitable, isThenable, toError } from '../../common/callbacks.js';
import { type Description, gauge, reportAs } from '../../common/description.js';
import { CircuitOpenError, RateLimitRejectedError } from '../../common/errors.js';
import type { OptionNames } from '../../common/misspellings.js';
import { isResponse, statusOf } from '../../common/responses.js';
import { recordOptions } from '../../common/settings.js';
import { DESCRIBE, IS_IDLE, NOT_A_FAILURE, OUTCOMES, RUN } from '../../common/symbols.js';
import { classifyError, isTransientStatus } from '../../common/transient.js';
import { type Rule, readFunction, readNumber, readOptions } from '../../common/validation.js';
import { ThrottleCore } from '../../engine/generated.js';
import { BasePolicy } from '../../execution/base-policy.js';
import type { Execution, Next } from '../../execution/execution.js';
import { refuseSoon } from '../../execution/outcomes.js';
import type { PolicyOptions } from '../../execution/types.js';
import { untilAborted } from '../../execution/waits.js';
import { isRefusal, wasGivenUp } from '../circuit-breaker/ignoring.js';

export interface AdaptiveThrottlePolicyOptions<TResult = unknown> extends PolicyOptions {
  /** Calls that may be sent for each one that the dependency accepts. At least 1. Default 2. */
  ratio?: number | undefined;
  /** How long a call is remembered, in milliseconds. Default 120000. */
  windowMs?: number | undefined;
  /** Which errors mean that a call was not accepted. Default: all but those known to be permanent, such as a 404. */
  shouldHandle?: ((error: Error) => Awaitable<boolean>) | undefined;
  /** Which results mean that a call was not accepted. Default: a response with a 408, a 429 or a 5xx. */
  shouldHandleResult?: ((result: TResult) => Awaitable<boolean>) | undefined;
}

const OPTIONS: OptionNames<AdaptiveThrottlePolicyOptions> = {
  name: [],
  ratio: ['k', 'multiplier'],
  windowMs: ['samplingDuration'],
  shouldHandle: ['shouldHandleError'],
  shouldHandleResult: [],
};

/** Under a ratio of 1, even a healthy dependency would get ever fewer calls. */
const RATIO: Rule = { text: 'a finite number of at least 1', allows: (value) => value >= 1 && Number.isFinite(value) };
const WINDOW: Rule = { text: 'a finite number above 0', allows: (value) => value > 0 && Number.isFinite(value) };

function isFailure(error: Error): boolean {
  return classifyError(error) !== 'permanent' || error instanceof CircuitOpenError;
}

function isFailedResponse(result: unknown): boolean {
  return isResponse(result) && isTransientStatus(statusOf(result));
}

/** Refuses a share of calls that grows as the dependency accepts fewer, so that it still gets what it can serve. */
export class AdaptiveThrottlePolicy<TResult = unknown> extends BasePolicy<TResult> {
  readonly #core: ThrottleCore;
  readonly #shouldHandle: (error: Error) => Awaitable<boolean>;
  readonly #shouldHandleResult: (result: TResult) => Awaitable<boolean>;

  constructor(options?: AdaptiveThrottlePolicyOptions<TResult>) {
    const { name, ratio, windowMs, shouldHandle, shouldHandleResult } = readOptions(options);
    super(name ?? 'AdaptiveThrottlePolicy');
    this.#core = new ThrottleCore(
      readNumber('ratio', ratio, RATIO, 2),
      readNumber('windowMs', windowMs, WINDOW, 120_000),
    );
    this.#shouldHandle = readFunction('shouldHandle', shouldHandle) ?? isFailure;
    this.#shouldHandleResult = readFunction('shouldHandleResult', shouldHandleResult) ?? isFailedResponse;
    recordOptions(this, AdaptiveThrottlePolicy, options, OPTIONS);
  }

  /** @internal */
  override [IS_IDLE](): boolean {
    return this.#probability() === 0;
  }

  /** @internal */
  [DESCRIBE](): Description {
    return {
      kind: 'AdaptiveThrottlePolicy',
      role: 'policy',
      events: () => [
        reportAs(this[OUTCOMES].refusalEvent(), (refused) => ({
          ...refused,
          details: { 'throttle.probability': this.#probability() },
        })),
      ],
      gauges: () => [
        gauge('throttle.probability', '1', 'The share of calls that a throttle refuses', () => this.#probability()),
      ],
      health: () => (this.#probability() > 0 ? 'degraded' : 'up'),
    };
  }

  /** @internal */
  [RUN](next: Next, call: Execution, startedAt: number): Promise<unknown> {
    if (call.cancellation.aborted) return Promise.reject(call.cancellation.reason);
    const probability = this.#core.refuse(Math.random(), Date.now());
    if (probability !== undefined) return refuseSoon(() => this[OUTCOMES].refused(call, this.#error(probability)));
    const judged = next(call, startedAt).then(
      (result) => this.#returned(result as TResult, call),
      (thrown) => this.#threw(thrown, call),
    );
    return this[OUTCOMES].report(judged, call, startedAt, toError);
  }

  #returned(result: TResult, call: Execution): Awaitable<TResult> {
    const counting = this.#count(!call.stream?.isCommitted && this.#shouldHandleResult(result), call);
    return counting === undefined ? result : counting.then(() => result);
  }

  /** A call that never reached the dependency, or that its caller gave up, is not counted at all. */
  async #threw(thrown: unknown, call: Execution): Promise<never> {
    const error = toError(thrown);
    const saysNothing = isRefusal(error) || NOT_A_FAILURE in error || wasGivenUp(call);
    if (!saysNothing) await this.#count(this.#shouldHandle(error), call);
    throw thrown;
  }

  #count(isFailed: Awaitable<boolean>, call: Execution): Promise<void> | undefined {
    if (isThenable(isFailed)) return untilAborted(isFailed, call.cancellation).then((it) => this.#count(it, call));
    this.#core.record(!isFailed, Date.now());
    return undefined;
  }

  #probability(): number {
    return this.#core.probability(Date.now());
  }

  #error(probability: number): RateLimitRejectedError {
    const message = `The dependency accepts too few calls, so ${Math.round(probability * 100)}% are being refused`;
    return Object.assign(new RateLimitRejectedError(message), { policyName: this.name });
  }
}
