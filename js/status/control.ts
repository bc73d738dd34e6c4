import { type Awaitable, ignore } from '../common/callbacks.js';
import { ScopeError } from '../common/errors.js';
import { suggestion } from '../common/nearest.js';
import { AT_LEAST_ZERO, readKey, readNumber } from '../common/validation.js';
import type { CircuitRequest } from '../engine/generated.js';
import { Execution } from '../execution/execution.js';
import { BULKHEAD_PREFIX } from '../policies/bulkhead/shared-slots.js';
import { readRules } from '../policies/circuit-breaker/rules.js';
import { CIRCUIT_STATE_KIND } from '../policies/circuit-breaker/state-kind.js';
import { Overrides } from '../policies/rate-limiter/overrides.js';
import { LIMITER_STATE_KIND } from '../policies/rate-limiter/state-kind.js';
import type { ScopeAccess, ScopeReader } from '../scopes/reader.js';
import { displayedName } from '../scopes/scope.js';
import type { Control, StatusEntry } from '../scopes/status.js';
import { BREAKER_KIND, BUDGET_KIND, isBulkhead } from './descriptions.js';
import { entryOf } from './entries.js';
import { notePausedKey } from './paused-keys.js';
import { type StoredLimiter, storedLimiter } from './stored-limiter.js';
import { type Subject, subjectsOf } from './subjects.js';

/** Runs `work` with a reader of the scope, once this thread's own notes are stored. */
export type WithReader = <T>(work: (reader: ScopeReader) => Promise<T>) => Promise<T>;

type LimiterStore = ReturnType<(typeof LIMITER_STATE_KIND)['inMemory']>;

const LIMITER_METHODS = ['status', 'reset', 'pause', 'override', 'clearOverride'];

function methodsOf({ name, kind }: Subject): readonly string[] {
  if (kind === BREAKER_KIND) return ['status', 'isolate', 'reset'];
  return kind === BUDGET_KIND || storedLimiter(name, kind, undefined) === undefined ? ['status'] : LIMITER_METHODS;
}

async function unknownName(reader: ScopeReader, name: string, scopeName: string): Promise<ScopeError> {
  let help = '';
  try {
    const others = (await reader.list()).filter((listed) => listed.name !== name);
    help = suggestion(
      displayedName(name),
      others.map((other) => displayedName(other.name)),
    );
  } catch {
    // A Redis user may control a name without the right to list them.
  }
  return new ScopeError(`This scope has nothing named "${name}".${help}`, scopeName);
}

/** If several kinds have the name, the choice is a limiter or a breaker, then a bulkhead, and then a retry budget. */
export async function findSubject(reader: ScopeReader, name: string, scopeName: string): Promise<Subject> {
  const [own] = subjectsOf(name, await reader.read(name));
  if (own !== undefined && own.kind !== BUDGET_KIND) return own;
  const [prefixed] = subjectsOf(BULKHEAD_PREFIX + name, await reader.read(BULKHEAD_PREFIX + name));
  const found = prefixed !== undefined && isBulkhead(prefixed.name, prefixed.kind) ? prefixed : own;
  if (found === undefined) throw await unknownName(reader, name, scopeName);
  return found;
}

/** Each method reads the name again, so that it follows a deploy and never brings back a name that has gone. */
export class NameControl implements Control {
  readonly name: string;
  readonly kind: string;
  readonly #found: Subject;
  readonly #access: ScopeAccess;
  readonly #withReader: WithReader;

  constructor(found: Subject, access: ScopeAccess, withReader: WithReader) {
    this.name = displayedName(found.name);
    this.kind = found.kind;
    this.#found = found;
    this.#access = access;
    this.#withReader = withReader;
  }

  status(key?: string): Promise<StatusEntry> {
    return this.#run('status', (reader, subject) => entryOf(reader, subject, {}, this.#readKey(key)));
  }

  isolate(): Promise<void> {
    return this.#run('isolate', async (reader, { name }) => {
      await this.#askCircuit(reader, { kind: 'enter', state: 'isolated' });
      if ((await reader.read(name)).kind !== undefined) return;
      throw new ScopeError(`${this.#label} cannot be isolated, since the scope is full of circuits`, this.#access.name);
    });
  }

  reset(key?: string): Promise<void> {
    return this.#run('reset', async (reader, subject) => {
      const checked = this.#readKey(key);
      // Even a closed circuit starts again, since a sharer with a quorum may have opened only its own.
      if (this.kind === BREAKER_KIND) await this.#askCircuit(reader, { kind: 'restart', state: 'closed' });
      else await this.#useLimiter(reader, subject, (store) => store.reset(checked));
    });
  }

  pause(ms: number, key?: string): Promise<void> {
    return this.#run('pause', async (reader, subject) => {
      const { name, settings } = subject;
      const checkedMs = readNumber('ms', ms, AT_LEAST_ZERO);
      const checked = this.#readKey(key);
      // A store that is opened with guessed settings would lose what the key owes, so its record is paused directly.
      const isDone =
        settings === undefined && checked !== undefined && (await reader.pauseRecord(name, checked, checkedMs));
      if (!isDone) await this.#useLimiter(reader, subject, (store) => store.pause(checked, checkedMs));
      // In an outage a store pauses only this thread's fallback limiter. This read then fails, and so tells the caller.
      await reader.read(name);
      if (checked !== undefined) await notePausedKey(this.#access, name, checked, checkedMs).catch(ignore);
    });
  }

  override(settings: Record<string, unknown>, options?: Parameters<Control['override']>[1]): Promise<void> {
    return this.#run('override', (reader, subject) => {
      if (subject.settings !== undefined) {
        return this.#useOverrides(reader, subject, (overrides) => overrides.set(settings, options));
      }
      throw new ScopeError(
        `${this.#label} cannot be overridden: it has no stored settings, as when only release 0.1 uses it, and that ` +
          'release ignores overrides',
        this.#access.name,
      );
    });
  }

  clearOverride(key?: string): Promise<void> {
    return this.#run('clearOverride', (reader, subject) =>
      this.#useOverrides(reader, subject, (overrides) => overrides.clear(key)),
    );
  }

  get #label(): string {
    return JSON.stringify(this.name);
  }

  async #run<T>(method: string, work: (reader: ScopeReader, subject: Subject) => Promise<T>): Promise<T> {
    const methods = methodsOf(this.#found);
    if (!methods.includes(method)) {
      throw new TypeError(
        `${this.#label} is of the kind ${this.kind}, which has no ${method}. It has ${methods.join(', ')}.`,
      );
    }
    return this.#withReader(async (reader) => {
      const { name } = this.#found;
      const subject = subjectsOf(name, await reader.read(name)).find(({ kind }) => kind === this.kind);
      if (subject === undefined) throw await unknownName(reader, name, this.#access.name);
      return work(reader, subject);
    });
  }

  #readKey(key: unknown): string | undefined {
    const checked = readKey('key', key);
    const hasKeys = methodsOf(this.#found) === LIMITER_METHODS && !isBulkhead(this.#found.name, this.kind);
    if (checked === undefined || hasKeys) return checked;
    throw new TypeError(`${this.#label} has no keys, so none can be given`);
  }

  /** Setting a circuit's state does not depend on its rules. */
  #askCircuit(reader: ScopeReader, request: CircuitRequest): Promise<unknown> {
    const spec = { name: this.#found.name, rules: readRules({}) };
    return reader.use(CIRCUIT_STATE_KIND, spec, (circuit) => circuit.ask(request, Execution.begin()));
  }

  #useLimiter(
    reader: ScopeReader,
    { name, kind, settings }: Subject,
    work: (store: LimiterStore, limiter: StoredLimiter) => Awaitable<void>,
  ): Promise<void> {
    const limiter = storedLimiter(name, kind, settings) as StoredLimiter;
    return reader.use(LIMITER_STATE_KIND, limiter, (store) => work(store, limiter));
  }

  #useOverrides(reader: ScopeReader, subject: Subject, work: (overrides: Overrides) => Promise<void>): Promise<void> {
    return this.#useLimiter(reader, subject, (store, limiter) => work(new Overrides(store, limiter)));
  }
}
