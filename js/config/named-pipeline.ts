import type { Description } from '../common/description.js';
import { PolicyEventEmitter } from '../common/events.js';
import { DESCRIBE, RUN, RUN_WITHIN } from '../common/symbols.js';
import { BasePolicy, runLayer } from '../execution/base-policy.js';
import type { Execution, Next } from '../execution/execution.js';
import { type RunLayers, runPipeline } from '../execution/run-pipeline.js';
import type { Policy } from '../execution/types.js';

/** What `PolicyRegistry.get` returns. It passes each call to the version of the pipeline that is current. */
export class NamedPipeline extends BasePolicy {
  readonly #versions = new PolicyEventEmitter<object>();
  #current: Policy;

  constructor(name: string, first: Policy) {
    super(name, { countsCalls: true });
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

  override [RUN_WITHIN](timeoutMs: number, next: Next, call: Execution, startedAt: number): Promise<unknown> {
    return runPipeline(this, this.#runLayers, timeoutMs, next, call, startedAt);
  }

  readonly #runLayers: RunLayers = (next, call, startedAt) => runLayer(this.#current, next, call, startedAt, true);
}
