// What ../index.ts takes from Node, as well as browsers and edge runtimes can give it.
import type { AsyncContext } from '../index.js';

export const CUSTOM_INSPECT: unique symbol = Symbol.for('nodejs.util.inspect.custom');

const BRIEF_LENGTH = 80;

export function formatBriefly(value: unknown): string {
  const text = formatSafely(value);
  return text.length > BRIEF_LENGTH ? `${text.slice(0, BRIEF_LENGTH)}...` : text;
}

export function formatSafely(value: unknown): string {
  if (typeof value === 'string') return `'${value}'`;
  if (typeof value === 'function') return '[Function]';
  if (typeof value !== 'object') return String(value);
  try {
    return JSON.stringify(value) ?? '[Object]';
  } catch {
    return '[Object]';
  }
}

export function isNativeError(value: unknown): value is Error {
  return Object.prototype.toString.call(value) === '[object Error]';
}

/** No web API tells. Answering `true` would keep every signal alive for as long as the caller's. */
export function hasAbortListener(): boolean {
  return false;
}

export function captureAsyncContext(): AsyncContext {
  return { runInAsyncScope: (callback, thisArg) => callback.call(thisArg) };
}

export function emitWarning(message: string, code: string): void {
  console.warn(`[${code}] ${message}`);
}

export function utf8Length(text: string): number {
  return new TextEncoder().encode(text).length;
}

export function absolutePath(path: string): string {
  return path;
}

export function signalForFetch(signal: AbortSignal): AbortSignal {
  return signal;
}
