import type { Description } from '../common/description.js';
import { gauge, reportAs } from '../common/description.js';
import type { ScopeUnavailableError } from '../common/errors.js';
import { type PolicyEvent, PolicyEventEmitter } from '../common/events.js';
import { forwardProxies } from '../common/proxies.js';
import { recordOptions } from '../common/settings.js';
import { DESCRIBE, OPEN } from '../common/symbols.js';
import { emitWarning } from '../platform/index.js';
import { RedisAccess } from '../scopes/redis/access.js';
import { RedisChannel } from '../scopes/redis/channel.js';
import { readCredentialProvider } from '../scopes/redis/credentials.js';
import {
  REDIS_OPTIONS,
  type RedisScopeOptions,
  type RedisSentinelScopeOptions,
  readRedisOptions,
} from '../scopes/redis/options.js';
import { Scope } from '../scopes/scope.js';
import type { StateKind } from '../scopes/state-kind.js';
import type { Control, StatusEntry } from '../scopes/status.js';
import { readTestClock } from '../scopes/test-clock.js';
import { ScopeOperations } from '../status/operations.js';

export interface ScopeUnavailableEventArgs {
  /** Names the server and the cause. */
  readonly error: ScopeUnavailableError;
}

export interface ScopeRecoveredEventArgs {
  readonly outageMs: number;
}

const OUTAGE_BEHAVIOUR = {
  local: 'Limiters and breakers go on in this thread alone',
  reject: 'Calls are rejected',
  allow: 'Calls pass unchecked',
} as const;

/** Shares state between machines, through Redis 6.2 or later, Valkey, or a cluster of either. It answers by promise. */
export class RedisScope extends Scope {
  readonly #outages = new PolicyEventEmitter<ScopeUnavailableEventArgs>();
  readonly #recoveries = new PolicyEventEmitter<ScopeRecoveredEventArgs>();
  /** Fires once for each outage. With no listener, an outage is reported as a process warning. */
  readonly onUnavailable: PolicyEvent<ScopeUnavailableEventArgs> = this.#outages.subscribe;
  readonly onRecovered: PolicyEvent<ScopeRecoveredEventArgs> = this.#recoveries.subscribe;
  readonly #channel: RedisChannel;
  readonly #operations: ScopeOperations;
  readonly #outageBehaviour: string;
  readonly #rejectsInOutage: boolean;
  #outageStartedAt: number | undefined;

  static {
    forwardProxies(RedisScope);
  }

  /** Connects in the background, and does not throw if the server cannot be reached. */
  constructor(options: RedisScopeOptions | RedisSentinelScopeOptions) {
    super();
    const settings = readRedisOptions(options);
    const now = readTestClock(options);
    this.#outageBehaviour = OUTAGE_BEHAVIOUR[settings.whenUnavailable];
    this.#rejectsInOutage = settings.whenUnavailable === 'reject';
    this.#channel = new RedisChannel(settings, readCredentialProvider(options.credentials), now, (error) =>
      error ? this.#beginOutage(error) : this.#endOutage(),
    );
    this.#operations = new ScopeOperations(new RedisAccess(this.#channel, settings.heartbeatMs));
    this.onRecovered(() => this.#operations.onRecovered());
    recordOptions(this, RedisScope, options, REDIS_OPTIONS);
  }

  /** False from `onUnavailable` until `onRecovered`, and once it is closed. */
  get available(): boolean {
    return this.#outageStartedAt === undefined && !this.#channel.isClosed;
  }

  status(): Promise<StatusEntry[]> {
    return this.#operations.status();
  }

  control(name: string): Promise<Control> {
    return this.#operations.control(name);
  }

  /** Waits for the requests in flight, and disconnects. An idle scope does not keep the process alive. */
  close(): Promise<void> {
    const close = (): Promise<void> => this.#channel.close();
    return this.#operations.close()?.then(close) ?? close();
  }

  /** @internal */
  [OPEN]<Spec, State>(kind: StateKind<Spec, State>, spec: Spec): State {
    return this.#operations.describe(kind.label, spec, kind.onRedis(spec, this.#channel));
  }

  /** @internal */
  [DESCRIBE](): Description {
    return {
      kind: 'RedisScope',
      role: 'scope',
      events: () => [
        reportAs(this.onUnavailable, () => ({ event: 'scope_unavailable' })),
        reportAs(this.onRecovered, () => ({ event: 'scope_recovered' })),
      ],
      gauges: () => [
        gauge('scope.available', '{scope}', '1 while a remote scope answers, and otherwise 0', () =>
          Number(this.available),
        ),
      ],
      health: ({ findings }) => {
        const { available } = this;
        findings.scopes.push({ kind: this.constructor.name, available });
        if (available) return 'up';
        return this.#rejectsInOutage ? 'down' : 'degraded';
      },
    };
  }

  #beginOutage(error: ScopeUnavailableError): void {
    this.#outageStartedAt = performance.now();
    if (this.#outages.isObserved) this.#outages.emit({ error });
    else emitWarning(`${error.message}. ${this.#outageBehaviour} until it is back.`, 'POLLY_SCOPE_UNAVAILABLE');
  }

  #endOutage(): void {
    const outageMs = performance.now() - (this.#outageStartedAt ?? 0);
    this.#outageStartedAt = undefined;
    this.#recoveries.emit({ outageMs });
  }
}
