import { TimeoutError } from '../common/errors.js';
import { startTimer, stopRecurringTimer } from '../common/timers.js';
import type { Execution, Next } from './execution.js';

export interface TimeLimit {
  /** The `policyName` of the `TimeoutError`. */
  readonly name: string;
  /** Whether to wait for the operation's own outcome after aborting it. */
  readonly isOptimistic?: boolean;
  /** Whether the layers inside learn the deadline. */
  readonly isBudget?: boolean;
  timedOut?(call: Execution, error: TimeoutError, abandoned: Promise<unknown>): void;
  succeeded?(call: Execution, startedAt: number): void;
  failed?(call: Execution, startedAt: number, error: unknown): void;
}

/**
 * Aborts `next` after `timeoutMs`, unless it is a stream that has delivered its first item. The caller's own abort
 * neither ends the wait nor stops the timer.
 */
export function runWithTimeLimit(
  limit: TimeLimit,
  timeoutMs: number,
  next: Next,
  call: Execution,
  startedAt: number,
): Promise<unknown> {
  const cancellation = call.childCancellation();
  const deadline = limit.isBudget ? startedAt + timeoutMs : undefined;
  return new Promise((resolve, reject) => {
    let isSettled = false;
    let running: Promise<unknown> | undefined;
    const fail = (error: unknown): void => {
      if (isSettled) return;
      isSettled = true;
      stopRecurringTimer(timer, timeoutMs);
      limit.failed?.(call, startedAt, error);
      reject(error);
    };
    const timer = startTimer(() => {
      if (call.stream?.isCommitted) return;
      const error = new TimeoutError(limit.name, timeoutMs, Date.now() - startedAt);
      cancellation.abort(error);
      // An operation that advances a fake clock gets here before it has returned.
      limit.timedOut?.(call, error, running ?? Promise.resolve().then(() => running));
      // Fails a microtask later, so that an operation which settles inside its abort listener keeps its own outcome.
      if (!limit.isOptimistic) Promise.resolve(error).then(fail);
    }, timeoutMs);
    running = next(call.within(cancellation, call.attempt, deadline), startedAt);
    running.then((result) => {
      if (isSettled) return;
      isSettled = true;
      stopRecurringTimer(timer, timeoutMs);
      limit.succeeded?.(call, startedAt);
      resolve(result);
    }, fail);
  });
}
