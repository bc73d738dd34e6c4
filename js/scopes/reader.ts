// How js/status reaches a scope. Every name is in its stored form, and every failure is a `ScopeError`.
import type { Awaitable } from '../common/callbacks.js';
import type { BudgetReading, BudgetSettings, NameReading, NoteWrite } from '../engine/readers.js';
import type { StateKind } from './state-kind.js';

/** A name that a scope may hold, with what the search for names has learnt of it. */
export interface ListedName {
  readonly name: string;
  /** The kinds that a scope in memory lists for the name, which it may have cut short. */
  readonly kinds?: readonly string[];
  /** On Redis, some or all of the keys that have a record. */
  readonly keys?: readonly string[];
  /** On Redis, how many further keys have one. */
  readonly otherKeys?: number;
}

/** Awaited between the steps of a long read. It lets the event loop run if the read has held the thread for a while. */
export type GiveWay = () => Awaitable<void>;

/** Reads a scope for the length of one request. Only `pauseRecord`, and the state that `use` opens, change anything. */
export interface ScopeReader {
  readonly giveWay: GiveWay;
  /** How many names to read together. */
  readonly namesAtOnce: number;
  list(): Awaitable<ListedName[]>;
  read(name: string): Awaitable<NameReading>;
  readBudget(name: string, settings: BudgetSettings): Awaitable<BudgetReading>;
  /** Pauses a key without knowing its limiter's settings. False if the key has no record. */
  pauseRecord(name: string, key: string, ms: number): Awaitable<boolean>;
  /** Opens state without describing it, and lets go of it after `work`. */
  use<Spec, State, T>(kind: StateKind<Spec, State>, spec: Spec, work: (state: State) => Awaitable<T>): Promise<T>;
  close(): void;
}

export interface ScopeAccess {
  /** The `policyName` of the scope's errors. */
  readonly name: string;
  readonly isRemote: boolean;
  /** How often to check that the notes are still there. */
  readonly checkIntervalMs: number;
  /** False while the scope must send nothing of its own accord. */
  mayCheck(): boolean;
  /** Gives the text that was there. A write that is not `awaited` keeps no process alive. */
  writeNote(write: NoteWrite, awaited: boolean): Awaitable<string | null>;
  /** For a wait on writes that are not `awaited`. */
  keepAliveUntil<T>(promise: Promise<T>): Promise<T>;
  openReader(): ScopeReader;
}

export const CHECK_INTERVAL_MS = 5000;
