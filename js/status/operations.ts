import { ignore } from '../common/callbacks.js';
import type { ScopeAccess } from '../scopes/reader.js';
import { storedName } from '../scopes/scope.js';
import type { StateLabel } from '../scopes/state-kind.js';
import type { Control, StatusEntry } from '../scopes/status.js';
import { findSubject, NameControl, type WithReader } from './control.js';
import { DescriptionKeeper } from './description-keeper.js';
import { descriptionOf } from './descriptions.js';
import { allEntries } from './entries.js';
import { RefusalCounter } from './refused-keys.js';

/**
 * What a scope does for operators. This folder knows each kind of state, so that js/scopes need not. Only
 * js/scope-classes imports it, so that a program with no scope does not bundle it.
 */
export class ScopeOperations {
  readonly #access: ScopeAccess;
  readonly #descriptions: DescriptionKeeper;
  readonly #refusals: RefusalCounter;

  constructor(access: ScopeAccess) {
    this.#access = access;
    this.#descriptions = new DescriptionKeeper(access);
    this.#refusals = new RefusalCounter(access);
  }

  /** Describes the `state` that was just opened, and returns it. */
  describe<State>(label: StateLabel | undefined, spec: unknown, state: State): State {
    if (label !== undefined) this.#descriptions.add(state as object, descriptionOf(label, spec, this.#access.isRemote));
    return state;
  }

  refusalCounterOf(name: string): (key: string) => void {
    return (key) => this.#refusals.count(name, key);
  }

  status(): Promise<StatusEntry[]> {
    return this.#withReader(allEntries);
  }

  async control(name: string): Promise<Control> {
    const stored = storedName('name', name);
    const subject = await this.#withReader((reader) => findSubject(reader, stored, this.#access.name));
    return new NameControl(subject, this.#access, this.#withReader);
  }

  /** The store may have lost its data meanwhile. */
  onRecovered(): void {
    this.#descriptions.check().catch(ignore);
  }

  /** Call it while the scope is still open. A remote scope must stay so until the promise, if there is one, resolves. */
  close(): Promise<unknown> | undefined {
    this.#descriptions.close();
    return this.#refusals.isPending ? this.#access.keepAliveUntil(this.#refusals.report()) : undefined;
  }

  readonly #withReader: WithReader = async (work) => {
    const reader = this.#access.openReader();
    try {
      await this.#access.keepAliveUntil(Promise.all([this.#descriptions.settled(), this.#refusals.report()]));
      return await work(reader);
    } finally {
      reader.close();
    }
  };
}
