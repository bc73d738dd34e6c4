import { type Awaitable, isThenable, toError } from '../common/callbacks.js';
import { type Description, reportAs } from '../common/description.js';
import { TimeoutError } from '../common/errors.js';
import { type PolicyEvent, PolicyEventEmitter } from '../common/events.js';
import type { OptionNames } from '../common/misspellings.js';
import { recordOptions } from '../common/settings.js';
import { CALLS, DESCRIBE, OUTCOMES, RUN } from '../common/symbols.js';
import {
  AT_LEAST_ZERO,
  isUnset,
  readChoice,
  readFlag,
  readFunction,
  readNumber,
  readOptions,
} from '../common/validation.js';
import { BasePolicy } from '../execution/base-policy.js';
import { contextOf } from '../execution/context.js';
import type { Execution, Next } from '../execution/execution.js';
import { runWithTimeLimit, type TimeLimit } from '../execution/time-limit.js';
import type { ExecutionContext, PolicyOptions } from '../execution/types.js';
import { untilAborted } from '../execution/waits.js';

/** Both abort the signal. `'pessimistic'` then rejects at once; `'optimistic'` waits for the operation's outcome. */
export type TimeoutStrategy = 'optimistic' | 'pessimistic';

export interface TimeoutPolicyOptions extends PolicyOptions {
  timeoutMs: number;
  /** Computes each call's timeout. When it returns `undefined`, `timeoutMs` applies. */
  timeoutGenerator?: ((context: ExecutionContext) => Awaitable<number | undefined>) | undefined;
  /** Default `'pessimistic'`. */
  strategy?: TimeoutStrategy | undefined;
  /** Sets `context.deadline`, so that no policy inside starts a wait that cannot end in time. */
  budget?: boolean | undefined;
}

const OPTIONS: OptionNames<TimeoutPolicyOptions> = {
  name: [],
  timeoutMs: ['milliseconds', 'duration', 'timeoutDuration'],
  timeoutGenerator: [],
  strategy: ['timeoutStrategy', 'mode'],
  budget: [],
};

export interface TimeoutEventArgs {
  readonly timeoutMs: number;
  readonly elapsedMs: number;
  readonly strategy: TimeoutStrategy;
  /** The operation that is still running, so that a late result can be released. Always set by the policy. */
  readonly abandoned?: Promise<unknown>;
  readonly correlationId: string;
}

/** Limits how long an operation may take. */
export class TimeoutPolicy<TResult = unknown> extends BasePolicy<TResult> {
  readonly #timeouts = new PolicyEventEmitter<TimeoutEventArgs>();
  readonly onTimeout: PolicyEvent<TimeoutEventArgs> = this.#timeouts.subscribe;
  readonly #timeoutMs: number | undefined;
  readonly #timeoutGenerator: TimeoutPolicyOptions['timeoutGenerator'];
  readonly #limit: TimeLimit;

  constructor(
    options:
      | TimeoutPolicyOptions
      | (Partial<TimeoutPolicyOptions> & { timeoutGenerator: (context: ExecutionContext) => Awaitable<number> }),
  ) {
    const { name, timeoutMs, timeoutGenerator, strategy, budget } = readOptions(options);
    super(name ?? 'TimeoutPolicy', { countsCalls: true });
    this.#timeoutGenerator = readFunction('timeoutGenerator', timeoutGenerator);
    if (!isUnset(timeoutMs) || !timeoutGenerator) this.#timeoutMs = readNumber('timeoutMs', timeoutMs, AT_LEAST_ZERO);
    const chosen = readChoice('strategy', strategy, ['pessimistic', 'optimistic'], 'pessimistic');
    this.#limit = this.#createLimit(chosen, readFlag(budget));
    recordOptions(this, TimeoutPolicy, options, OPTIONS);
  }

  /** @internal */
  [DESCRIBE](): Description {
    return {
      kind: 'TimeoutPolicy',
      role: 'policy',
      events: () => [
        reportAs(this.onTimeout, ({ timeoutMs }) => ({ event: 'timeout', details: { 'timeout.ms': timeoutMs } })),
      ],
    };
  }

  /** @internal */
  [RUN](next: Next, call: Execution, startedAt: number): Promise<unknown> {
    if (call.isAborted) return Promise.reject(call.cancellation.reason);
    const generated = this.#timeoutGenerator?.(contextOf(call, startedAt));
    if (!isThenable(generated)) return this.#runFor(generated, next, call, startedAt);
    return this[CALLS].track(this.#runOnceKnown(generated, next, call));
  }

  /** Apart from `RUN`, where its closure would make every call allocate a scope. */
  #runOnceKnown(generated: PromiseLike<number | undefined>, next: Next, call: Execution): Promise<unknown> {
    return untilAborted(generated, call.cancellation).then((ms) => this.#runFor(ms, next, call, Date.now()));
  }

  #runFor(generated: number | undefined, next: Next, call: Execution, startedAt: number): Promise<unknown> {
    const timeoutMs = readNumber("timeoutGenerator's result", generated, AT_LEAST_ZERO, this.#timeoutMs);
    this[CALLS].increment();
    return runWithTimeLimit(this.#limit, timeoutMs, next, call, startedAt);
  }

  #createLimit(strategy: TimeoutStrategy, isBudget: boolean): TimeLimit {
    const isOptimistic = strategy === 'optimistic';
    const [outcomes, calls] = [this[OUTCOMES], this[CALLS]];
    return {
      name: this.name,
      isOptimistic,
      isBudget,
      timedOut: (call, { timeoutMs, elapsedMs }, abandoned) => {
        if (!this.#timeouts.isObserved) return;
        this.#timeouts.emit({ timeoutMs, elapsedMs, strategy, abandoned, correlationId: call.correlationId });
      },
      succeeded: (call, startedAt) => {
        calls.decrement();
        outcomes.succeeded(call, startedAt);
      },
      failed: (call, startedAt, error) => {
        calls.decrement();
        if (isOptimistic || error instanceof TimeoutError) outcomes.failed(call, startedAt, toError(error));
      },
    };
  }
}
