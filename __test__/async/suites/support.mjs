import { getEventListeners } from 'node:events';
import { vi } from 'vitest';

export const advance = (ms) => vi.advanceTimersByTimeAsync(ms);
export const after = (ms, value) => new Promise((resolve) => setTimeout(resolve, ms, value));
export const never = () => new Promise(() => {});
export const listenersOn = (signal) => getEventListeners(signal, 'abort').length;

/** An object that gains `value` or `error`, and the time `at`, when the promise settles. */
export function watch(promise) {
  const outcome = {};
  promise.then(
    (value) => Object.assign(outcome, { value, at: Date.now() }),
    (error) => Object.assign(outcome, { error, at: Date.now() }),
  );
  return outcome;
}

/** A promise that the test settles by hand. */
export function deferred() {
  const handle = {};
  handle.promise = new Promise((resolve, reject) => Object.assign(handle, { resolve, reject }));
  return handle;
}
