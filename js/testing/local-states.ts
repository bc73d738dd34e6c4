// The states of a `TestScope` without `remote`: those of a `ProcessScope`, which fail like a scope that cannot be used.
import type { CircuitRules, MemoryScopeCore } from '../engine/generated.js';
import { MemoryCircuit } from '../policies/circuit-breaker/memory-circuit.js';
import type { CircuitStatus } from '../policies/circuit-breaker/status.js';
import type { Costs } from '../policies/rate-limiter/costs.js';
import { MemoryLimiterStore } from '../policies/rate-limiter/memory-store.js';
import { RedisSlots } from '../policies/rate-limiter/redis-slots.js';
import type { LimiterSpec } from '../policies/rate-limiter/store.js';
import type { Key, Waiters } from '../policies/rate-limiter/waiters.js';
import type { StateLocation } from '../scopes/location.js';
import type { SimulatedLink } from './simulated-link.js';

/** Every use of a state reads the time, so a clock that throws makes all of them fail. */
export class FailingLocation implements StateLocation {
  readonly name: string;
  readonly scope: MemoryScopeCore | undefined;
  readonly defaultMaxKeys = undefined;
  readonly link: SimulatedLink;
  #isExempt = false;

  constructor(scope: MemoryScopeCore, link: SimulatedLink) {
    this.name = link.name;
    this.scope = scope;
    this.link = link;
  }

  now(): number {
    if (!this.#isExempt) this.link.requireUp();
    return this.link.now();
  }

  /** Runs `work` as if the scope were not failing. */
  exempt(work: () => void): void {
    this.#isExempt = true;
    try {
      work();
    } finally {
      this.#isExempt = false;
    }
  }
}

export class LocalLimiterStore extends MemoryLimiterStore {
  readonly #location: FailingLocation;

  constructor(spec: LimiterSpec, location: FailingLocation) {
    super(spec, location);
    this.#location = location;
  }

  /** The queue's time, which must go on while the scope fails. */
  override now(): number {
    return this.#location.link.now();
  }

  /** A `ProcessScope` wakes waiters from another thread, which a fake clock would not wait for. */
  override watch(waiters: Pick<Waiters, 'wake' | 'wakeAll'>): () => void {
    return new RedisSlots(this.#location.link).watch(waiters);
  }

  /** A release never fails, since nothing else would free its slots. */
  override correct(key: Key, chargedAt: number, charged: Costs, actual: Costs): void {
    this.#location.exempt(() => super.correct(key, chargedAt, charged, actual));
    this.#location.link.wakeWaiters();
  }

  /** Giving up a turn never fails, or the turn would hold up other callers until the fake clock moves on. */
  override giveUpTurn(key: Key, since: number): void {
    this.#location.exempt(() => super.giveUpTurn(key, since));
  }
}

export class LocalCircuit extends MemoryCircuit {
  readonly #link: SimulatedLink;

  constructor({ name, rules }: { name: string; rules: CircuitRules }, location: FailingLocation) {
    super(rules, name, location);
    this.#link = location.link;
  }

  /** A healthy circuit admits calls without reading the time. */
  override healthyStatus(): CircuitStatus | undefined {
    return this.#link.isDown ? undefined : super.healthyStatus();
  }
}
