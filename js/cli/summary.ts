// Says in words how one name stands, and how urgent that is.
import type { Override, StatusEntry } from '../scopes/status.js';
import { formatPeriod, formatTimeLeft } from './durations.js';
import { counted, formatNumber, printable, type Style, shorten } from './text.js';

/** Each condition that the table shows, the most urgent first. */
export const CONDITIONS = {
  OPEN: 'red',
  ISOLATED: 'red',
  'HALF-OPEN': 'yellow',
  PAUSED: 'red',
  FULL: 'yellow',
  override: 'yellow',
  ok: undefined,
  closed: undefined,
  unknown: undefined,
} satisfies Record<string, Style | undefined>;

export type Condition = keyof typeof CONDITIONS;

/** Keys listed for one name under each heading, unless all are asked for. */
const MAX_KEYS_LISTED = 3;
const MAX_KEY_WIDTH = 40;

type Limit = StatusEntry['limits'][number];

/** The share of its tightest limit that a name uses. */
export function shareUsed({ limits }: StatusEntry): number {
  return Math.max(0, ...limits.map(({ used, capacity }) => (used >= capacity ? 1 : used / capacity)));
}

export function conditionOf(entry: StatusEntry): Condition {
  switch (entry.state) {
    case 'open':
      return 'OPEN';
    case 'isolated':
      return 'ISOLATED';
    case 'halfOpen':
      return 'HALF-OPEN';
    case 'paused':
      return 'PAUSED';
    case 'active':
      // Part of a permit admits no call.
      if (entry.limits.some(({ used, capacity }) => Math.ceil(used) >= capacity)) return 'FULL';
      return entry.override || entry.keyOverrides.length > 0 ? 'override' : 'ok';
    default:
      return entry.state;
  }
}

function timeLeft(remainingMs: number | undefined, otherwise: string): string {
  return remainingMs !== undefined && Number.isFinite(remainingMs) ? `for ${formatTimeLeft(remainingMs)}` : otherwise;
}

/** As the `override` command takes them: `limit=500`, or `tokens.limit=9000` for a combined limiter. */
function formatSettings(settings: Override['settings']): string {
  const assignments = (options: object, path = ''): string[] =>
    Object.entries(options).map(([name, value]) => `${printable(path + name)}=${value}`);
  if (settings.limits === undefined) return assignments(settings).join(' ');
  return Object.entries(settings.limits as Record<string, object>)
    .flatMap(([name, options]) => assignments(options, `${name}.`))
    .join(' ');
}

export function formatOverride({ settings, remainingMs }: Override): string {
  return `${formatSettings(settings)} ${timeLeft(remainingMs, 'until cleared')}`;
}

function formatUse({ name, algorithm, limit, periodMs, capacity, used }: Limit): string {
  const use = `${name === undefined ? '' : `${printable(name)}: `}${formatNumber(Math.ceil(used))} of ${formatNumber(capacity)}`;
  if (algorithm === 'concurrency') return `${use} slots held`;
  if (!periodMs) return use;
  const period = `per ${formatPeriod(periodMs)}`;
  return capacity === limit ? `${use} ${period}` : `${use}, refills ${formatNumber(limit)} ${period}`;
}

/** The state of a circuit, or a limiter's pause and use. With `keys`, the use is that of the fullest one. */
export function stateLines(entry: StatusEntry, keys?: number): string[] {
  const { state, remainingMs, kind } = entry;
  if (state === 'open') return [`circuit open ${timeLeft(remainingMs, 'until its next probe')}`];
  if (state === 'isolated') return ['circuit isolated until reset'];
  if (state === 'halfOpen') return ['circuit half-open, probing'];
  if (state === 'closed') return ['circuit closed'];
  const fullest = keys !== undefined && keys > 1 ? `, fullest of ${counted(keys, 'key')}` : '';
  const use = entry.limits.map((limit) => formatUse(limit) + fullest);
  return [
    ...(state === 'paused' ? [`paused ${timeLeft(remainingMs, 'until reset')}`] : []),
    ...(use.length > 0 ? use : [`${printable(kind)}${entry.settings ? '' : ', settings not stored'}`]),
  ];
}

/** Everything that the table says of a name. */
export function detailLines(entry: StatusEntry, listsAllKeys: boolean): string[] {
  function listKeys<T extends { key: string }>(
    items: readonly T[],
    heading: string,
    say: (item: T) => string,
  ): string[] {
    const listed = listsAllKeys ? items : items.slice(0, MAX_KEYS_LISTED);
    const keyOf = ({ key }: T): string => (listsAllKeys ? printable(key) : shorten(printable(key), MAX_KEY_WIDTH));
    const lines = listed.map((item) => `key ${keyOf(item)}: ${say(item)}`);
    const hidden = items.length - listed.length;
    return hidden > 0 ? [...lines, `and ${counted(hidden, 'more key')} ${heading}`] : lines;
  }
  return [
    ...stateLines(entry, entry.keys),
    ...(entry.override ? [`override ${formatOverride(entry.override)}`] : []),
    ...listKeys(entry.keyOverrides, 'with an override', (override) => `override ${formatOverride(override)}`),
    ...listKeys(entry.pausedKeys, 'paused', ({ remainingMs }) => `paused ${timeLeft(remainingMs, 'until reset')}`),
    ...listKeys(entry.refusedKeys, 'refused', ({ refusals }) => `refused ${counted(refusals, 'time')}`),
  ];
}
