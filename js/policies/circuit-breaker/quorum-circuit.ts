// A shared circuit that only a quorum of sharers opens.
//
// Each sharer judges its calls in a circuit of its own, and votes while that one is open. The shared circuit hears of no
// failure, not even a probe's: the vote that completes the quorum trips it. Whenever the shared circuit changes, the
// own circuit starts again, and the earlier votes are void.
import { isPromise, toError } from '../../common/callbacks.js';
import type { CircuitCounts, CircuitRequest, CircuitRules } from '../../engine/generated.js';
import type { Execution } from '../../execution/execution.js';
import { emitWarning } from '../../platform/index.js';
import type { Scope } from '../../scopes/scope.js';
import { handOver } from './handover.js';
import { MemoryCircuit } from './memory-circuit.js';
import { ADMIT, type CircuitState, type CircuitStatus, isOutcome, isRejecting, NO_TICKET, READ } from './status.js';
import type { Circuit } from './store.js';
import type { CastVote } from './votes.js';

type Answer = ReturnType<Circuit['ask']>;

export interface Quorum {
  readonly name: string;
  readonly size: number;
  readonly castVote: CastVote;
}

function after<T>(answer: T | Promise<T>, use: (value: T) => Answer): Answer {
  return isPromise(answer) ? answer.then(use) : use(answer);
}

/** The state that a sharer's callers meet. */
function combined(shared: CircuitState, own: CircuitState): CircuitState {
  return isRejecting(shared) || own === 'closed' ? shared : own;
}

export class QuorumCircuit implements Circuit {
  #shared: Circuit;
  readonly #own: MemoryCircuit;
  #rules: CircuitRules;
  #quorum: Quorum;
  /** The shared circuit as last seen. */
  #seen: Pick<CircuitStatus, 'state' | 'ticket' | 'trips'> = { state: 'closed', ticket: NO_TICKET, trips: 0 };
  /** Calls carry the own circuit's tickets. One below this was admitted before the shared circuit last changed. */
  #oldestTicket = 0;
  /** The length of the own circuit's last break, until that circuit closes. */
  #breakMs: number | undefined;
  #hasWarned = false;

  constructor(shared: Circuit, rules: CircuitRules, quorum: Quorum) {
    this.#shared = shared;
    this.#own = new MemoryCircuit(rules);
    this.#rules = rules;
    this.#quorum = quorum;
  }

  /** Takes the rules and the quorum of `other`, which has the same name, and keeps this sharer's own circuit. */
  adoptSettingsOf(other: QuorumCircuit, scope: Scope): void {
    this.#shared = handOver(this.#shared, other.#shared, scope);
    [this.#rules, this.#quorum] = [other.#rules, other.#quorum];
    this.#own.setRules(other.#rules);
  }

  ask(request: CircuitRequest, call: Execution): Answer {
    if (isOutcome(request)) return this.#record(request, call);
    if (request.kind === 'admit') return this.#admit(call);
    if (request.kind === 'setBreak') return this.#setBreak(request, call);
    // A reset must reach every sharer's own circuit, so it changes even a shared circuit that is closed.
    const isReset = request.kind === 'enter' && request.state === 'closed';
    const answer = this.#shared.ask(isReset ? { ...request, kind: 'restart' } : request, call);
    return after(answer, (shared) => shared && this.#follow(shared, READ));
  }

  snapshot(): CircuitCounts {
    const [shared, own] = [this.#shared.snapshot(), this.#own.snapshot()];
    return shared.state === 'closed' || (shared.state === 'halfOpen' && own.state === 'open') ? own : shared;
  }

  #admit(call: Execution): Answer {
    // A sharer that would refuse the call must leave the shared probes to the others.
    const onlyReads = this.#seen.state === 'halfOpen' && this.#own.snapshot().retryAfterMs > 0;
    return after(this.#shared.ask(onlyReads ? READ : ADMIT, call), (answer) => {
      const shared = answer as CircuitStatus;
      const status = this.#follow(shared, onlyReads ? READ : ADMIT);
      if (onlyReads) return status.retryAt === undefined ? this.#admit(call) : status;
      const holdsUnusedProbe = shared.state === 'halfOpen' && shared.retryAt === undefined && status.retryAt;
      if (!holdsUnusedProbe) return status;
      return after(this.#shared.ask({ kind: 'ignored', ticket: shared.ticket }, call), () => status);
    });
  }

  /** Takes note of the shared circuit's status, and adds the own circuit's answer to `request`. */
  #follow(shared: CircuitStatus, request: CircuitRequest): CircuitStatus {
    if (shared.ticket !== this.#seen.ticket) {
      const state = shared.state === 'halfOpen' ? 'halfOpen' : 'closed';
      this.#oldestTicket = this.#askOwn({ kind: 'restart', state }).ticket;
    }
    this.#seen = shared;
    if (isRejecting(shared.state)) return request === ADMIT ? { ...shared, ticket: NO_TICKET } : shared;
    const own = this.#askOwn(shared.retryAt === undefined ? request : READ);
    const before = shared.before === shared.state ? combined(shared.state, own.before) : shared.before;
    return { ...own, state: combined(shared.state, own.state), before, retryAt: own.retryAt ?? shared.retryAt };
  }

  #record(request: CircuitRequest, call: Execution): Answer {
    const { kind, ticket = NO_TICKET } = request;
    if (ticket < this.#oldestTicket) return undefined;
    const seen = this.#seen;
    const own = this.#askOwn(request);
    const isProbe = seen.state === 'halfOpen';
    const isGoodProbe = isProbe && kind === 'success' && own.state !== 'open' && ticket >= own.oldestTicket;
    const freeProbe = (): Answer =>
      isProbe && !isGoodProbe ? this.#shared.ask({ kind: 'ignored', ticket: seen.ticket }, call) : undefined;
    if (own.state !== own.before) {
      this.#breakMs = own.state === 'open' ? this.#rules.breakMs : undefined;
      // The vote goes first, so that no other sharer takes the probe of a circuit that is about to open.
      this.#inBackground(() => after(this.#vote(call), freeProbe));
    } else if (isProbe) this.#inBackground(freeProbe);
    if (isGoodProbe) {
      const answer = this.#shared.ask({ kind: 'success', ticket: seen.ticket }, call);
      return after(answer, (shared) => shared && this.#follow(shared, READ));
    }
    const [state, before] = [combined(seen.state, own.state), combined(seen.state, own.before)];
    // With the shared circuit's trips, a backoff goes on growing from one shared break to the next.
    return { ...own, state, before, trips: own.trips + seen.trips };
  }

  /** The break that has just begun is the shared circuit's, if the vote for it has already completed the quorum. */
  #setBreak(request: CircuitRequest, call: Execution): undefined {
    this.#breakMs = request.ms;
    if (this.#seen.state === 'open') this.#inBackground(() => this.#setSharedBreak(call));
    else if (this.#askOwn(request).state === 'open') this.#inBackground(() => this.#vote(call));
  }

  /** A vote lasts as long as the own break and the probe after it may take. With no break, it is taken back. */
  #vote(call: Execution): Answer {
    const { ticket } = this.#seen;
    const lastsMs = this.#breakMs === undefined ? 0 : this.#breakMs + this.#rules.probeTimeoutMs;
    return after(this.#quorum.castVote({ ticket, lastsMs }), (agreeing) => {
      if (lastsMs === 0 || agreeing < this.#quorum.size) return undefined;
      return after(this.#shared.ask({ kind: 'trip', ticket }, call), (shared) => {
        if (shared?.state !== 'open' || shared.before === 'open') return undefined;
        this.#follow(shared, READ);
        return this.#setSharedBreak(call);
      });
    });
  }

  #setSharedBreak(call: Execution): Answer {
    const ms = this.#breakMs;
    if (ms === undefined || ms === this.#rules.breakMs) return undefined;
    return this.#shared.ask({ kind: 'setBreak', ticket: this.#seen.ticket, ms }, call);
  }

  /** The operation has run, so its caller gets its outcome at once, whatever becomes of `work`. */
  #inBackground(work: () => Answer): void {
    try {
      const answer = work();
      if (isPromise(answer)) answer.catch((thrown) => this.#warn(thrown));
    } catch (thrown) {
      this.#warn(thrown);
    }
  }

  #askOwn(request: CircuitRequest): CircuitStatus {
    return this.#own.ask(request) as CircuitStatus;
  }

  #warn(thrown: unknown): void {
    if (this.#hasWarned) return;
    this.#hasWarned = true;
    emitWarning(
      `The circuit breaker "${this.#quorum.name}" could not vote, and so stops only itself: ${toError(thrown).message}`,
      'POLLY_SCOPE_UNAVAILABLE',
    );
  }
}
