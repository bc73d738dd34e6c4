import { toError } from '../common/callbacks.js';
import type { Description } from '../common/description.js';
import { PolicyEventEmitter } from '../common/events.js';
import { DESCRIBE, OUTCOMES, RUN, RUN_WITHIN } from '../common/symbols.js';
import { BasePolicy, runLayer } from '../execution/base-policy.js';
import type { Execution, Next } from '../execution/execution.js';
import { runWithTimeLimit } from '../execution/time-limit.js';
import type { Policy } from '../execution/types.js';

/** What `PolicyRegistry.get` returns. It passes each call to the version of the pipeline that is current. */
export class NamedPipeline extends BasePolicy {
  readonly #versions = new PolicyEventEmitter<object>();
  #current: Policy;

  constructor(name: string, first: Policy) {
    super(name);
    this.#current = first;
  }

  /** Static, so that users do not find it on their pipeline. */
  static replace(named: NamedPipeline, version: Policy): void {
    named.#current = version;
    named.#versions.emit(version);
  }

  [DESCRIBE](): Description {
    return { kind: 'PolicyWrap', role: 'pipeline', parts: () => [this.#current], onNewPart: this.#versions.subscribe };
  }

  [RUN](next: Next, call: Execution, startedAt: number): Promise<unknown> {
    return this[RUN_WITHIN](Number.POSITIVE_INFINITY, next, call, startedAt);
  }

  /** The events count how many times the operation was started, as those of any pipeline do. */
  override [RUN_WITHIN](timeoutMs: number, next: Next, call: Execution, startedAt: number): Promise<unknown> {
    let starts = 0;
    const counted: Next = (inner, startTime, hasWaited) => {
      starts++;
      return next(inner, startTime, hasWaited);
    };
    const run: Next = (inner) => runLayer(this.#current, counted, inner, startedAt, true);
    const running =
      timeoutMs === Number.POSITIVE_INFINITY
        ? run(call, startedAt)
        : runWithTimeLimit({ name: this.name, isBudget: true }, timeoutMs, run, call, startedAt);
    return running.then(
      (result) => {
        this[OUTCOMES].succeeded(call, startedAt, starts);
        return result;
      },
      (error) => {
        this[OUTCOMES].failed(call, startedAt, toError(error), starts);
        throw error;
      },
    );
  }
}
