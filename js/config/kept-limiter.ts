// A pipeline's limiter across reloads.
//
// An unshared limiter is changed in place. A shared one is replaced, as in a rolling deploy: the debt stays in the
// scope, and this process judges it by its own settings. `configure` would not do there, since it changes other sharers
// too, outlasts the file, and undoes the change of a process that started with other settings.
import { ignore } from '../common/callbacks.js';
import type { Description } from '../common/description.js';
import { DESCRIBE, RUN } from '../common/symbols.js';
import { DEFAULT_SEGMENTS } from '../engine/generated.js';
import { BasePolicy, runLayer } from '../execution/base-policy.js';
import type { Execution, Next } from '../execution/execution.js';
import type { IPolicy } from '../execution/types.js';
import { sampledFrom } from '../policies/bulkhead/sampling.js';
import { optionsOf, readLimit } from '../policies/rate-limiter/algorithms.js';
import type { Limiter } from '../policies/rate-limiter/limiter.js';
import { RateLimiterPolicy } from '../policies/rate-limiter/policy.js';
import type { LimitSettings } from '../policies/rate-limiter/types.js';
import type { Scope } from '../scopes/scope.js';
import { createLimiter, limiterNameOf } from './options.js';
import type { LimiterConfig } from './types.js';

/** The abort reason that sends a waiting call to the limiter that has replaced its own. No caller sees it. */
const MOVED = Symbol('moved');

interface Current {
  readonly name: string;
  readonly config: LimiterConfig;
  readonly limiter: Limiter;
  readonly policy: IPolicy;
}

function algorithmOf(limit: LimitSettings): string {
  const segments = (limit.algorithm === 'slidingWindow' && limit.segments) || DEFAULT_SEGMENTS;
  return segments === DEFAULT_SEGMENTS ? limit.algorithm : `${limit.algorithm} with ${segments} segments`;
}

/** The settings that cannot change while a limiter keeps its debt, as text. */
function fixedSettings(config: LimiterConfig, isShared: boolean): Record<string, string> {
  const algorithms =
    'limits' in config
      ? Object.entries(config.limits).map(([name, limit]) => `${JSON.stringify(name)} (${algorithmOf(limit)})`)
      : [algorithmOf(config)];
  const { maxQueue = Number.POSITIVE_INFINITY, reservedShare = 0 } = config;
  const unshared = { maxQueue: String(maxQueue), reservedShare: String(reservedShare) };
  return { algorithm: algorithms.join(' and '), ...(!isShared && unshared) };
}

/** `configure` leaves a setting that it is not given as it is, but one that has left the file must take its default. */
function withDefaults(limit: LimitSettings): object {
  return optionsOf(limit.algorithm, readLimit(limit.algorithm, limit).settings);
}

function allSettingsOf({ name, maxQueue, reservedShare, leaseMs, trackKeys, ...config }: LimiterConfig): object {
  if (!('limits' in config)) return withDefaults(config);
  const limits = Object.entries(config.limits).map(([limitName, limit]) => [limitName, withDefaults(limit)]);
  return { limits: Object.fromEntries(limits) };
}

export class KeptLimiter {
  readonly #pipelineName: string;
  readonly #scope: Scope | undefined;
  /** Kept even while the settings have no limiter, so that the debt is still there if they get it back. */
  #current: Current | undefined;
  #isOn = false;
  /** For each call that has no permit yet, in order of arrival: the function that moves it to the current limiter. */
  #waiting = new Set<() => void>();

  constructor(pipelineName: string, scope: Scope | undefined) {
    this.#pipelineName = pipelineName;
    this.#scope = scope;
  }

  get limiter(): Limiter | undefined {
    return this.#isOn ? this.#current?.limiter : undefined;
  }

  get policy(): IPolicy | undefined {
    return this.#isOn ? this.#current?.policy : undefined;
  }

  /** Throws if the change cannot be made while the limiter keeps its debt. */
  check(config: LimiterConfig | undefined): void {
    const current = this.#current;
    if (config === undefined || current?.name !== limiterNameOf(this.#pipelineName, config)) return;
    const before = fixedSettings(current.config, this.#scope !== undefined);
    for (const [setting, value] of Object.entries(fixedSettings(config, this.#scope !== undefined))) {
      if (value === before[setting]) continue;
      throw new RangeError(
        `A running limiter's ${setting} cannot change from ${before[setting]} to ${value}. ` +
          'Give the limiter a new "name" too, under which it starts with no debt.',
      );
    }
  }

  /** Returns the function that puts `config` in force. */
  prepare(config: LimiterConfig | undefined): () => void {
    const next = config === undefined ? this.#current : this.#successor(config);
    return () => {
      const [before, policyBefore] = [this.#current, this.policy];
      [this.#current, this.#isOn] = [next, config !== undefined];
      if (next !== undefined && next !== before && next.limiter === before?.limiter) {
        // The settings have been checked, and a limiter in memory has changed when this returns.
        next.limiter.configure(allSettingsOf(next.config) as never).catch(ignore);
      }
      if (this.policy !== policyBefore) this.#moveWaiters();
    };
  }

  /** Waits for a permit of whichever limiter is current. */
  run(next: Next, call: Execution, startedAt: number, hasWaited = false): Promise<unknown> {
    const { policy } = this;
    if (policy === undefined) return next(call, startedAt, hasWaited);
    const waiting = this.#waiting;
    const wait = call.cancellation.child();
    const move = (): void => wait.abort(MOVED);
    const proceed: Next = (inner, startTime, hasWaitedInside) => {
      waiting.delete(move);
      return next(inner, startTime, hasWaited || hasWaitedInside);
    };
    waiting.add(move);
    return runLayer(policy, proceed, call.within(wait), startedAt, false).catch((error) => {
      waiting.delete(move);
      if (error !== MOVED) throw error;
      return this.run(next, call, startedAt, true);
    });
  }

  #successor(config: LimiterConfig): Current {
    const current = this.#current;
    const name = limiterNameOf(this.#pipelineName, config);
    if (JSON.stringify(config) === JSON.stringify(current?.config)) return current as Current;
    if (name === current?.name && this.#scope === undefined) return { ...current, config };
    const limiter = createLimiter(config, name, this.#scope);
    const options = { name: `${this.#pipelineName}.limiter`, strategy: limiter, waitForPermit: true };
    return { name, config, limiter, policy: new RateLimiterPolicy(options) };
  }

  #moveWaiters(): void {
    const waiting = this.#waiting;
    this.#waiting = new Set();
    for (const move of waiting) move();
  }
}

/** A kept limiter's place in one version of its pipeline. */
export class LimiterLayer extends BasePolicy {
  readonly #kept: KeptLimiter;
  /** An adaptive bulkhead must not take the wait for a permit for latency. */
  readonly #isInAdaptiveBulkhead: boolean;

  constructor(name: string, kept: KeptLimiter, isInAdaptiveBulkhead: boolean) {
    super(name);
    this.#kept = kept;
    this.#isInAdaptiveBulkhead = isInAdaptiveBulkhead;
  }

  [DESCRIBE](): Description {
    return { kind: 'PolicyWrap', role: 'pipeline', parts: () => (this.#kept.policy ? [this.#kept.policy] : []) };
  }

  [RUN](next: Next, call: Execution, startedAt: number): Promise<unknown> {
    return this.#kept.run(this.#isInAdaptiveBulkhead ? sampledFrom(next, call) : next, call, startedAt);
  }
}
