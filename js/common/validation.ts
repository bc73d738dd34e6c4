// Checks what users pass. Each error names the option, the rule and the value.
import { formatBriefly } from '../platform/index.js';

export interface Rule {
  readonly text: string;
  allows(value: number): boolean;
}

export const AT_LEAST_ZERO: Rule = { text: 'a number of at least 0', allows: (value) => value >= 0 };
export const ABOVE_ZERO: Rule = { text: 'a number above 0', allows: (value) => value > 0 };
export const FINITE: Rule = { text: 'a finite number', allows: Number.isFinite };
export const SHARE: Rule = { text: 'a number from 0 to 1', allows: (value) => value >= 0 && value <= 1 };
export const COUNT: Rule = {
  text: 'a whole number of at least 1',
  allows: (value) => value >= 1 && value === Math.floor(value),
};

export function invalidOptionMessage(option: string, rule: string, value: unknown): string {
  return `${option} must be ${rule}, but is ${formatBriefly(value)}`;
}

/** Whether an option was left out. Empty text counts, since that is how an unset variable often arrives. */
export function isUnset(value: unknown): value is null | undefined | '' {
  return value == null || (typeof value === 'string' && value.trim() === '');
}

/** Takes numeric text too, as read from `process.env`. With no `fallback`, the option is required. */
export function readNumber(option: string, value: unknown, rule: Rule, fallback?: number): number {
  if (typeof value === 'number') {
    if (rule.allows(value)) return value;
    throw new RangeError(invalidOptionMessage(option, rule.text, value));
  }
  if (fallback !== undefined && isUnset(value)) return fallback;
  const isConvertible = typeof value === 'bigint' || (typeof value === 'string' && value.trim() !== '');
  const number = isConvertible ? Number(value) : Number.NaN;
  if (rule.allows(number)) return number;
  throw new (Number.isNaN(number) ? TypeError : RangeError)(invalidOptionMessage(option, rule.text, value));
}

/** Reads a number that may be left out, and has no default. */
export function readOptionalNumber(option: string, value: unknown, rule: Rule): number | undefined {
  return isUnset(value) ? undefined : readNumber(option, value, rule);
}

/** Reads a time limit. 0, a negative number and `NaN` all mean no limit, which is returned as `Infinity`. */
export function readLimitMs(option: string, value: unknown): number {
  if (isUnset(value)) return Number.POSITIVE_INFINITY;
  const ms = readNumber(option, value, typeof value === 'number' ? ANY : NUMERIC);
  return ms > 0 ? ms : Number.POSITIVE_INFINITY;
}

const ANY: Rule = { text: 'a number', allows: () => true };
export const NUMERIC: Rule = { text: 'a number', allows: (value) => !Number.isNaN(value) };

/** Takes `'false'` and `'0'` for false, as read from `process.env`. Empty text is false too, whatever the default. */
export function readFlag(value: unknown, fallback = false): boolean {
  return typeof value === 'string' ? !/^\s*(false|0|no|off)?\s*$/i.test(value) : Boolean(value ?? fallback);
}

export function readChoice<T extends string>(option: string, value: unknown, choices: readonly T[], fallback?: T): T {
  const choice = choices.find((known) => known === (isUnset(value) ? fallback : value));
  if (choice !== undefined) return choice;
  const rule = `one of ${choices.map((known) => `'${known}'`).join(', ')}`;
  throw new (typeof value === 'string' ? RangeError : TypeError)(invalidOptionMessage(option, rule, value));
}

export function requireFunction<T>(option: string, value: T | null | undefined): T {
  if (typeof value === 'function') return value;
  throw new TypeError(invalidOptionMessage(option, 'a function', value));
}

export function readFunction<T>(option: string, value: T | null | undefined): T | undefined {
  return value == null ? undefined : requireFunction(option, value);
}

export function requireObject<T extends object>(option: string, value: T | null | undefined): T {
  if (typeof value === 'object' && value !== null) return value;
  throw new TypeError(invalidOptionMessage(option, 'an object', value));
}

/** An options object that may be left out. */
export function readOptions<T extends object>(value: T | null | undefined): Partial<T> {
  return value == null ? {} : requireObject('options', value);
}

export function requireMethods<T>(option: string, value: T | null | undefined, ...methods: (keyof T & string)[]): T {
  if (value != null && methods.every((method) => typeof value[method] === 'function')) return value;
  throw new TypeError(
    invalidOptionMessage(option, `an object with ${methods.map((method) => `${method}()`).join(', ')}`, value),
  );
}

/** A key is text. A number, such as a user's id, is the same key as its digits. */
export function readKey(option: string, value: unknown): string | undefined {
  if (typeof value === 'string') return value;
  if (value == null) return undefined;
  if (typeof value === 'number' || typeof value === 'bigint') return String(value);
  throw new TypeError(invalidOptionMessage(option, 'a string', value));
}

/** Checks the shape instead of the class, since a signal may come from another realm. */
export function isSignal(value: unknown): value is AbortSignal {
  return typeof value === 'object' && value !== null && typeof Reflect.get(value, 'addEventListener') === 'function';
}

/**
 * On Node 20 each signal has a hidden class of its own, so the first plain read of each property misses V8's caches.
 * `Reflect.get` does not use them, and is several times faster there. `isSignal` does the same.
 */
export function isAborted(signal: AbortSignal | undefined): boolean {
  return signal !== undefined && Reflect.get(signal, 'aborted') === true;
}

export function readSignal(value: unknown): AbortSignal | undefined {
  if (value == null || isSignal(value)) return value ?? undefined;
  throw new TypeError(invalidOptionMessage('signal', 'an AbortSignal', value));
}
