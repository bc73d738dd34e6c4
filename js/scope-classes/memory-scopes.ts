import type { Description } from '../common/description.js';
import type { OptionNames } from '../common/misspellings.js';
import { forwardProxies } from '../common/proxies.js';
import { recordOptions } from '../common/settings.js';
import { DESCRIBE, OPEN, OPERATIONS } from '../common/symbols.js';
import { invalidOptionMessage, readOptions } from '../common/validation.js';
import type { MemoryScopeCore } from '../engine/generated.js';
import { closeScope, listScope, openHostScope, openProcessScope } from '../engine/scopes.js';
import { absolutePath } from '../platform/index.js';
import { inScope, type StateLocation } from '../scopes/location.js';
import { MemoryAccess } from '../scopes/memory-access.js';
import { displayedName, Scope, storedName } from '../scopes/scope.js';
import type { StateKind } from '../scopes/state-kind.js';
import { readTestClock } from '../scopes/test-clock.js';
import { ScopeOperations } from '../status/operations.js';

/**
 * Tells a host table that the user gave no `maxKeys`. It then holds 1,000,000 keys like any other, but reserves room
 * for only 10,000 at first.
 */
const MAX_KEYS_NOT_GIVEN = 0;

export interface ScopeEntry {
  readonly name: string;
  /** `'circuitBreaker'`, `'retryBudget'`, or a limiter's algorithm. */
  readonly kind: string;
}

/** A scope in this machine's memory, which answers synchronously. */
export abstract class MemoryScope extends Scope {
  readonly #location: StateLocation;
  readonly #core: MemoryScopeCore;
  readonly #access: MemoryAccess;
  readonly #operations: ScopeOperations;

  static {
    forwardProxies(MemoryScope);
  }

  /** @internal */
  constructor(className: string, options: object, core: MemoryScopeCore, defaultMaxKeys?: number) {
    super();
    const now = readTestClock(options);
    this.#location = { name: className, scope: core, defaultMaxKeys, now };
    this.#core = core;
    this.#access = new MemoryAccess(core, this.#location);
    this.#operations = new ScopeOperations(this.#access);
  }

  /** The limiters, breakers and retry budgets that any sharer has put in this scope, in order of name. */
  list(): ScopeEntry[] {
    const entries = inScope(this.#location.name, () => listScope(this.#core));
    return entries.map(({ name, kind }) => ({ name: displayedName(name), kind }));
  }

  /** @internal */
  [OPERATIONS](): ScopeOperations {
    return this.#operations;
  }

  async close(): Promise<void> {
    this.#close();
  }

  /** Closes the scope and deletes its state. A sharer that goes on using it starts afresh. */
  async remove(): Promise<void> {
    this.#close();
    inScope(this.#location.name, () => this.#core.remove());
  }

  /** @internal */
  [OPEN]<Spec, State>(kind: StateKind<Spec, State>, spec: Spec): State {
    return this.#operations.describe(kind.label, spec, kind.inMemory(spec, this.#location));
  }

  /** @internal */
  [DESCRIBE](): Description {
    return {
      kind: this.#location.name,
      role: 'scope',
      health: ({ findings }) => {
        findings.scopes.push({ kind: this.constructor.name, available: true });
        return 'up';
      },
    };
  }

  #close(): void {
    void this.#operations.close();
    this.#access.close();
    closeScope(this.#core);
  }
}

export interface ProcessScopeOptions {
  /** Scopes with the same name share their state. Default `'default'`. */
  name?: string | undefined;
}

const PROCESS_OPTIONS: OptionNames<ProcessScopeOptions> = { name: ['namespace', 'prefix'] };

/** Shares state between all the threads of this process, until it is removed or the process ends. */
export class ProcessScope extends MemoryScope {
  readonly name: string;

  constructor(options?: ProcessScopeOptions) {
    const given = readOptions(options);
    const name = given.name ?? 'default';
    super('ProcessScope', given, openProcessScope(storedName('name', name)));
    this.name = name;
    recordOptions(this, ProcessScope, given, PROCESS_OPTIONS);
  }
}

export interface HostScopeOptions {
  /** Scopes with the same name and directory share their state. The name is never used as a path. */
  name: string;
  /**
   * Where the files go. Containers that mount one directory share the scope. Default: a private folder in `/dev/shm` or
   * the like.
   */
  directory?: string | undefined;
}

const HOST_OPTIONS: OptionNames<HostScopeOptions> = {
  name: ['namespace', 'prefix'],
  directory: ['dir', 'path', 'folder'],
};

/** Shares state between all of this user's processes on the machine, through mapped files, until it reboots. */
export class HostScope extends MemoryScope {
  readonly name: string;
  readonly directory: string;

  constructor(options: HostScopeOptions) {
    const given = readOptions(options);
    const name = storedName('name', given.name);
    // An empty environment variable counts as not set.
    const directory = given.directory === '' ? undefined : given.directory;
    if (directory != null && typeof directory !== 'string') {
      throw new TypeError(invalidOptionMessage('directory', 'a string', directory));
    }
    const { core, path } = inScope('HostScope', () => openHostScope(name, directory && absolutePath(directory)));
    super('HostScope', given, core, MAX_KEYS_NOT_GIVEN);
    this.name = options.name;
    this.directory = path;
    recordOptions(this, HostScope, given, HOST_OPTIONS);
  }
}
