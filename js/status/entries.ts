// Builds what `status()` gives.
import { ScopeUnavailableError } from '../common/errors.js';
import type { BudgetSettings } from '../engine/readers.js';
import type { ListedName, ScopeReader } from '../scopes/reader.js';
import type { StatusEntry } from '../scopes/status.js';
import { BREAKER_KIND, BUDGET_KIND } from './descriptions.js';
import { limiterEntry } from './limiter-entry.js';
import { type Subject, subjectsOf, unknownEntry } from './subjects.js';

/** A table of breakers or of budgets lists only this much of a name. */
const LISTED_NAME_LENGTH = 127;

function breakerEntry(subject: Subject): StatusEntry {
  const { kind, circuitState, breakLeftMs } = subject.reading;
  // A circuit with nothing to remember may have no record.
  const state = kind === undefined ? 'closed' : (circuitState ?? 'unknown');
  return { ...unknownEntry(subject), state, remainingMs: breakLeftMs && Math.ceil(breakLeftMs) };
}

async function budgetEntry(reader: ScopeReader, subject: Subject): Promise<StatusEntry> {
  const settings = subject.settings as unknown as BudgetSettings;
  const { allowed, retries } = await reader.readBudget(subject.name, settings);
  const limit = { name: undefined, algorithm: BUDGET_KIND, limit: allowed, capacity: allowed, used: retries };
  return { ...unknownEntry(subject), state: 'active', limits: [{ ...limit, periodMs: settings.windowMs }] };
}

export async function entryOf(
  reader: ScopeReader,
  subject: Subject,
  listed: Partial<ListedName>,
  key?: string,
): Promise<StatusEntry> {
  if (subject.kind === BREAKER_KIND) return breakerEntry(subject);
  return subject.kind === BUDGET_KIND ? budgetEntry(reader, subject) : limiterEntry(reader, subject, listed, key);
}

/** One name that cannot be read must not hide the others. An outage hides all, and is reported. */
function unless<T>(fallback: T): (error: unknown) => T {
  return (error) => {
    if (error instanceof ScopeUnavailableError) throw error;
    return fallback;
  };
}

async function entriesOf(reader: ScopeReader, listed: ListedName, isStartOfAnother: boolean): Promise<StatusEntry[]> {
  const { name, kinds = [] } = listed;
  const subjects = subjectsOf(name, await reader.read(name), kinds);
  const read = subjects.map((subject) => entryOf(reader, subject, listed).catch(unless(unknownEntry(subject))));
  const unread = isStartOfAnother ? [] : kinds.filter((kind) => !subjects.some((subject) => subject.kind === kind));
  return [...(await Promise.all(read)), ...unread.map((kind) => unknownEntry({ name, kind, settings: undefined }))];
}

export async function allEntries(reader: ScopeReader): Promise<StatusEntry[]> {
  const names = await reader.list();
  const longNames = names.filter(({ name }) => name.length > LISTED_NAME_LENGTH);
  const cutNames = new Set(longNames.map(({ name }) => name.slice(0, LISTED_NAME_LENGTH)));
  const entries: StatusEntry[] = [];
  for (let start = 0; start < names.length; start += reader.namesAtOnce) {
    const reads = names.slice(start, start + reader.namesAtOnce).map((listed) => {
      const unreadable = unknownEntry({ name: listed.name, kind: listed.kinds?.[0] ?? 'unknown', settings: undefined });
      return entriesOf(reader, listed, cutNames.has(listed.name)).catch(unless([unreadable]));
    });
    entries.push(...(await Promise.all(reads)).flat());
    await reader.giveWay();
  }
  const compare = (a: string, b: string): number => Number(a > b) - Number(a < b);
  return entries.sort((a, b) => compare(a.name, b.name) || compare(a.kind, b.kind));
}
