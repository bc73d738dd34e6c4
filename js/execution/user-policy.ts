// Carries a call across a user's own `execute`, which takes only a function and a signal.

import { CallTracker } from './call-tracker.js';
import { callOf } from './context.js';
import type { Execution, Next } from './execution.js';
import type { ExecutionContext, IPolicy } from './types.js';

const OUTER_CALL = Symbol('outerCall');

/** The policy being entered, so that the call is found even if an override wraps the function for `super.execute`. */
let entering: { policy: object; call: Execution } | undefined;

/** No function carries a call before a user's policy has run, so `execute` skips that slow lookup until then. */
let hasRunUserPolicy = false;

const trackers = new WeakMap<object, CallTracker>();

/** The tracker of a policy that is not built in. It sees only the calls that this package makes of that policy. */
export function trackerOfUserPolicy(policy: Pick<IPolicy, 'name'>): CallTracker {
  let tracker = trackers.get(policy);
  if (tracker === undefined) {
    tracker = new CallTracker(policy.name, false);
    trackers.set(policy, tracker);
  }
  return tracker;
}

export function hasBeenRun(userPolicy: object): boolean {
  return trackers.has(userPolicy);
}

/** The call that a built-in `execute` continues, if a user's own `execute` in a pipeline has passed it on. */
export function outerCallOf(policy: object, fn: object): Execution | undefined {
  if (!hasRunUserPolicy) return undefined;
  let call = (fn as { [OUTER_CALL]?: Execution })[OUTER_CALL];
  if (entering?.policy === policy) {
    call ??= entering.call;
    entering = undefined;
  }
  return call;
}

function continueExecution(call: Execution, context: ExecutionContext): Execution {
  const builtIn = callOf(context);
  // A built-in policy that the user's own has called with a wrapped function learns only here that it runs a stream.
  if (builtIn !== undefined && call.stream !== undefined) builtIn.stream = call.stream;
  // Every context reports attempt 1 by default, so only a higher number shows that the user's policy retried.
  const attempt = builtIn?.attempt ?? (context.attemptNumber > 1 ? context.attemptNumber : 0);
  const inner = call.within(call.cancellation.forSignal(context.signal), attempt || call.attempt, context.deadline);
  inner.userContext = context;
  return inner;
}

export function runUserPolicy(
  policy: IPolicy,
  next: Next,
  call: Execution,
  signal: AbortSignal | undefined,
): Promise<unknown> {
  const fn = (context?: ExecutionContext): Promise<unknown> => {
    entering = undefined;
    return next(context ? continueExecution(call, context) : call, context?.startTime ?? Date.now(), true);
  };
  hasRunUserPolicy = true;
  entering = { policy, call };
  try {
    return Promise.resolve(policy.execute(Object.defineProperty(fn, OUTER_CALL, { value: call }), signal));
  } finally {
    entering = undefined;
  }
}
