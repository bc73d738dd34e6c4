// Chooses what a `TestScope` opens for each kind of shared state.
import { callQuietly } from '../common/callbacks.js';
import { CIRCUIT_STATE_KIND } from '../policies/circuit-breaker/state-kind.js';
import { type CastVote, VOTES_STATE_KIND } from '../policies/circuit-breaker/votes.js';
import { LIMITER_STATE_KIND } from '../policies/rate-limiter/state-kind.js';
import { BUDGET_STATE_KIND } from '../policies/retry/shared-budget.js';
import type { StateKind } from '../scopes/state-kind.js';
import { type FailingLocation, LocalCircuit, LocalLimiterStore } from './local-states.js';
import { simulatedBudget } from './remote-budget.js';
import { SimulatedCircuit } from './remote-circuit.js';
import { SimulatedLimiterStore } from './remote-limiter.js';
import type { SimulatedLink } from './simulated-link.js';

/** Takes the kind's spec, and the function that gives its state in memory. */
type Simulate = (spec: never, server: never, link: SimulatedLink) => unknown;

const REMOTE = new Map<object, Simulate>([
  [LIMITER_STATE_KIND, (spec, server, link) => new SimulatedLimiterStore(spec, server, link)],
  [CIRCUIT_STATE_KIND, ({ name }, server, link) => new SimulatedCircuit(name, server, link)],
  [BUDGET_STATE_KIND, simulatedBudget],
  [
    VOTES_STATE_KIND,
    (_, server: () => CastVote, link): CastVote =>
      async (vote) =>
        link.isDown ? 0 : server()(vote),
  ],
]);

const LOCAL = new Map<object, new (spec: never, location: FailingLocation) => unknown>([
  [LIMITER_STATE_KIND, LocalLimiterStore],
  [CIRCUIT_STATE_KIND, LocalCircuit],
]);

/** The kind as a `TestScope` without `remote` opens it. */
export function localKind<Spec, State>(
  kind: StateKind<Spec, State>,
  location: FailingLocation,
): StateKind<Spec, State> {
  const Local = LOCAL.get(kind);
  return {
    ...kind,
    inMemory: (spec) => (Local ? (new Local(spec as never, location) as State) : kind.inMemory(spec, location)),
  };
}

/** If the name holds another kind, the calls fail and not the constructor, since that is how a `RedisScope` behaves. */
export function remoteState<Spec, State>(
  kind: StateKind<Spec, State>,
  spec: Spec,
  open: () => State,
  link: SimulatedLink,
): State {
  let state = link.isClosed ? open() : undefined;
  const server = (): State => {
    state ??= open();
    return state;
  };
  callQuietly(server, undefined);
  return (REMOTE.get(kind) as Simulate)(spec as never, server as never, link) as State;
}
