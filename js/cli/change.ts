// The commands that change one name. Each prints the name's state before and after the change.
import { ScopeUnavailableError } from '../common/errors.js';
import { nearest } from '../common/nearest.js';
import type { Control, StatusEntry } from '../scopes/status.js';
import { type CommandLine, UsageError } from './command-line.js';
import { type Connection, readStatus } from './connection.js';
import { parseDuration } from './durations.js';
import { formatOverride, stateLines } from './summary.js';
import { printable, toJson } from './text.js';

type Change = (control: Control, before: StatusEntry) => Promise<void>;

type Settings = Record<string, unknown>;

/** Reads `limit=500` and `tokens.limit=9000`. The limiter checks the names and the numbers. */
function parseSettings(assignments: readonly string[]): Settings {
  const byLimit = new Map<string | undefined, Map<string, unknown>>();
  for (const assignment of assignments) {
    const [, limitName, option, value] = /^(?:(?:limits\.)?(.+)\.)?(\w+)=(.+)$/.exec(assignment) ?? [];
    if (option === undefined || value === undefined) {
      throw new UsageError(`A setting is written like limit=500, not ${printable(assignment)}.`);
    }
    const options = byLimit.get(limitName) ?? new Map<string, unknown>();
    if (options.has(option)) throw new UsageError(`${printable(assignment)} repeats a setting.`);
    const isDuration = option.endsWith('Ms') && Number.isNaN(Number(value));
    byLimit.set(limitName, options.set(option, isDuration ? parseDuration(option, value) : value));
  }
  const own = Object.fromEntries(byLimit.get(undefined) ?? []);
  byLimit.delete(undefined);
  const limits = [...byLimit].map(([name, options]) => [name, Object.fromEntries(options)]);
  return limits.length > 0 ? { ...own, limits: Object.fromEntries(limits) } : own;
}

/** The limiter's own error would speak of a `limits` object, which the command line does not have. */
function requireLimitNames(settings: Settings, { name, limits }: StatusEntry): void {
  const names = limits.flatMap((limit) => (limit.name === undefined ? [] : [printable(limit.name)]));
  if (names.length === 0 || settings.limits !== undefined) return;
  throw new Error(`${printable(name)} has the limits ${names.join(', ')}. Say which, as in ${names[0]}.limit=500.`);
}

function overrideOf(entry: StatusEntry, key: string | undefined): StatusEntry['override'] {
  return key === undefined ? entry.override : entry.keyOverrides.find((override) => override.key === key);
}

/** Clearing nothing is most likely a mistyped or forgotten key, so it fails. */
function requireOverride(entry: StatusEntry, key: string | undefined): void {
  if (overrideOf(entry, key)) return;
  const keys = entry.keyOverrides.map((override) => override.key);
  const meant = key === undefined ? keys[0] : nearest(key, keys);
  const lacking = `${printable(entry.name)} has no override for ${key === undefined ? 'all keys' : `the key ${printable(key)}`}.`;
  if (meant !== undefined) throw new Error(`${lacking} Did you mean --key ${printable(meant)}?`);
  throw new Error(entry.override ? `${lacking} Leave --key out to clear the one for all keys.` : lacking);
}

/** Each command reads its parameters first, so that a wrong command line fails before anything is asked of the scope. */
const CHANGES = {
  isolate: () => (control) => control.isolate(),
  reset:
    ({ flags }) =>
    (control) =>
      control.reset(flags.key),
  pause({ parameters: [, time = ''], flags }) {
    const ms = parseDuration('The pause', time);
    return (control) => control.pause(ms, flags.key);
  },
  override({ parameters: [, ...assignments], flags }) {
    const settings = parseSettings(assignments);
    const ttlMs = flags.for === undefined ? undefined : parseDuration('--for', flags.for);
    return (control, before) => {
      requireLimitNames(settings, before);
      return control.override(settings, { key: flags.key, ttlMs });
    };
  },
  clear({ flags }) {
    return (control, before) => {
      if (before.limits.length > 0) requireOverride(before, flags.key);
      return control.clearOverride(flags.key);
    };
  },
} satisfies Record<string, (line: CommandLine) => Change>;

function describeState(entry: StatusEntry, key: string | undefined): string {
  const override = overrideOf(entry, key) ?? entry.override;
  const state = stateLines(entry, key === undefined ? entry.keys : undefined);
  return [...state, ...(override ? [`override ${formatOverride(override)}`] : [])].join('\n       ');
}

export async function runChange(
  connection: Connection,
  command: keyof typeof CHANGES,
  line: CommandLine,
): Promise<void> {
  const [name = '', { key, json }] = [line.parameters[0], line.flags];
  const change: Change = CHANGES[command](line);
  const control = await connection.scope.control(name).catch(async (error: unknown) => {
    // The scope may be the mistake, and not the name.
    if (!(error instanceof ScopeUnavailableError)) await readStatus(connection);
    throw error;
  });
  const before = await control.status(key);
  await change(control, before);
  const after = await control.status(key);
  if (json) return console.log(toJson({ before, after }));
  console.log(`${connection.place}: ${printable(name)}${key === undefined ? '' : `, key ${printable(key)}`}`);
  console.log(`  was: ${describeState(before, key)}\n  now: ${describeState(after, key)}`);
}
