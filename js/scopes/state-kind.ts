import type { StateLocation } from './location.js';
import type { RedisLink } from './redis-link.js';

/** The kinds of state that an operator can see, each of which js/status knows how to describe. */
export type StateLabel = 'limiter' | 'breaker' | 'budget';

/**
 * One kind of shared state, such as circuits. The policy that owns the state defines the kind, so scopes know none.
 * `Spec` names and configures one instance, and `State` is the driver through which the policy uses that instance.
 */
export interface StateKind<Spec, State> {
  readonly label?: StateLabel;
  inMemory(spec: Spec, location: StateLocation): State;
  onRedis(spec: Spec, link: RedisLink): State;
}
