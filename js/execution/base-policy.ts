import { type Description, partsOf } from '../common/description.js';
import type { PolicyEvent } from '../common/events.js';
import { warnOfMisspellings } from '../common/misspellings.js';
import { rememberSelf, unproxied } from '../common/proxies.js';
import { CALLS, DESCRIBE, IS_IDLE, OUTCOMES, RUN, RUN_WITHIN, SELF } from '../common/symbols.js';
import { AT_LEAST_ZERO, isSignal, readOptionalNumber, requireFunction } from '../common/validation.js';
import { CallTracker } from './call-tracker.js';
import { contextOf } from './context.js';
import { EXECUTE_OPTIONS, Execution, type Next, type Operation } from './execution.js';
import { Outcomes, refuseSoon } from './outcomes.js';
import { runWithTimeLimit } from './time-limit.js';
import type { ExecuteOptions, ExecutionContext, FailureEventArgs, IPolicy, Policy, SuccessEventArgs } from './types.js';
import { outerCallOf, runUserPolicy, trackerOfUserPolicy } from './user-policy.js';

/** The innermost layer. */
const invoke: Next = (call, startTime) => {
  const operation = call.operation as Operation;
  try {
    return Promise.resolve(operation(contextOf(call, startTime)));
  } catch (error) {
    return Promise.reject(error);
  }
};

export function readTimeBudget(options: ExecuteOptions | undefined): number | undefined {
  return readOptionalNumber('timeoutMs', options?.timeoutMs, AT_LEAST_ZERO);
}

/** Warns of a misspelt option of `execute`, and returns the call's time budget. */
function checkOptions(signalOrOptions: AbortSignal | ExecuteOptions | undefined): number | undefined {
  if (isSignal(signalOrOptions)) return undefined;
  warnOfMisspellings('execute', signalOrOptions, EXECUTE_OPTIONS);
  return readTimeBudget(signalOrOptions);
}

/** What the built-in policies have in common. */
export abstract class BasePolicy<TResult = unknown> implements Policy<TResult> {
  readonly name: string;
  readonly onSuccess: PolicyEvent<SuccessEventArgs>;
  readonly onFailure: PolicyEvent<FailureEventArgs>;
  /** @internal */
  readonly [OUTCOMES]: Outcomes = new Outcomes();
  /** @internal Set by `rememberSelf`. `execute` calls it directly, since `unproxied` sees too many classes to be fast. */
  declare readonly [SELF]: () => this;
  /** @internal */
  declare readonly [CALLS]: CallTracker;

  /** @internal With `countsCalls`, the subclass's `RUN` keeps `CALLS` up to date, which saves a promise for each call. */
  constructor(name: string, { countsCalls = false } = {}) {
    rememberSelf(this);
    Object.defineProperty(this, CALLS, {
      value: new CallTracker(name, countsCalls),
      writable: true,
      configurable: true,
    });
    this.name = name;
    this.onSuccess = this[OUTCOMES].successes.subscribe;
    this.onFailure = this[OUTCOMES].failures.subscribe;
  }

  /** Runs `fn` under this policy. It always returns a promise, and never throws. */
  execute<T extends TResult>(
    fn: (context: ExecutionContext) => Promise<T> | T,
    signalOrOptions?: AbortSignal | ExecuteOptions,
  ): Promise<T> {
    try {
      requireFunction('The operation', fn);
      const call = Execution.begin(signalOrOptions, outerCallOf(this, fn));
      call.operation = fn;
      const timeoutMs = signalOrOptions === undefined ? undefined : checkOptions(signalOrOptions);
      return enterBuiltIn(this[SELF](), invoke, call, Date.now(), timeoutMs) as Promise<T>;
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** @internal May throw. */
  abstract [RUN](next: Next, call: Execution, startedAt: number): Promise<unknown>;

  /** @internal */
  [RUN_WITHIN](timeoutMs: number, next: Next, call: Execution, startedAt: number): Promise<unknown> {
    const run: Next = (inner) => runBuiltIn(this, next, inner, startedAt);
    return runWithTimeLimit({ name: this.name, isBudget: true }, timeoutMs, run, call, startedAt);
  }

  /** @internal */
  abstract [DESCRIBE](): Description;

  /** @internal */
  [IS_IDLE](): boolean {
    for (const part of partsOf(this)) {
      if (!isIdle(part)) return false;
    }
    return true;
  }
}

const builtInExecute = BasePolicy.prototype.execute;

/** A user's own policy counts as idle, since its state is unknown. */
export function isIdle(part: object): boolean {
  return (unproxied(part) as Partial<BasePolicy>)[IS_IDLE]?.() ?? true;
}

function runBuiltIn(policy: Pick<BasePolicy, typeof RUN>, next: Next, call: Execution, now: number): Promise<unknown> {
  try {
    return policy[RUN](next, call, now);
  } catch (error) {
    return Promise.reject(error);
  }
}

/** A function of its own, since a closure in `enterBuiltIn` would make every call allocate its scope. */
function refuseForDrain(policy: BasePolicy, call: Execution): Promise<never> {
  return refuseSoon(() => policy[OUTCOMES].refused(call, policy[CALLS].refusal()));
}

/** Every call enters a built-in policy here, to be counted for `drain`, or refused by it. May throw. */
function enterBuiltIn(
  policy: BasePolicy,
  next: Next,
  call: Execution,
  now: number,
  timeoutMs?: number,
): Promise<unknown> {
  const tracker = policy[CALLS];
  if (tracker.isDraining) return refuseForDrain(policy, call);
  call.trackers = tracker.listedBefore(call.trackers);
  const running =
    timeoutMs === undefined ? policy[RUN](next, call, now) : policy[RUN_WITHIN](timeoutMs, next, call, now);
  return tracker.isCountedByPolicy ? running : tracker.track(running);
}

/** Like `enterBuiltIn`, for a policy whose `execute` the user wrote or replaced. May throw. */
function enterUserPolicy(policy: IPolicy, next: Next, call: Execution, isOutermost: boolean): Promise<unknown> {
  const tracker = (unproxied(policy) as Partial<BasePolicy>)[CALLS] ?? trackerOfUserPolicy(policy);
  if (tracker.isDraining) return refuseSoon(() => tracker.refusal());
  call.trackers = tracker.listedBefore(call.trackers);
  const signal = isOutermost && !call.cancellation.canAbort ? undefined : call.cancellation.signal;
  return tracker.track(runUserPolicy(policy, next, call, signal));
}

/**
 * Runs any policy as a layer of a call, and never throws. If the user wrote or replaced the policy's `execute`, that
 * method is called. It always gets a signal, except as the outermost layer of a call that cannot abort. `target` is
 * `unproxied(policy)`, which a caller may have looked up in advance.
 */
export function runLayer(
  policy: IPolicy,
  next: Next,
  call: Execution,
  now: number,
  isOutermost: boolean,
  target: IPolicy = unproxied(policy),
): Promise<unknown> {
  try {
    if (policy.execute === builtInExecute) return enterBuiltIn(target as BasePolicy, next, call, now);
    return enterUserPolicy(policy, next, call, isOutermost);
  } catch (error) {
    return Promise.reject(error);
  }
}

/** Runs any policy as the outermost layer of a call, within the call's time budget if it has one. Never throws. */
export function runCall(policy: IPolicy, next: Next, call: Execution, timeoutMs: number | undefined): Promise<unknown> {
  const run: Next = (inner, startedAt) => runLayer(policy, next, inner, startedAt, true);
  if (timeoutMs === undefined) return run(call, Date.now());
  return runWithTimeLimit({ name: policy.name, isBudget: true }, timeoutMs, run, call, Date.now());
}

/** `execute` with options for any policy, although a user's own `execute` takes only a signal. May throw. */
export function executeAny(
  policy: IPolicy,
  fn: Operation,
  signalOrOptions?: AbortSignal | ExecuteOptions,
): Promise<unknown> {
  if (policy.execute === builtInExecute) return (policy as Policy).execute(fn, signalOrOptions);
  const call = Execution.begin(signalOrOptions);
  call.operation = fn;
  return runCall(policy, invoke, call, checkOptions(signalOrOptions));
}
