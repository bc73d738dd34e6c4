import type { Description } from '../common/description.js';
import type { PolicyEvent } from '../common/events.js';
import { forwardProxies } from '../common/proxies.js';
import { recordOptions } from '../common/settings.js';
import { DESCRIBE, OPEN, OPERATIONS } from '../common/symbols.js';
import { OutageReporter, type ScopeRecoveredEventArgs, type ScopeUnavailableEventArgs } from '../scopes/outages.js';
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
import { readTestClock } from '../scopes/test-clock.js';
import { ScopeOperations } from '../status/operations.js';

/** Shares state between machines, through Redis 6.2 or later, Valkey, or a cluster of either. It answers by promise. */
export class RedisScope extends Scope {
  /** Fires once for each outage. With no listener, an outage is reported as a process warning. */
  readonly onUnavailable: PolicyEvent<ScopeUnavailableEventArgs>;
  readonly onRecovered: PolicyEvent<ScopeRecoveredEventArgs>;
  readonly #channel: RedisChannel;
  readonly #operations: ScopeOperations;
  readonly #reporter: OutageReporter;

  static {
    forwardProxies(RedisScope);
  }

  /** Connects in the background, and does not throw if the server cannot be reached. */
  constructor(options: RedisScopeOptions | RedisSentinelScopeOptions) {
    super();
    const settings = readRedisOptions(options);
    const now = readTestClock(options);
    this.#reporter = new OutageReporter(settings.whenUnavailable, () => performance.now());
    this.onUnavailable = this.#reporter.outages.subscribe;
    this.onRecovered = this.#reporter.recoveries.subscribe;
    this.#channel = new RedisChannel(settings, readCredentialProvider(options.credentials), now, (error) =>
      error ? this.#reporter.begin(error) : this.#reporter.end(),
    );
    this.#operations = new ScopeOperations(new RedisAccess(this.#channel, settings.heartbeatMs));
    this.onRecovered(() => this.#operations.onRecovered());
    recordOptions(this, RedisScope, options, REDIS_OPTIONS);
  }

  /** False from `onUnavailable` until `onRecovered`, and once it is closed. */
  get available(): boolean {
    return !this.#reporter.isInOutage && !this.#channel.isClosed;
  }

  /** @internal */
  [OPERATIONS](): ScopeOperations {
    return this.#operations;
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
    return this.#reporter.describe('RedisScope', this);
  }
}
