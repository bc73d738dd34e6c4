import type { CircuitCounts, CircuitRequest } from '../engine/generated.js';
import type { MemoryCircuit } from '../policies/circuit-breaker/memory-circuit.js';
import { type CircuitStatus, isOutcome } from '../policies/circuit-breaker/status.js';
import type { Circuit } from '../policies/circuit-breaker/store.js';
import type { SimulatedLink } from './simulated-link.js';

/** Puts a circuit back in the state that it had `elapsedMs` ago, with the rest of its break or its run of failures. */
function restore(circuit: MemoryCircuit, { state, retryAfterMs, failures }: CircuitCounts, elapsedMs: number): void {
  const { ticket } = circuit.ask({ kind: 'restart', state }) as CircuitStatus;
  if (state === 'open') circuit.ask({ kind: 'setBreak', ticket, ms: Math.max(retryAfterMs - elapsedMs, 0) });
  if (state === 'closed') for (let count = 0; count < failures; count++) circuit.ask({ kind: 'failure', ticket });
}

/** A breaker in a remote `TestScope`. In an outage it decides as src/state/kinds/breaker/redis.rs does. */
export class SimulatedCircuit implements Circuit {
  readonly #name: string;
  readonly #server: () => MemoryCircuit;
  readonly #link: SimulatedLink;

  /** `server` throws if the name holds another kind. */
  constructor(name: string, server: () => MemoryCircuit, link: SimulatedLink) {
    this.#name = name;
    this.#server = server;
    this.#link = link;
  }

  async ask(request: CircuitRequest): Promise<CircuitStatus | undefined> {
    if (!this.#link.isDown) return this.#server().ask(request);
    const { whenUnavailable } = this.#link.settings;
    const isForEverySharer = request.kind === 'enter' || request.kind === 'restart';
    if (isForEverySharer || (whenUnavailable === 'reject' && request.kind === 'admit')) throw this.#link.error();
    if (whenUnavailable === 'local') return this.#askAlone(request);
    const status = { ...this.#server().propose('read'), deferred: undefined, retryAt: undefined };
    return request.kind === 'admit' && status.state !== 'closed' ? { ...status, allowedByOutage: true } : status;
  }

  snapshot(): CircuitCounts {
    return this.#server().snapshot();
  }

  /** Goes on with the server's own circuit, which is put back after the outage, since Redis hears nothing of this. */
  #askAlone(request: CircuitRequest): CircuitStatus | undefined {
    const [circuit, { atRecovery, now }] = [this.#server(), this.#link];
    const id = `breaker ${this.#name}`;
    if (isOutcome(request) && !atRecovery.has(id)) {
      const [before, savedAt] = [circuit.snapshot(), now()];
      atRecovery.set(id, () => restore(circuit, before, now() - savedAt));
    }
    return circuit.ask(request);
  }
}
