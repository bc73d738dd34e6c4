// Durations as people write and read them.
import { UsageError } from './command-line.js';

const UNIT_MS = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 };

/** One term of `1h30m`. The groups are the number, and each unit of `UNIT_MS` in its spellings. */
const TERM = /(\d+(?:\.\d+)?) *(?:(d|days?)|(h|hrs?|hours?)|(m|mins?|minutes?)|(s|secs?|seconds?)|(ms))(?![a-z]) */gi;

/** A bare number is refused, since it could mean seconds or milliseconds. `what` names the value in the error. */
export function parseDuration(what: string, text: string): number {
  let totalMs = 0;
  for (const [, amount, ...units] of text.matchAll(TERM)) {
    totalMs += Number(amount) * (Object.values(UNIT_MS)[units.findIndex(Boolean)] ?? 0);
  }
  if (totalMs > 0 && text.replace(TERM, '').trim() === '') return totalMs;
  throw new UsageError(`${what} must be a time above 0 with a unit, such as 500ms, 30s, 5m, 1h or 2d, but is ${text}.`);
}

/** Exact, in the largest unit that divides it: `1m`, `90s`, `250ms`. */
export function formatPeriod(ms: number): string {
  const [unit, unitMs] = Object.entries(UNIT_MS).find(([, each]) => ms >= each && ms % each === 0) ?? ['ms', 1];
  return `${ms / unitMs}${unit}`;
}

/** Rounded up to a second, in its two largest units: `59m 58s`, `1h`. */
export function formatTimeLeft(ms: number): string {
  let leftMs = Math.max(1, Math.ceil(ms / 1000)) * 1000;
  const stepMs = leftMs > UNIT_MS.d ? UNIT_MS.h : leftMs > UNIT_MS.h ? UNIT_MS.m : UNIT_MS.s;
  leftMs = Math.ceil(leftMs / stepMs) * stepMs;
  const terms: string[] = [];
  for (const [unit, unitMs] of Object.entries(UNIT_MS)) {
    if (leftMs >= unitMs) terms.push(`${Math.floor(leftMs / unitMs)}${unit}`);
    leftMs %= unitMs;
  }
  return terms.join(' ');
}
