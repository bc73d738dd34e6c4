import type { CircuitRules } from '../../engine/generated.js';
import type { StateKind } from '../../scopes/state-kind.js';
import { MemoryCircuit } from './memory-circuit.js';
import { RedisCircuit } from './redis-circuit.js';
import type { Circuit } from './store.js';

export interface CircuitSpec {
  /** The name in its stored form. */
  readonly name: string;
  readonly rules: CircuitRules;
  /** Only for the description. */
  readonly quorum?: number | undefined;
}

export const CIRCUIT_STATE_KIND: StateKind<CircuitSpec, Circuit> = {
  label: 'breaker',
  inMemory: ({ name, rules }, location) => new MemoryCircuit(rules, name, location),
  onRedis: ({ name, rules }, link) => new RedisCircuit(link, name, rules),
};
