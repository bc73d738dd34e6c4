import type { NameReading, NoteWrite } from '../engine/readers.js';
import { displayedName } from '../scopes/scope.js';
import type { StatusEntry } from '../scopes/status.js';
import { BUDGET_KIND, decodeDescription, type Settings, type StoredDescription } from './descriptions.js';

/** One limiter, breaker or retry budget in a scope, as far as its name has been read. */
export interface Subject {
  /** In its stored form. */
  readonly name: string;
  readonly kind: string;
  readonly settings: Settings | undefined;
  readonly reading: NameReading;
}

/** The limiter or the breaker of that name, and then its retry budget, if it has them. */
export function subjectsOf(name: string, reading: NameReading, listedKinds: readonly string[] = []): Subject[] {
  // An expired description counts as long as the state that it describes exists.
  const described = (topic: NoteWrite['topic'], hasState: boolean): StoredDescription | undefined => {
    const note = reading.notes.find((it) => it.topic === topic && (hasState || !it.isExpired));
    return note && decodeDescription(note.text);
  };
  const subjects: Subject[] = [];
  const description = described('description', reading.kind !== undefined);
  const kind = reading.kind ?? description?.kind;
  if (kind !== undefined) {
    subjects.push({ name, kind, settings: description?.kind === kind ? description.settings : undefined, reading });
  }
  const budget = described('budget', listedKinds.includes(BUDGET_KIND));
  if (budget !== undefined) subjects.push({ name, kind: BUDGET_KIND, settings: budget.settings, reading });
  return subjects;
}

/** The entry of a subject whose state has not been read. */
export function unknownEntry({ name, kind, settings }: Omit<Subject, 'reading'>): StatusEntry {
  return {
    name: displayedName(name),
    kind,
    settings,
    override: undefined,
    keyOverrides: [],
    state: 'unknown',
    remainingMs: undefined,
    limits: [],
    keys: undefined,
    pausedKeys: [],
    refusedKeys: [],
  };
}
