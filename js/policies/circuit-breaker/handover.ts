import type { CircuitCounts, CircuitRequest } from '../../engine/generated.js';
import type { Execution } from '../../execution/execution.js';
import type { Scope } from '../../scopes/scope.js';
import type { Circuit } from './store.js';

type RemoteScope = Scope & { readonly available: boolean };

/**
 * Changes to a circuit with new rules at the first request that finds the scope available. During an outage, only the
 * circuit in use knows the state: a new one would take it for closed.
 */
class Handover implements Circuit {
  #inUse: Circuit;
  readonly #next: Circuit;
  readonly #scope: RemoteScope;

  constructor(previous: Circuit, next: Circuit, scope: RemoteScope) {
    this.#inUse = previous instanceof Handover ? previous.#inUse : previous;
    this.#next = next;
    this.#scope = scope;
  }

  ask(request: CircuitRequest, call: Execution): ReturnType<Circuit['ask']> {
    if (this.#inUse !== this.#next && this.#scope.available) this.#inUse = this.#next;
    return this.#inUse.ask(request, call);
  }

  snapshot(): CircuitCounts {
    return this.#inUse.snapshot();
  }
}

/** The circuit to use in place of `previous`. `next` has the same name in `scope`, and new rules. */
export function handOver(previous: Circuit, next: Circuit, scope: Scope): Circuit {
  return 'available' in scope ? new Handover(previous, next, scope as RemoteScope) : next;
}
