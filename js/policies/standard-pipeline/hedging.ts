import { warnOfMisspellings } from '../../common/misspellings.js';
import { RUN } from '../../common/symbols.js';
import { readFunction } from '../../common/validation.js';
import type { Execution, Next } from '../../execution/execution.js';
import { isRefusal } from '../circuit-breaker/ignoring.js';
import { HEDGING_OPTIONS, HedgingPolicy } from '../hedging/policy.js';
import type { Judge } from './judge.js';
import { budgetOf, discarding, type Part } from './parts.js';

/** A refusal ends a call's first attempt for good, but a hedge that gets no permit must leave the others running. */
export class StandardHedging<TResult> extends HedgingPolicy<TResult> {
  readonly #refusedHedges: WeakSet<Error>;

  constructor(name: string, given: Part<TResult, 'hedging'>, judge: Judge<TResult>) {
    // `HedgingPolicy` does not check the options of a subclass.
    warnOfMisspellings('HedgingPolicy', given, HEDGING_OPTIONS);
    const shouldHandle = readFunction('shouldHandle', given.shouldHandle);
    const refusedHedges = new WeakSet<Error>();
    super({
      delayMs: 2000,
      shouldHandleResult: judge.isFailedResult,
      ...given,
      name,
      budget: budgetOf(given),
      shouldHandle: (error) => refusedHedges.has(error) || (judge.isFailure(error) && (shouldHandle?.(error) ?? true)),
      onDiscard: discarding(given, judge),
    });
    this.#refusedHedges = refusedHedges;
  }

  override [RUN](next: Next, call: Execution, startedAt: number): Promise<unknown> {
    const noteRefusal = (error: unknown): never => {
      if (isRefusal(error)) this.#refusedHedges.add(error);
      throw error;
    };
    const attempt: Next = (inner, startTime, hasWaited) => {
      const running = next(inner, startTime, hasWaited);
      return inner.attempt > 1 ? running.catch(noteRefusal) : running;
    };
    return super[RUN](attempt, call, startedAt);
  }
}
