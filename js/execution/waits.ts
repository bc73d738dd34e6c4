// Waits that end when their cancellation aborts, and leave no timer or listener behind.

import { ignore } from '../common/callbacks.js';
import { startTimer, stopTimer } from '../common/timers.js';
import type { Cancellation } from './cancellation.js';

export function sleep(ms: number, cancellation: Cancellation): Promise<void> {
  if (cancellation.aborted) return Promise.reject(cancellation.reason);
  if (!cancellation.canAbort) return new Promise((resolve) => startTimer(resolve, ms));
  return new Promise((resolve, reject) => {
    const onAbort = (): void => {
      stopTimer(timer);
      cancellation.removeListener(onAbort);
      reject(cancellation.reason);
    };
    const timer = startTimer(() => {
      cancellation.removeListener(onAbort);
      resolve();
    }, ms);
    cancellation.addListener(onAbort);
  });
}

/** After an abort, the outcome of `pending` is ignored. */
export function untilAborted<T>(pending: T | PromiseLike<T>, cancellation: Cancellation): Promise<T> {
  const promise = Promise.resolve(pending) as Promise<T>;
  if (!cancellation.canAbort) return promise;
  if (cancellation.aborted) {
    promise.catch(ignore);
    return Promise.reject(cancellation.reason);
  }
  return new Promise((resolve, reject) => {
    const ending =
      <V>(settle: (value: V) => void) =>
      (value: V): void => {
        cancellation.removeListener(onAbort);
        settle(value);
      };
    const onAbort = (): void => ending(reject)(cancellation.reason);
    cancellation.addListener(onAbort);
    promise.then(ending(resolve), ending(reject));
  });
}
