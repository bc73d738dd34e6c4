// What a remote scope does about outages, apart from deciding calls: its options, its events and its health.
import { type Description, gauge, reportAs } from '../common/description.js';
import type { ScopeUnavailableError } from '../common/errors.js';
import { PolicyEventEmitter } from '../common/events.js';
import { type Rule, readChoice, readNumber } from '../common/validation.js';
import { emitWarning } from '../platform/index.js';

export interface ScopeUnavailableEventArgs {
  /** Names the server and the cause. */
  readonly error: ScopeUnavailableError;
}

export interface ScopeRecoveredEventArgs {
  readonly outageMs: number;
}

/** @internal */
export interface OutageSettings {
  readonly whenUnavailable: 'local' | 'reject' | 'allow';
  readonly localShare: number;
}

const LOCAL_SHARE: Rule = { text: 'a number above 0 and at most 1', allows: (share) => share > 0 && share <= 1 };

/** @internal */
export function readOutageOptions(given: { whenUnavailable?: unknown; localShare?: unknown }): OutageSettings {
  return {
    whenUnavailable: readChoice('whenUnavailable', given.whenUnavailable, ['local', 'reject', 'allow'], 'local'),
    localShare: readNumber('localShare', given.localShare, LOCAL_SHARE, 1),
  };
}

const OUTAGE_BEHAVIOUR = {
  local: 'Limiters and breakers go on in this thread alone',
  reject: 'Calls are rejected',
  allow: 'Calls pass unchecked',
} as const;

/** @internal Tells a scope's listeners, observers and health reports of its outages. */
export class OutageReporter {
  readonly outages = new PolicyEventEmitter<ScopeUnavailableEventArgs>();
  readonly recoveries = new PolicyEventEmitter<ScopeRecoveredEventArgs>();
  readonly #whenUnavailable: OutageSettings['whenUnavailable'];
  readonly #now: () => number;
  #startedAt: number | undefined;

  constructor(whenUnavailable: OutageSettings['whenUnavailable'], now: () => number) {
    this.#whenUnavailable = whenUnavailable;
    this.#now = now;
  }

  get isInOutage(): boolean {
    return this.#startedAt !== undefined;
  }

  /** How long the outage has lasted so far, or 0 if there is none. */
  get outageMs(): number {
    return this.#startedAt === undefined ? 0 : this.#now() - this.#startedAt;
  }

  begin(error: ScopeUnavailableError): void {
    this.#startedAt = this.#now();
    const behaviour = OUTAGE_BEHAVIOUR[this.#whenUnavailable];
    if (this.outages.isObserved) this.outages.emit({ error });
    else emitWarning(`${error.message}. ${behaviour} until it is back.`, 'POLLY_SCOPE_UNAVAILABLE');
  }

  end(): void {
    const { outageMs } = this;
    this.#startedAt = undefined;
    this.recoveries.emit({ outageMs });
  }

  describe(kind: string, scope: { readonly available: boolean }): Description {
    const readAvailable = (): number => Number(scope.available);
    return {
      kind,
      role: 'scope',
      events: () => [
        // This message is the package's own, and holds no password. It takes the place of the process warning.
        reportAs(this.outages.subscribe, ({ error }) => ({
          event: 'scope_unavailable',
          details: { 'outage.cause': error.message },
        })),
        reportAs(this.recoveries.subscribe, ({ outageMs }) => ({
          event: 'scope_recovered',
          details: { 'outage.ms': outageMs },
        })),
      ],
      gauges: () => [
        gauge('scope.available', '{scope}', '1 while a remote scope answers, and otherwise 0', readAvailable),
      ],
      health: ({ findings }) => {
        const { available } = scope;
        findings.scopes.push({ kind: scope.constructor.name, available });
        if (available) return 'up';
        return this.#whenUnavailable === 'reject' ? 'down' : 'degraded';
      },
    };
  }
}
