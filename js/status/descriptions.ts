// What a name stores about itself: its kind, and its settings under the options' own names.
import type { CircuitRules } from '../engine/generated.js';
import type { NoteWrite } from '../engine/readers.js';
import { BULKHEAD_PREFIX } from '../policies/bulkhead/shared-slots.js';
import type { CircuitSpec } from '../policies/circuit-breaker/state-kind.js';
import { optionsOf } from '../policies/rate-limiter/algorithms.js';
import type { LimiterSpec } from '../policies/rate-limiter/store.js';
import type { BudgetSpec } from '../policies/retry/shared-budget.js';
import type { StateLabel } from '../scopes/state-kind.js';

export const BREAKER_KIND = 'circuitBreaker';
export const BUDGET_KIND = 'retryBudget';

export type Settings = Record<string, unknown>;

export interface StoredDescription {
  readonly kind: string;
  readonly settings: Settings;
}

const HOUR_MS = 3_600_000;
/** Breakers may be made for each user or host, so a dead one's description goes soon. */
const BRIEF_KEEP_MS = HOUR_MS;
/** As long as Redis keeps an unused limiter's control key. */
const REDIS_LIMITER_KEEP_MS = 25 * HOUR_MS;

export function isBulkhead(name: string, kind: string): boolean {
  return kind === 'concurrency' && name.startsWith(BULKHEAD_PREFIX);
}

function finite(value: number): number | undefined {
  return Number.isFinite(value) ? value : undefined;
}

/** An option that is `undefined` here is not stored. */
function limiterSettings(spec: LimiterSpec): Settings {
  const { name, kind, limits, limitNames, maxKeys, maxQueue, shards, reservedShare, leaseMs, costs } = spec;
  if (isBulkhead(name, kind)) return { maxConcurrent: limits[0]?.settings.limit, maxQueue };
  const own = limits.map(({ algorithm, settings, segments }) => ({
    algorithm: limitNames && algorithm,
    ...optionsOf(algorithm, settings),
    segments: algorithm === 'slidingWindow' ? segments : undefined,
  }));
  return {
    ...(limitNames ? { limits: Object.fromEntries(limitNames.map((limit, index) => [limit, own[index]])) } : own[0]),
    maxKeys,
    maxQueue: finite(maxQueue ?? Number.POSITIVE_INFINITY),
    shards: shards > 1 ? shards : undefined,
    reservedShare: reservedShare || undefined,
    leaseMs: costs.hasSlots ? leaseMs : undefined,
    trackKeys: spec.tracksKeys || undefined,
  };
}

function breakerSettings({ window, rate, ...rules }: CircuitRules, quorum: number | undefined): Settings {
  return {
    failureThreshold: finite(rules.failureThreshold),
    breakDuration: rules.breakMs,
    successThreshold: rules.successThreshold,
    failureWindow: window && { durationMs: window.durationMs, type: window.rolling ? 'rolling' : 'fixed' },
    failureRate: rate && {
      threshold: rate.failureThreshold,
      minimumCalls: rate.minimumCalls,
      ...(rate.windowCalls === undefined ? { windowMs: rate.windowMs } : { windowCalls: rate.windowCalls }),
    },
    slowCallRate:
      rate && Number.isFinite(rate.slowerThanMs)
        ? { threshold: rate.slowThreshold, slowerThanMs: rate.slowerThanMs }
        : undefined,
    halfOpenMaxCalls: finite(rules.maxProbes),
    probeTimeoutMs: rules.probeTimeoutMs,
    quorum,
  };
}

function encode(description: StoredDescription): string {
  return JSON.stringify(description, (_, value) => (value === Number.POSITIVE_INFINITY ? 'Infinity' : value));
}

/** `undefined` for a text that no sharer can have written. */
export function decodeDescription(text: string): StoredDescription | undefined {
  try {
    const found = JSON.parse(text, (_, value) => (value === 'Infinity' ? Number.POSITIVE_INFINITY : value));
    return typeof found.kind === 'string' && typeof found.settings === 'object' && found.settings ? found : undefined;
  } catch {
    return undefined;
  }
}

/** The note that describes the state which `spec` opens. In memory a limiter's table never expires, so neither does its note. */
export function descriptionOf(label: StateLabel, spec: unknown, isRemote: boolean): NoteWrite {
  if (label === 'budget') {
    const { name, rules } = spec as BudgetSpec;
    return {
      name,
      topic: 'budget',
      text: encode({ kind: BUDGET_KIND, settings: { ...rules } }),
      keepMs: BRIEF_KEEP_MS,
    };
  }
  if (label === 'breaker') {
    const { name, rules, quorum } = spec as CircuitSpec;
    const text = encode({ kind: BREAKER_KIND, settings: breakerSettings(rules, quorum) });
    return { name, topic: 'description', text, keepMs: BRIEF_KEEP_MS, kind: BREAKER_KIND };
  }
  const { name, kind } = spec as LimiterSpec;
  const text = encode({ kind, settings: limiterSettings(spec as LimiterSpec) });
  const keepMs = isRemote ? REDIS_LIMITER_KEEP_MS : Number.POSITIVE_INFINITY;
  return { name, topic: 'description', text, keepMs, kind };
}
