import type { Awaitable } from '../common/callbacks.js';
import type { MemoryScopeCore } from '../engine/generated.js';
import { type MemoryReaderCore, type NoteWrite, openMemoryReader, reopenScope } from '../engine/readers.js';
import { closeScope } from '../engine/scopes.js';
import { nextRealTurn } from '../platform/real-timer.js';
import { inScope, type StateLocation } from './location.js';
import { CHECK_INTERVAL_MS, type GiveWay, type ListedName, type ScopeAccess, type ScopeReader } from './reader.js';
import type { StateKind } from './state-kind.js';

/** How long a read may hold the thread before it lets other work run. */
const SLICE_MS = 5;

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
    let sliceStart = performance.now();
    const endSlice = async (): Promise<void> => {
      await nextRealTurn();
      // Throws if the scope was closed meanwhile. Reading on would bring back a table that `remove` has deleted.
      closeScope(ask(() => reopenScope(core)));
      sliceStart = performance.now();
    };
    const giveWay = (): Awaitable<void> => (performance.now() - sliceStart < SLICE_MS ? undefined : endSlice());
    return {
      giveWay,
      namesAtOnce: 1,
      list: () => this.#list(core, giveWay),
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

  async #list(core: MemoryReaderCore, giveWay: GiveWay): Promise<ListedName[]> {
    const kinds = new Map(inScope(this.name, () => core.notedNames()).map((name) => [name, new Set<string>()]));
    for (;;) {
      const page = inScope(this.name, () => core.nextNames());
      if (page.length === 0) break;
      for (const { name, kind } of page) kinds.set(name, (kinds.get(name) ?? new Set<string>()).add(kind));
      await giveWay();
    }
    return [...kinds].map(([name, kinds]) => ({ name, kinds: [...kinds].sort() }));
  }
}
