import { toError } from '../common/callbacks.js';
import { CALLS, OUTCOMES } from '../common/symbols.js';
import type { BasePolicy } from './base-policy.js';
import type { Execution, Next } from './execution.js';
import { runWithTimeLimit } from './time-limit.js';

/** Runs a pipeline's layers around `next`, and never throws. */
export type RunLayers = (next: Next, call: Execution, startedAt: number) => Promise<unknown>;

/** Apart from `runPipeline`, where its closure would hold more of every call's variables. */
function runWithin(
  name: string,
  layers: RunLayers,
  timeoutMs: number,
  next: Next,
  call: Execution,
  startedAt: number,
): Promise<unknown> {
  const run: Next = (inside) => layers(next, inside, startedAt);
  return runWithTimeLimit({ name, isBudget: true }, timeoutMs, run, call, startedAt);
}

/**
 * One call of a pipeline, which must have been constructed with `countsCalls`. Its events count how many times the
 * operation was started. The time limit runs inside the events, so that they report what the caller got.
 */
export function runPipeline(
  pipeline: Pick<BasePolicy, 'name' | typeof CALLS | typeof OUTCOMES>,
  layers: RunLayers,
  timeoutMs: number,
  next: Next,
  call: Execution,
  startedAt: number,
): Promise<unknown> {
  let starts = 0;
  const counted: Next = (inner, startTime, hasWaited) => {
    starts++;
    return next(inner, startTime, hasWaited);
  };
  const running =
    timeoutMs === Number.POSITIVE_INFINITY
      ? layers(counted, call, startedAt)
      : runWithin(pipeline.name, layers, timeoutMs, counted, call, startedAt);
  pipeline[CALLS].increment();
  return running.then(
    (result) => {
      pipeline[CALLS].decrement();
      pipeline[OUTCOMES].succeeded(call, startedAt, starts);
      return result;
    },
    (error) => {
      pipeline[CALLS].decrement();
      pipeline[OUTCOMES].failed(call, startedAt, toError(error), starts);
      throw error;
    },
  );
}
