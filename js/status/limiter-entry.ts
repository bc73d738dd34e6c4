import type { CoreSettings, LimitSpec } from '../engine/generated.js';
import type { UseOfKeys } from '../engine/overrides.js';
import type { KeyUse, OverrideStore } from '../policies/rate-limiter/override-store.js';
import { type ListedOverride, Overrides } from '../policies/rate-limiter/overrides.js';
import { LIMITER_STATE_KIND } from '../policies/rate-limiter/state-kind.js';
import type { GiveWay, ListedName, ScopeReader } from '../scopes/reader.js';
import type { StatusEntry } from '../scopes/status.js';
import { noteOf } from './notes.js';
import { pausedKeysIn } from './paused-keys.js';
import { refusedKeysIn } from './refused-keys.js';
import { type StoredLimiter, storedLimiter } from './stored-limiter.js';
import { type Subject, unknownEntry } from './subjects.js';

/** Bounds the work for a limiter that gives each of many customers an override. */
const MAX_OVERRIDDEN_KEYS_READ = 200;
/** Keys are read at slightly different times, so a pause of all keys seems to differ between them. */
const PAUSE_TOLERANCE_MS = 1000;

/** Only a store in memory can read all its keys, whose texts it does not know. */
type ReadStore = OverrideStore & { useOfKeys?(giveWay: GiveWay): Promise<UseOfKeys[]> };

function limitsOf(
  { limits, limitNames }: StoredLimiter,
  uses: Pick<KeyUse, 'settings' | 'used'>,
): StatusEntry['limits'] {
  return limits.map(({ algorithm }: LimitSpec, index) => {
    const { limit, periodMs, burst } = uses.settings[index] as CoreSettings;
    const used = uses.used[index] ?? 0;
    return {
      name: limitNames?.[index],
      algorithm,
      limit,
      periodMs: algorithm === 'concurrency' ? undefined : periodMs,
      capacity: algorithm === 'tokenBucket' || algorithm === 'gcra' ? burst : limit,
      // A permit that has partly returned cannot be used yet.
      used: algorithm === 'gcra' ? Math.max(0, Math.ceil(used - 1e-9)) : used,
    };
  });
}

function overridesOf(listed: readonly ListedOverride[]): Pick<StatusEntry, 'override' | 'keyOverrides'> {
  const all = listed.find(({ key }) => key === undefined);
  return {
    override: all && { settings: all.settings, remainingMs: all.remainingMs },
    keyOverrides: listed.flatMap(({ key, ...override }) => (key === undefined ? [] : [{ key, ...override }])),
  };
}

async function readStore(
  store: ReadStore,
  limiter: StoredLimiter,
  { settings, reading }: Subject,
  known: StatusEntry,
  { keys: sample, otherKeys }: Partial<ListedName>,
  onlyKey: string | undefined,
  giveWay: GiveWay,
): Promise<StatusEntry> {
  const overrides = overridesOf(await new Overrides(store, limiter).list(giveWay));
  const all = await store.useOf(undefined);
  const keys = new Set([
    ...(sample ?? []),
    ...pausedKeysIn(noteOf(reading, 'pausedKeys')),
    ...known.refusedKeys.map(({ key }) => key),
    ...overrides.keyOverrides.slice(0, MAX_OVERRIDDEN_KEYS_READ).map(({ key }) => key),
  ]);
  const uses = await Promise.all([...keys].map(async (key) => ({ key, ...(await store.useOf(key)) })));
  const paused = uses.filter(({ pausedMs }) => pausedMs > (all.pausedMs && all.pausedMs + PAUSE_TOLERANCE_MS));
  const pages = settings && (await store.useOfKeys?.(giveWay));
  const fullest = all.used.map((_, index) =>
    Math.max(...[all, ...uses, ...(pages ?? [])].map(({ used }) => used[index] ?? 0)),
  );
  const shown = onlyKey === undefined ? { ...all, used: fullest } : await store.useOf(onlyKey);
  const isInUse = (use: (typeof uses)[number]): boolean =>
    settings === undefined || use.used.some((used) => used > 0) || paused.includes(use);
  return {
    ...known,
    ...overrides,
    state: shown.pausedMs > 0 ? 'paused' : 'active',
    remainingMs: shown.pausedMs > 0 ? Math.ceil(shown.pausedMs) : undefined,
    limits: settings === undefined ? [] : limitsOf(limiter, shown),
    keys: sample
      ? uses.slice(0, sample.length).filter(isInUse).length + (otherKeys ?? 0)
      : pages?.reduce((sum, page) => sum + page.keys, 0),
    pausedKeys: paused.map(({ key, pausedMs }) => ({ key, remainingMs: Math.ceil(pausedMs) })),
  };
}

/** With `onlyKey`, the state and the limits are that key's. */
export async function limiterEntry(
  reader: ScopeReader,
  subject: Subject,
  listed: Partial<ListedName>,
  onlyKey: string | undefined,
): Promise<StatusEntry> {
  const { name, kind, settings, reading } = subject;
  const known = { ...unknownEntry(subject), refusedKeys: refusedKeysIn(noteOf(reading, 'refusedKeys')) };
  const limiter = storedLimiter(name, kind, settings);
  if (limiter === undefined) return known;
  if (reading.kind !== undefined) {
    return reader.use(LIMITER_STATE_KIND, limiter, (store) =>
      readStore(store, limiter, subject, known, listed, onlyKey, reader.giveWay),
    );
  }
  // No sharer has used the limiter yet, and opening it would create its state.
  const limits = limitsOf(limiter, { settings: limiter.limits.map((limit) => limit.settings), used: [] });
  return { ...known, state: 'active', limits, keys: 0 };
}
