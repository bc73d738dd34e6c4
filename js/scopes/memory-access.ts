import type { Awaitable } from '../common/callbacks.js';
import type { MemoryScopeCore } from '../engine/generated.js';
import { type MemoryReaderCore, type NoteWrite, openMemoryReader, reopenScope } from '../engine/readers.js';
import { closeScope, listScope } from '../engine/scopes.js';
import { inScope, type StateLocation } from './location.js';
import { CHECK_INTERVAL_MS, type ListedName, type ScopeAccess, type ScopeReader } from './reader.js';
import type { StateKind } from './state-kind.js';

export class MemoryAccess implements ScopeAccess {
  readonly name: string;
  readonly isRemote = false;
  readonly checkIntervalMs = CHECK_INTERVAL_MS;
  readonly #scope: MemoryScopeCore;
  readonly #location: StateLocation;
  #writer: MemoryReaderCore | undefined;

  constructor(scope: MemoryScopeCore, location: StateLocation) {
    this.name = location.name;
    this.#scope = scope;
    this.#location = location;
  }

  mayCheck(): boolean {
    return true;
  }

  writeNote(write: NoteWrite): string | null {
    return inScope(this.name, () => {
      this.#writer ??= openMemoryReader(this.#scope);
      return this.#writer.writeNote(write, this.#location.now());
    });
  }

  keepAliveUntil<T>(promise: Promise<T>): Promise<T> {
    return promise;
  }

  openReader(): ScopeReader {
    const [location, core] = [this.#location, openMemoryReader(this.#scope)];
    const ask = <T>(work: (now: number | undefined) => T): T => inScope(this.name, () => work(location.now()));
    return {
      list: () => ask(() => this.#list(core)),
      read: (name) => ask((now) => core.read(name, now)),
      readBudget: (name, settings) => ask((now) => core.readBudget(name, settings, now)),
      pauseRecord: (name, key, ms) => ask((now) => core.pauseRecord(name, key, ms, now)),
      async use<Spec, State, T>(kind: StateKind<Spec, State>, spec: Spec, work: (state: State) => Awaitable<T>) {
        // Each table is an open file, and a scope may have thousands.
        const scope = ask(() => reopenScope(core));
        try {
          return await work(kind.inMemory(spec, { ...location, scope }));
        } finally {
          closeScope(scope);
        }
      },
      close: () => core.release(),
    };
  }

  close(): void {
    this.#writer?.release();
  }

  #list(core: MemoryReaderCore): ListedName[] {
    const kinds = new Map(core.notedNames().map((name) => [name, [] as string[]]));
    for (const { name, kind } of listScope(this.#scope)) kinds.set(name, [...(kinds.get(name) ?? []), kind]);
    return [...kinds].map(([name, kinds]) => ({ name, kinds }));
  }
}
