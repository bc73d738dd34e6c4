import type { Description } from '../common/description.js';
import { unproxied } from '../common/proxies.js';
import { recordSettings } from '../common/settings.js';
import { DESCRIBE, RUN, RUN_WITHIN } from '../common/symbols.js';
import { requireMethods } from '../common/validation.js';
import { BasePolicy, runLayer } from '../execution/base-policy.js';
import type { Execution, Next } from '../execution/execution.js';
import { type RunLayers, runPipeline } from '../execution/run-pipeline.js';
import type { AnyPolicy, ExecuteOptions, IPolicy, Policy, ResultOf } from '../execution/types.js';

/** The wraps that `pipeline` makes before its final one. Users never see them, so they skip their events. */
const intermediate = new WeakSet<object>();

/** Runs `inner` inside `outer`. Its events count how many times the operation was started. */
export class PolicyWrap<TResult = unknown> extends BasePolicy<TResult> {
  readonly #outer: IPolicy;
  readonly #inner: IPolicy;
  /** The two policies without their proxies, if they have any. */
  readonly #outerTarget: IPolicy;
  readonly #innerTarget: IPolicy;
  readonly #intermediateOuter: PolicyWrap | undefined;

  constructor(outer: IPolicy<TResult>, inner: IPolicy<TResult>) {
    const names = [outer, inner].map((policy) => `${requireMethods('A policy', policy, 'execute').name}`);
    super(names.join('/'), { countsCalls: true });
    this.#outer = outer as IPolicy;
    this.#inner = inner as IPolicy;
    this.#outerTarget = unproxied(this.#outer);
    this.#innerTarget = unproxied(this.#inner);
    recordSettings(this, { outer, inner });
    this.#intermediateOuter = intermediate.has(outer) ? (outer as PolicyWrap) : undefined;
  }

  /** @internal */
  [DESCRIBE](): Description {
    return {
      kind: 'PolicyWrap',
      role: 'pipeline',
      parts: () => this.#layers(),
    };
  }

  /** @internal */
  [RUN](next: Next, call: Execution, startedAt: number): Promise<unknown> {
    return this[RUN_WITHIN](Number.POSITIVE_INFINITY, next, call, startedAt);
  }

  /** @internal */
  override [RUN_WITHIN](timeoutMs: number, next: Next, call: Execution, startedAt: number): Promise<unknown> {
    return runPipeline(this, this.#runLayers, timeoutMs, next, call, startedAt);
  }

  #layers(): IPolicy[] {
    const outer = this.#intermediateOuter;
    return [...(outer === undefined ? [this.#outer] : outer.#layers()), this.#inner];
  }

  #compose(next: Next, call: Execution, startedAt: number): Promise<unknown> {
    const inner: Next = (inside, startTime, hasWaited) =>
      runLayer(this.#inner, next, inside, hasWaited ? Date.now() : startTime, false, this.#innerTarget);
    if (this.#intermediateOuter !== undefined) return this.#intermediateOuter.#compose(inner, call, startedAt);
    return runLayer(this.#outer, inner, call, startedAt, true, this.#outerTarget);
  }

  readonly #runLayers: RunLayers = (next, call, startedAt) => this.#compose(next, call, startedAt);
}

type Skipped = false | null | undefined;

/** A lone policy is returned as it is. */
export function pipeline<TPolicy extends AnyPolicy>(
  only: TPolicy,
): ExecuteOptions extends Parameters<TPolicy['execute']>[1] ? Policy<ResultOf<TPolicy>> : IPolicy<ResultOf<TPolicy>>;
export function pipeline<TResult = unknown>(only: IPolicy<TResult>): IPolicy<TResult>;
/** Composes policies, the first outermost. Falsy arguments after the first are skipped. */
export function pipeline<TResult = unknown>(
  first: IPolicy<TResult>,
  second: IPolicy<TResult>,
  ...rest: (IPolicy<TResult> | Skipped)[]
): Policy<TResult>;
/** If only one policy is left, it is returned as it is, and so takes `execute`'s options only if it is built in. */
export function pipeline<TResult = unknown>(...policies: (IPolicy<TResult> | Skipped)[]): Policy<TResult>;
/** Composes policies of different result types. The pipeline takes the results that all of them do. */
export function pipeline<TPolicies extends (AnyPolicy | Skipped)[]>(
  ...policies: TPolicies
): Policy<ResultOf<TPolicies[number]>>;
export function pipeline(...[first, ...rest]: (IPolicy | Skipped)[]): IPolicy {
  if (!first) throw new Error('At least one policy must be provided');
  let composed = first;
  for (const inner of rest) {
    if (!inner) continue;
    if (composed !== first) intermediate.add(composed);
    composed = new PolicyWrap(composed, inner);
  }
  return composed;
}
