// Everything that the root entry point needs from Node. web/index.ts has the same exports for other runtimes.
import { AsyncResource } from 'node:async_hooks';
import { getEventListeners } from 'node:events';
import { resolve } from 'node:path';
import { inspect, transferableAbortController, types } from 'node:util';

/** The key of the method that decides how `console.log` shows an object. */
export const CUSTOM_INSPECT: unique symbol = Symbol.for('nodejs.util.inspect.custom');

/** A short rendering of any value, for an error message. */
export function formatBriefly(value: unknown): string {
  return inspect(value, { depth: 0, maxStringLength: 80, maxArrayLength: 5 });
}

/** Renders a value without calling its own methods, which may throw. */
export function formatSafely(value: unknown): string {
  return inspect(value, { customInspect: false });
}

/** Unlike `instanceof Error`, this also recognises an error from another realm. */
export function isNativeError(value: unknown): value is Error {
  return types.isNativeError(value);
}

export function hasAbortListener(signal: AbortSignal): boolean {
  try {
    return getEventListeners(signal, 'abort').length > 0;
  } catch {
    // Node cannot see the listeners of jsdom's signals.
    return true;
  }
}

/** A captured async context, such as the values of every `AsyncLocalStorage`. */
export interface AsyncContext {
  runInAsyncScope<This>(callback: (this: This) => void, thisArg: This): void;
}

/** `type` names the resource to async hooks. */
export function captureAsyncContext(type: string): AsyncContext {
  return new AsyncResource(type);
}

export function emitWarning(message: string, code: string): void {
  process.emitWarning(message, { code });
}

export function utf8Length(text: string): number {
  return Buffer.byteLength(text);
}

export function absolutePath(path: string): string {
  return resolve(path);
}

let nodeSignalPrototype: object | undefined;

function isRefusedByFetch(signal: AbortSignal): boolean {
  nodeSignalPrototype ??= Object.getPrototypeOf(transferableAbortController().signal) as object;
  if (Object.prototype.isPrototypeOf.call(nodeSignalPrototype, signal) || typeof Request !== 'function') return false;
  try {
    new Request('http://localhost/', { signal });
    return false;
  } catch {
    return true;
  }
}

/**
 * A test's jsdom environment may replace the global `AbortController` by one whose signals Node's `fetch` refuses.
 * Returns `signal`, or in that case a signal of Node's own that follows it.
 */
export function signalForFetch(signal: AbortSignal): AbortSignal {
  if (!isRefusedByFetch(signal)) return signal;
  const controller = transferableAbortController();
  if (signal.aborted) controller.abort(signal.reason);
  else signal.addEventListener('abort', () => controller.abort(signal.reason));
  return controller.signal;
}
