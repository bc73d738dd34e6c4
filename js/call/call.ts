import { complaint, isSignal, readKey, readSignal } from '../settings.js';
import type { Cost, ExecuteOptions, ExecutionContext } from '../types.js';
import { AbortScope } from './abort-scope.js';

/** What every layer and attempt of one call has in common. */
class Identity {
  correlationId: string | undefined;
  operationKey: string | undefined;
  cost: Cost | undefined;
}

/** One `execute`, as a layer of its pipeline sees it. */
export class Call {
  readonly #identity: Identity;
  readonly scope: AbortScope;
  /** That of the nearest enclosing retry or hedging; 0 with none. */
  readonly attempt: number;
  /** In epoch milliseconds; `Infinity` with no budget. */
  readonly deadline: number;
  /** What a user's own policy made for the layers inside it, which may have more properties than ours. */
  readonly foreignContext: ExecutionContext | undefined;

  /** `outer` is the call of the pipeline that a user's own `execute` passed this one on from. */
  static begin(signalOrOptions?: AbortSignal | ExecuteOptions, outer?: Call): Call {
    const call = outer ?? new Call(new Identity(), AbortScope.of(undefined), 0, Number.POSITIVE_INFINITY);
    if (!signalOrOptions) return outer === undefined ? call : call.within(AbortScope.of(undefined));
    if (isSignal(signalOrOptions)) return call.within(call.scope.orOf(signalOrOptions));
    if (typeof signalOrOptions !== 'object' || 'abort' in signalOrOptions) {
      throw new TypeError(complaint("execute's second argument", 'an AbortSignal or options', signalOrOptions));
    }
    const { signal, correlationId, operationKey, cost } = signalOrOptions;
    const identity = new Identity();
    identity.correlationId = readKey('correlationId', correlationId) ?? outer?.correlationId;
    identity.operationKey = readKey('operationKey', operationKey) ?? call.operationKey;
    identity.cost = cost ?? call.cost;
    return new Call(identity, AbortScope.of(readSignal(signal)), call.attempt, call.deadline);
  }

  private constructor(
    identity: Identity,
    scope: AbortScope,
    attempt: number,
    deadline: number,
    foreignContext?: ExecutionContext,
  ) {
    this.#identity = identity;
    this.scope = scope;
    this.attempt = attempt;
    this.deadline = deadline;
    this.foreignContext = foreignContext;
  }

  get correlationId(): string {
    this.#identity.correlationId ??= crypto.randomUUID();
    return this.#identity.correlationId;
  }

  get operationKey(): string | undefined {
    return this.#identity.operationKey;
  }

  get cost(): Cost | undefined {
    return this.#identity.cost;
  }

  get timeLeftMs(): number {
    return this.deadline === Number.POSITIVE_INFINITY ? this.deadline : this.deadline - Date.now();
  }

  /** The same call, one layer further in. */
  within(scope: AbortScope, attempt = this.attempt, deadline = this.deadline, foreignContext?: ExecutionContext): Call {
    return new Call(this.#identity, scope, attempt, deadline, foreignContext);
  }

  /** The same call, with a signal that is not the caller's own. */
  following(): Call {
    const scope = this.scope.follower();
    return scope === this.scope ? this : this.within(scope);
  }
}

/**
 * The layers inside a policy, and at last the operation. It returns a promise, and never throws.
 * `startTime` is the enclosing policy's, and `now` the time, if that policy has waited since.
 */
export type Next = (call: Call, startTime: number, now?: number) => Promise<unknown>;
