import { isDescribed, unwrapClient } from '../common/description.js';
import { unproxied } from '../common/proxies.js';
import { requireMethods } from '../common/validation.js';
import type { IPolicy } from '../execution/types.js';
import type { Limiter } from '../policies/rate-limiter/limiter.js';
import type { Scope } from '../scopes/scope.js';
import { type Part, partOf } from './parts.js';

/** A policy of any result type. */
type ObservedPolicy = Omit<IPolicy, 'execute'>;

/** A policy or a pipeline, what `createFetch` returns, a limiter, a scope, or a middleware of `polly-native/http`. */
export type Observable =
  | ObservedPolicy
  | { readonly policy: ObservedPolicy }
  | Limiter
  | Scope
  | ((request: never, second: never, next: never) => unknown);

/** @internal What is being observed. */
export interface Target {
  readonly root: Part;
  /** The policy through which every call goes, without any proxy. A limiter has none, and a middleware may have none. */
  readonly policy: IPolicy | undefined;
}

/** @internal */
export function readTarget(observable: Observable): Target {
  const chosen = unwrapClient(observable) as Partial<IPolicy> | undefined;
  const root = partOf(isDescribed(chosen) ? chosen : requireMethods('The policy', chosen, 'execute'));
  const policy = chosen?.execute === undefined ? root.description.policy : root.object;
  return { root, policy: policy && (unproxied(policy) as IPolicy) };
}
