// Helpers for whatever users' callbacks throw and return.
import { emitWarning, formatSafely, isNativeError } from '../platform/index.js';

/** A value, or a promise of one. */
export type Awaitable<T> = T | PromiseLike<T>;

export function ignore(): void {}

export function isThenable<T>(value: T | PromiseLike<T>): value is PromiseLike<T> {
  return typeof (value as PromiseLike<T> | undefined)?.then === 'function';
}

/** Avoids `instanceof`: a program may replace the global `Promise`, while async functions still return native ones. */
export const isPromise = isThenable as <T>(value: T | Promise<T>) => value is Promise<T>;

/** Passes a callback's answer to `use`: at once, or when it resolves if it is a promise. */
export function whenAnswered<T, R>(answer: Awaitable<T>, use: (value: T) => R): R | Promise<Awaited<R>> {
  return isThenable(answer) ? (Promise.resolve(answer).then(use) as Promise<Awaited<R>>) : use(answer);
}

const warnedCallbacks = new Set<string>();

/**
 * For a callback whose answer is needed at once. A promise counts as no answer, and causes one warning for each
 * `callback`, which names it as in `"CircuitBreakerPolicy's breakBackoff"`.
 */
export function withoutAwaiting<T>(callback: string, answer: Awaitable<T>): T | undefined {
  if (!isThenable(answer)) return answer;
  answer.then(undefined, ignore);
  if (!warnedCallbacks.has(callback)) {
    warnedCallbacks.add(callback);
    const message = `${callback} returned a promise, which cannot be awaited there and is ignored. Make it synchronous.`;
    emitWarning(message, 'POLLY_ASYNC_CALLBACK');
  }
  return undefined;
}

/** Returns an error of any realm unchanged, and wraps any other value as the `cause` of a new error. Never throws. */
export function toError(thrown: unknown): Error {
  try {
    if (thrown instanceof Error || isNativeError(thrown) || thrown instanceof DOMException) return thrown;
    const message = (thrown as Partial<Error> | null | undefined)?.message;
    return new Error(typeof message === 'string' ? message : String(thrown), { cause: thrown });
  } catch {
    // `String` throws for some values, such as an object with no prototype, and `instanceof` for a revoked proxy.
    return new Error(formatSafely(thrown), { cause: thrown });
  }
}

/** Calls a callback and ignores its failure, whether it throws or rejects. */
export function callQuietly<T>(callback: ((value: T) => unknown) | undefined, value: T): void {
  try {
    const returned = callback?.(value);
    if (isThenable(returned)) returned.then(undefined, ignore);
  } catch {}
}
