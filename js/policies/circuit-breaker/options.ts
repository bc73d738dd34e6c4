import type { Awaitable } from '../../common/callbacks.js';
import type { OptionNames } from '../../common/misspellings.js';
import { OPEN } from '../../common/symbols.js';
import { isUnset, requireMethods } from '../../common/validation.js';
import type { CircuitRules } from '../../engine/generated.js';
import type { PolicyOptions } from '../../execution/types.js';
import { readScope, type Scope, storedName } from '../../scopes/scope.js';
import type { BackoffStrategy } from '../retry/backoff.js';
import { handOver } from './handover.js';
import { MemoryCircuit } from './memory-circuit.js';
import { MemoryStateStore } from './memory-state-store.js';
import { QuorumCircuit } from './quorum-circuit.js';
import { type CircuitRuleOptions, readQuorum } from './rules.js';
import { CIRCUIT_STATE_KIND } from './state-kind.js';
import type { Circuit, CircuitBreakerStateStore } from './store.js';
import { StoreCircuit } from './store-circuit.js';
import { VOTES_STATE_KIND } from './votes.js';

export type FailurePredicate = (error: Error) => boolean;
export type ResultFailurePredicate<TResult> = (result: TResult) => boolean;

export interface CircuitBreakerPolicyOptions<TResult = unknown> extends PolicyOptions, CircuitRuleOptions {
  /** Which errors count as failures. Any other is rethrown and counts as nothing. Default: all, aborts included. */
  shouldHandle?: ((error: Error) => Awaitable<boolean>) | undefined;
  /** Which results count as failures. They are still returned. Default: none. */
  shouldHandleResult?: ((result: TResult) => Awaitable<boolean>) | undefined;
  /** Counts no error of a call that its caller gave up, by its signal or by its time budget. Default false. */
  ignoreAborts?: boolean | undefined;
  /** Counts no refusal by a limiter, a bulkhead, a keyed policy or a scope inside the breaker. Default false. */
  ignoreRefusals?: boolean | undefined;
  /** Replaces `breakDuration`: the first break lasts `getDelay(2)`, the one after a failed probe `getDelay(3)`... */
  breakBackoff?: BackoffStrategy | undefined;
  /** Shares the circuit with every breaker of the same `name` in that scope. */
  scope?: Scope | undefined;
  /**
   * How many sharers must find the dependency failing before the circuit opens for all, up to 32. Until then, each stops
   * only itself. Default: the sharers' failures add up in one circuit.
   */
  quorum?: number | undefined;
  /**
   * A store that makes every decision itself. It cannot be combined with `scope`, or with any rule other than
   * `failureThreshold`, `breakDuration` and `successThreshold`.
   */
  stateStore?: CircuitBreakerStateStore | undefined;
}

/** @internal */
export const BREAKER_OPTIONS: OptionNames<CircuitBreakerPolicyOptions> = {
  name: [],
  failureThreshold: ['threshold', 'maxFailures', 'consecutiveFailures'],
  breakDuration: ['resetTimeout', 'halfOpenAfter', 'durationOfBreak', 'waitDurationInOpenState', 'cooldown'],
  successThreshold: [],
  failureWindow: [],
  failureRate: [
    'errorThresholdPercentage',
    'failureRateThreshold',
    'failureRatio',
    'volumeThreshold',
    'minimumThroughput',
    'samplingDuration',
    'rollingCountTimeout',
  ],
  slowCallRate: ['slowCallRateThreshold', 'slowCallDurationThreshold'],
  halfOpenMaxCalls: ['permittedNumberOfCallsInHalfOpenState', 'halfOpenRequests'],
  probeTimeoutMs: [],
  shouldHandle: ['errorFilter', 'isFailure'],
  shouldHandleResult: [],
  ignoreAborts: [],
  ignoreRefusals: ['ignoreRejections'],
  breakBackoff: ['backoff', 'breakDurationGenerator'],
  scope: [],
  quorum: [],
  stateStore: ['store'],
};

const OPTIONS_EXCLUDED_BY_STORE = [
  'scope',
  'quorum',
  'failureWindow',
  'failureRate',
  'slowCallRate',
  'halfOpenMaxCalls',
  'probeTimeoutMs',
  'breakBackoff',
] as const;

/** @internal The circuit that the options ask for, and the default store if that is where it lives. */
export function openCircuit(
  options: CircuitBreakerPolicyOptions<never>,
  rules: CircuitRules,
): { circuit: Circuit; defaultStore?: MemoryStateStore } {
  const extra = OPTIONS_EXCLUDED_BY_STORE.find((option) => !isUnset(options[option]));
  if (options.stateStore != null) {
    if (extra) throw new TypeError(`stateStore cannot be combined with ${extra}, since the store alone decides`);
    return { circuit: new StoreCircuit(requireMethods('stateStore', options.stateStore, 'getState'), rules.breakMs) };
  }
  const scope = readScope(options.scope);
  const size = readQuorum(options.quorum);
  if (scope) {
    const name = storedName('With a scope, name', options.name);
    const circuit = scope[OPEN](CIRCUIT_STATE_KIND, { name, rules, quorum: size });
    if (size === undefined) return { circuit };
    return {
      circuit: new QuorumCircuit(circuit, rules, { name, size, castVote: scope[OPEN](VOTES_STATE_KIND, name) }),
    };
  }
  if (extra) return { circuit: new MemoryCircuit(rules) };
  const defaultStore = new MemoryStateStore(rules.failureThreshold, rules.breakMs, rules.successThreshold);
  return { circuit: new StoreCircuit(defaultStore, rules.breakMs), defaultStore };
}

/**
 * @internal Prepares new rules for a circuit that is in no store, and stays in the scope that it has. The function that
 * it returns applies them, and gives the circuit to use from then on.
 */
export function reopenCircuit(
  circuit: Circuit,
  options: CircuitBreakerPolicyOptions<never>,
  rules: CircuitRules,
): () => Circuit {
  const { scope } = options;
  if (scope == null) {
    return () => {
      (circuit as MemoryCircuit).setRules(rules);
      return circuit;
    };
  }
  if (circuit instanceof QuorumCircuit === isUnset(options.quorum)) {
    throw new RangeError('A running breaker cannot gain or lose its quorum, since its state depends on it. Restart.');
  }
  const reopened = openCircuit(options, rules).circuit;
  return () => {
    if (!(circuit instanceof QuorumCircuit)) return handOver(circuit, reopened, scope);
    circuit.adoptSettingsOf(reopened as QuorumCircuit, scope);
    return circuit;
  };
}
