// Puts code around a policy's calls and attempts, by shadowing the methods of that one object. No policy checks for
// an interceptor, so the policies that have none pay nothing.
import { RUN, RUN_WITHIN } from '../common/symbols.js';
import type { BasePolicy } from '../execution/base-policy.js';
import { Execution, type Next } from '../execution/execution.js';
import type { ExecutionContext, IPolicy } from '../execution/types.js';

/** Runs one attempt, by calling `run`. `call` is the call as that attempt sees it. */
export type AroundAttempt = (run: () => Promise<unknown>, call: Execution) => Promise<unknown>;

/** Runs one call, by calling `run` with what to put around each of the call's attempts. `run` may throw. */
export type AroundCall = (run: (aroundAttempt: AroundAttempt) => Promise<unknown>) => Promise<unknown>;

type Method = (this: object, ...args: never[]) => Promise<unknown>;

/** How many interceptors each policy has. */
const counts = new WeakMap<object, number>();

export function isIntercepted(policy: object): boolean {
  return (counts.get(policy) ?? 0) > 0;
}

/** Returns the function that takes the replacement away again, unless another has been put over it meanwhile. */
function shadow<M extends Method>(object: object, key: PropertyKey, replace: (original: M) => M): () => void {
  const before = Object.getOwnPropertyDescriptor(object, key);
  const value = replace(Reflect.get(object, key));
  Object.defineProperty(object, key, { value, writable: true, configurable: true });
  return () => {
    if (Reflect.get(object, key) !== value) return;
    if (before === undefined) Reflect.deleteProperty(object, key);
    else Object.defineProperty(object, key, before);
  };
}

function shadowBuiltIn(policy: BasePolicy, aroundCall: AroundCall): (() => void)[] {
  // `RUN` and `RUN_WITHIN` may call each other, and the call must be wrapped only once.
  let isEntering = false;
  const enter = (next: Next, run: (next: Next) => Promise<unknown>): Promise<unknown> => {
    if (isEntering) return run(next);
    return aroundCall((aroundAttempt) => {
      isEntering = true;
      try {
        return run((call, startTime, hasWaited) => {
          // The operation may itself call this policy.
          isEntering = false;
          return aroundAttempt(() => next(call, startTime, hasWaited), call);
        });
      } finally {
        isEntering = false;
      }
    });
  };
  return [
    shadow<BasePolicy[typeof RUN]>(
      policy,
      RUN,
      (original) => (next, call, now) => enter(next, (inner) => original.call(policy, inner, call, now)),
    ),
    shadow<BasePolicy[typeof RUN_WITHIN]>(
      policy,
      RUN_WITHIN,
      (original) => (ms, next, call, now) => enter(next, (inner) => original.call(policy, ms, inner, call, now)),
    ),
  ];
}

function shadowUserPolicy(policy: IPolicy, aroundCall: AroundCall): () => void {
  type Execute = (fn: (context?: ExecutionContext) => unknown, ...rest: unknown[]) => Promise<unknown>;
  return shadow<Execute>(
    policy,
    'execute',
    (original) =>
      async (fn, ...rest) =>
        aroundCall(async (aroundAttempt) => {
          let attempts = 0;
          const attempt = (context?: ExecutionContext): Promise<unknown> => {
            const call = Execution.begin(context?.signal);
            call.attempt = ++attempts;
            return aroundAttempt(async () => fn(context), call);
          };
          // A pipeline marks the function with its call, which a built-in policy inside the user's own then continues.
          return original.call(policy, Object.setPrototypeOf(attempt, fn), ...rest);
        }),
  );
}

/** `policy` must not be a proxy. Returns the function that ends the interception. */
export function intercept(policy: IPolicy, aroundCall: AroundCall): () => void {
  let isOn = true;
  const whileOn: AroundCall = (run) => (isOn ? aroundCall(run) : run((attempt) => attempt()));
  const restorers = RUN in policy ? shadowBuiltIn(policy as BasePolicy, whileOn) : [shadowUserPolicy(policy, whileOn)];
  counts.set(policy, (counts.get(policy) ?? 0) + 1);
  return () => {
    if (!isOn) return;
    isOn = false;
    counts.set(policy, (counts.get(policy) ?? 1) - 1);
    for (const restore of restorers) restore();
  };
}
