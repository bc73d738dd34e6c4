import { ignore } from '../common/callbacks.js';
import type { Description } from '../common/description.js';
import type { PolicyEvent } from '../common/events.js';
import type { OptionNames } from '../common/misspellings.js';
import { forwardProxies } from '../common/proxies.js';
import { recordOptions } from '../common/settings.js';
import { DESCRIBE, OPEN, TEST_CLOCK } from '../common/symbols.js';
import { isUnset, readFlag, readOptions } from '../common/validation.js';
import { openProcessScope } from '../engine/scopes.js';
import { MemoryScope } from '../scope-classes/memory-scopes.js';
import { readOutageOptions, type ScopeRecoveredEventArgs, type ScopeUnavailableEventArgs } from '../scopes/outages.js';
import type { StateKind } from '../scopes/state-kind.js';
import type { Control, StatusEntry } from '../scopes/status.js';
import { FailingLocation } from './local-states.js';
import { SimulatedLink } from './simulated-link.js';
import { localKind, remoteState } from './states.js';

export interface TestScopeOptions {
  /** Answers as a `RedisScope` does: by promise, so that `take()` throws. Default: at once, as a `HostScope` does. */
  remote?: boolean | undefined;
  /** With `remote`, what happens to calls between `fail()` and `recover()`, as in a `RedisScope`. Default `'local'`. */
  whenUnavailable?: 'local' | 'reject' | 'allow' | undefined;
  /** With `remote`, the share of each limit that may be used under `'local'`. Default 1. */
  localShare?: number | undefined;
}

const OPTIONS: OptionNames<TestScopeOptions> = { remote: ['redis', 'async'], whenUnavailable: [], localShare: [] };

/** A scope for tests. It follows fake timers, needs no server, shares with no other scope, and fails when told to. */
export class TestScope extends MemoryScope {
  /** Fires at `fail()`. With `remote` and no listener, the outage is a process warning, as in a `RedisScope`. */
  readonly onUnavailable: PolicyEvent<ScopeUnavailableEventArgs>;
  readonly onRecovered: PolicyEvent<ScopeRecoveredEventArgs>;
  readonly #link: SimulatedLink;
  /** `undefined` with `remote`. */
  readonly #location: FailingLocation | undefined;

  static {
    forwardProxies(TestScope);
  }

  constructor(options?: TestScopeOptions) {
    const given = readOptions(options);
    const isRemote = readFlag(given.remote);
    if (!isRemote && !(isUnset(given.whenUnavailable) && isUnset(given.localShare))) {
      throw new TypeError('whenUnavailable and localShare need remote: true, since only a RedisScope has them');
    }
    const link = new SimulatedLink(isRemote, readOutageOptions(isRemote ? given : { whenUnavailable: 'reject' }));
    const core = openProcessScope(`TestScope ${crypto.randomUUID()}`);
    super(link.name, { [TEST_CLOCK]: link.now }, core);
    this.#link = link;
    this.#location = isRemote ? undefined : new FailingLocation(core, link);
    this.onUnavailable = link.reporter.outages.subscribe;
    this.onRecovered = link.reporter.recoveries.subscribe;
    // Only a `RedisScope` warns of an outage that nobody listens for.
    if (!isRemote) this.onUnavailable(ignore);
    recordOptions(this, TestScope, given, OPTIONS);
  }

  /** False from `fail()` until `recover()`, and once it is closed. */
  get available(): boolean {
    return !this.#link.isDown && !this.#link.isClosed;
  }

  /** Begins an outage at once. Without `remote`, every use of the scope then fails with a `ScopeError`. */
  fail(): void {
    this.#link.fail();
  }

  /** Ends the outage at once. */
  recover(): void {
    this.#link.recover();
  }

  override async status(): Promise<StatusEntry[]> {
    this.#link.requireUp();
    return super.status();
  }

  override async control(name: string): Promise<Control> {
    const link = this.#link;
    link.requireUp();
    return new Proxy(await super.control(name), {
      get(control, key) {
        const member: unknown = Reflect.get(control, key);
        if (typeof member !== 'function' || key === 'constructor') return member;
        return async (...args: unknown[]) => {
          link.requireUp();
          return member.apply(control, args);
        };
      },
    });
  }

  /** Deletes the state too, since no other scope can reach it. */
  override close(): Promise<void> {
    return this.remove();
  }

  override async remove(): Promise<void> {
    if (this.#link.isClosed) return;
    this.#link.close();
    await super.remove();
  }

  /** @internal */
  override [OPEN]<Spec, State>(kind: StateKind<Spec, State>, spec: Spec): State {
    if (this.#location !== undefined) return super[OPEN](localKind(kind, this.#location), spec);
    return remoteState(kind, spec, () => super[OPEN](kind, spec), this.#link);
  }

  /** @internal */
  override [DESCRIBE](): Description {
    return this.#link.reporter.describe('TestScope', this);
  }
}
