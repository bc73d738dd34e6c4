// A limiter's most refused keys. Each sharer counts in its own thread, and adds its counts to one note.
import { ignore } from '../common/callbacks.js';
import { MAX_KEY_UNITS } from '../engine/generated.js';
import { startRealTimer } from '../platform/real-timer.js';
import type { ScopeAccess } from '../scopes/reader.js';
import type { StatusEntry } from '../scopes/status.js';
import { changeNote, parseNote } from './notes.js';

const SHOWN_KEYS = 20;
const STORED_KEYS = 32;
/** A sharer counts up to four times this many keys, and then drops all but this many. */
const COUNTED_KEYS = 64;
const REPORT_DELAY_MS = 500;
/** The note has the counts of the present period and of the one before. */
const PERIOD_MS = 5 * 60_000;

type Count = [key: string, refusals: number, rank: number];

/**
 * Finds the frequent keys in bounded memory, as Misra and Gries do. Dropping keys lowers the rank of the rest, so that a
 * key which is refused steadily displaces one that no longer is. `refusals` restarts when a dropped key returns.
 */
class Tally {
  readonly #counts = new Map<string, Count>();

  get size(): number {
    return this.#counts.size;
  }

  add(key: string, refusals: number, rank: number): void {
    const count = this.#counts.get(key);
    if (count === undefined) this.#counts.set(key, [key, refusals, rank]);
    else {
      count[1] += refusals;
      count[2] += rank;
    }
  }

  addAll(counts: readonly Count[]): this {
    for (const count of counts) this.add(...count);
    return this;
  }

  /** Empties the tally, and gives its `most` highest counts. */
  takeTop(most: number): Count[] {
    const counts = [...this.#counts.values()].sort((a, b) => b[2] - a[2]);
    const droppedRank = counts[most]?.[2] ?? 0;
    this.#counts.clear();
    return counts.slice(0, most).map(([key, refusals, rank]) => [key, refusals, rank - droppedRank]);
  }
}

interface Periods {
  /** When the present period began, in epoch milliseconds. */
  readonly since: number;
  readonly present: readonly Count[];
  readonly previous: readonly Count[];
}

function periodsAt(now: number, text: string): Periods {
  const read = (counts: Count[]): Count[] =>
    counts.map(([key, refusals, rank]) => [String(key), Number(refusals), Number(rank)]);
  const stored = parseNote(text, ({ since, present, previous }: Record<keyof Periods, never>) => ({
    since: Number(since),
    present: read(present),
    previous: read(previous),
  }));
  // The sharers' clocks may differ, so a period may seem not to have begun.
  if (stored === undefined || !(Math.abs(now - stored.since) < 2 * PERIOD_MS)) {
    return { since: now, present: [], previous: [] };
  }
  if (now - stored.since < PERIOD_MS) return stored;
  return { since: stored.since + PERIOD_MS, present: [], previous: stored.present };
}

export function refusedKeysIn(text: string): StatusEntry['refusedKeys'] {
  const { present, previous } = periodsAt(Date.now(), text);
  const counts = new Tally().addAll([...present, ...previous]).takeTop(2 * STORED_KEYS);
  const mostFirst = counts.sort((a, b) => b[1] - a[1]).slice(0, SHOWN_KEYS);
  return mostFirst.map(([key, refusals]) => ({ key, refusals }));
}

/** One scope object's refusals that have not been reported yet, by name. */
export class RefusalCounter {
  readonly #access: ScopeAccess;
  readonly #unreported = new Map<string, Tally>();
  readonly #reports = new Set<Promise<unknown>>();

  constructor(access: ScopeAccess) {
    this.#access = access;
  }

  get isPending(): boolean {
    return this.#unreported.size + this.#reports.size > 0;
  }

  count(name: string, key: string): void {
    const tally = this.#tallyOf(name);
    tally.add(key.length > MAX_KEY_UNITS ? `${key.slice(0, MAX_KEY_UNITS)}…` : key, 1, 1);
    if (tally.size >= 4 * COUNTED_KEYS) tally.addAll(tally.takeTop(COUNTED_KEYS));
  }

  /** Reports every count now, and resolves when all reports have ended. Counts that the scope fails to take are lost. */
  async report(): Promise<void> {
    for (const [name, tally] of [...this.#unreported]) {
      this.#unreported.delete(name);
      const report = this.#reportOne(name, tally.takeTop(STORED_KEYS)).catch(ignore);
      this.#reports.add(report);
      void report.then(() => this.#reports.delete(report));
    }
    await Promise.all(this.#reports);
  }

  #tallyOf(name: string): Tally {
    let tally = this.#unreported.get(name);
    if (tally !== undefined) return tally;
    if (this.#unreported.size === 0) startRealTimer(() => void this.report(), REPORT_DELAY_MS);
    tally = new Tally();
    this.#unreported.set(name, tally);
    return tally;
  }

  async #reportOne(name: string, counts: readonly Count[]): Promise<void> {
    const stored = await changeNote(this.#access, { name, topic: 'refusedKeys' }, false, (text) => {
      const periods = periodsAt(Date.now(), text);
      const present = new Tally().addAll([...periods.present, ...counts]).takeTop(STORED_KEYS);
      return { text: JSON.stringify({ ...periods, present }), keepMs: 2 * PERIOD_MS };
    });
    if (!stored) this.#tallyOf(name).addAll(counts);
  }
}
