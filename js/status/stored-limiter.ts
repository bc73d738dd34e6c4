// Rebuilds a limiter's spec from what its name has stored.
import { ALGORITHM_NAMES, type Algorithm, DEFAULT_SEGMENTS } from '../engine/generated.js';
import { readLimit } from '../policies/rate-limiter/algorithms.js';
import { CostReader } from '../policies/rate-limiter/costs.js';
import type { OverriddenLimiter } from '../policies/rate-limiter/overrides.js';
import { DEFAULT_LEASE_MS, type LimiterSpec } from '../policies/rate-limiter/store.js';
import { isBulkhead, type Settings } from './descriptions.js';

export type StoredLimiter = LimiterSpec & OverriddenLimiter;

/**
 * Used for a name that has stored no settings. These values cannot hold a real sharer back: a record that starts under
 * them is full for any limit, and its window is no longer than any real one.
 */
const UNKNOWN_SETTINGS = {
  limit: Number.POSITIVE_INFINITY,
  capacity: Number.POSITIVE_INFINITY,
  refillRate: Number.POSITIVE_INFINITY,
  periodMs: 1,
  windowMs: 1,
};

const KIND = /^(?:combined\((?<combined>.*?)\)|(?<single>\w+(?:\(segments=\d+\))?))(?:\(shards=(?<shards>\d+)\))?$/s;
const LIMIT = /(?:(?<label>[\w.-]+|"(?:[^"\\]|\\.)*"):)?(?<algorithm>\w+)(?:\(segments=(?<segments>\d+)\))?(?:,|$)/gsy;

function limitsIn(text: string): { name: string | undefined; algorithm: Algorithm; segments: number }[] {
  return [...text.matchAll(LIMIT)].map(({ groups: { label, algorithm, segments } = {} }) => ({
    name: label?.startsWith('"') ? JSON.parse(label) : label,
    algorithm: algorithm as Algorithm,
    segments: Number(segments ?? DEFAULT_SEGMENTS),
  }));
}

/** `undefined` if `kind` is not a kind of limiter that this release knows. */
export function storedLimiter(name: string, kind: string, settings: Settings | undefined): StoredLimiter | undefined {
  const { combined, single, shards = 1 } = KIND.exec(kind)?.groups ?? {};
  const parts = limitsIn(combined ?? single ?? '');
  if (parts.length === 0 || parts.some(({ algorithm }) => !ALGORITHM_NAMES.includes(algorithm))) return undefined;
  const settingsOfLimit = (limitName: string | undefined): object => {
    if (settings === undefined) return UNKNOWN_SETTINGS;
    if (isBulkhead(name, kind)) return { limit: settings.maxConcurrent };
    return limitName === undefined ? settings : ((settings.limits as Settings)[limitName] as object);
  };
  const limits = parts.map((part) => ({
    ...readLimit(part.algorithm, settingsOfLimit(part.name)),
    segments: part.segments,
  }));
  const limitNames = combined === undefined ? undefined : parts.map((part) => part.name as string);
  return {
    name,
    kind,
    limits,
    limitNames,
    isBulkhead: isBulkhead(name, kind),
    // If the sharers' `maxKeys` is unknown, the smallest one is safe: a larger one than theirs would let the table grow.
    maxKeys: settings === undefined ? 1 : (settings.maxKeys as number | undefined),
    shards: Number(shards),
    reservedShare: Number(settings?.reservedShare ?? 0),
    leaseMs: Number(settings?.leaseMs ?? DEFAULT_LEASE_MS),
    costs: new CostReader(limits, limitNames),
    keepsSpacing: false,
  };
}
