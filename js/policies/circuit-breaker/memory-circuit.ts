import { ScopeError } from '../../common/errors.js';
import {
  BreakerCore,
  type CircuitCounts,
  type CircuitRequest,
  type CircuitRules,
  type MemoryCircuitAnswer,
} from '../../engine/generated.js';
import { emitWarning } from '../../platform/index.js';
import { inScope, type StateLocation, scopeError, UNSHARED } from '../../scopes/location.js';
import { type CircuitStatus, isOutcome, toCircuitStatus } from './status.js';
import type { Circuit } from './store.js';

/** A circuit in memory: this object's own, or one of a scope's. */
export class MemoryCircuit implements Circuit {
  readonly #core: BreakerCore;
  readonly #name: string;
  readonly #location: StateLocation;
  /** The last status, if the core said that neither a call nor its success could change it. */
  #healthy: CircuitStatus | undefined;
  #isScopeFull = false;
  /** When the circuit opened, in epoch milliseconds. Valid only for an unshared circuit. */
  openedAt: number | undefined;

  constructor(rules: CircuitRules, name = '', location = UNSHARED) {
    this.#core = inScope(location.name, () => new BreakerCore(location.scope, name, rules, location.now()));
    this.#name = name;
    this.#location = location;
  }

  ask(request: CircuitRequest): CircuitStatus | undefined {
    try {
      return this.#askCore(request, false);
    } catch (error) {
      // The operation has run, so its caller must get its outcome. The next admission reports the scope's failure.
      if (isOutcome(request) && error instanceof ScopeError) return undefined;
      throw error;
    }
  }

  /** Like `ask`, but a change of state that is due is only returned, as `deferred`, for the caller to make. */
  propose(kind: 'read' | 'success' | 'failure'): CircuitStatus {
    // No ticket is newer than this one, so the outcome always counts.
    return this.#askCore({ kind, ticket: Number.POSITIVE_INFINITY }, true);
  }

  /** For an unshared circuit. It keeps its state, the length of a running break, and counts of an unchanged window. */
  setRules(rules: CircuitRules): void {
    this.#healthy = undefined;
    this.#core.setRules(rules);
  }

  snapshot(): CircuitCounts {
    const now = this.#location.now();
    return inScope(this.#location.name, () => this.#core.snapshot(now));
  }

  /** The last status, if it was healthy and no sharer has changed the circuit since. */
  healthyStatus(): CircuitStatus | undefined {
    if (this.#healthy === undefined || this.#location === UNSHARED) return this.#healthy;
    return this.#core.isCurrent() ? this.#healthy : undefined;
  }

  #askCore(request: CircuitRequest, defers: boolean): CircuitStatus {
    const now = this.#location.now();
    this.#healthy = undefined;
    let answer: MemoryCircuitAnswer;
    try {
      answer = this.#core.ask(request, defers, now);
    } catch (thrown) {
      throw scopeError(this.#location.name, thrown);
    }
    const status = toCircuitStatus(answer.circuit, this.#location === UNSHARED ? now : undefined);
    const { state, before } = status;
    if (state !== before || request.kind === 'restart') this.openedAt = state === 'open' ? now : undefined;
    this.#healthy = status.isHealthy && state === before && !defers ? status : undefined;
    if (answer.foundTableFull !== this.#isScopeFull) this.#toggleScopeFull();
    return status;
  }

  #toggleScopeFull(): void {
    this.#isScopeFull = !this.#isScopeFull;
    if (!this.#isScopeFull) return;
    emitWarning(
      `The circuit breaker "${this.#name}" is not shared for now: its ${this.#location.name} is full of circuits that ` +
        'are open or failing. It goes on in this thread, and rejoins when there is room.',
      'POLLY_SCOPE_FULL',
    );
  }
}
