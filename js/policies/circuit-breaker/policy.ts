import {
  type Awaitable,
  callQuietly,
  ignore,
  isPromise,
  isThenable,
  toError,
  withoutAwaiting,
} from '../../common/callbacks.js';
import { type Description, reportAs } from '../../common/description.js';
import { CircuitOpenError } from '../../common/errors.js';
import { type PolicyEvent, PolicyEventEmitter } from '../../common/events.js';
import { forwardProxies } from '../../common/proxies.js';
import { recordOptions } from '../../common/settings.js';
import { CALLS, CIRCUIT, DESCRIBE, IS_IDLE, NOT_A_FAILURE, OUTCOMES, RECONFIGURE, RUN } from '../../common/symbols.js';
import { startTimer, stopTimer } from '../../common/timers.js';
import { readFlag, readFunction, readOptions, requireMethods } from '../../common/validation.js';
import type { CircuitRequest, CircuitRules } from '../../engine/generated.js';
import { BasePolicy } from '../../execution/base-policy.js';
import { Execution, type Next } from '../../execution/execution.js';
import { refuseSoon } from '../../execution/outcomes.js';
import type { Scope } from '../../scopes/scope.js';
import type { BackoffStrategy } from '../retry/backoff.js';
import { isRefusal, wasGivenUp } from './ignoring.js';
import { MemoryCircuit } from './memory-circuit.js';
import {
  hasBuiltInGetState,
  hasBuiltInRecordSuccess,
  hasOnlyBuiltInMethods,
  type MemoryStateStore,
} from './memory-state-store.js';
import { BREAKER_OPTIONS, type CircuitBreakerPolicyOptions, openCircuit, reopenCircuit } from './options.js';
import { checkCircuit, stateChangeEvent, stateGauge } from './reporting.js';
import { readRules } from './rules.js';
import type { CircuitSnapshot } from './snapshot.js';
import { type CircuitStateChangeEventArgs, type Opening, stateChange } from './state-change.js';
import { ADMIT, type CircuitState, type CircuitStatus, isRejecting, NO_TICKET, READ } from './status.js';
import type { Circuit } from './store.js';
import { StoreCircuit } from './store-circuit.js';

type Answer = CircuitStatus | undefined | Promise<CircuitStatus | undefined>;

/** A call whose operation has ended, and whose outcome is yet to be recorded. */
interface EndedCall {
  readonly ticket: number;
  readonly tookMs: number;
}

const RESULT_MATCHED = 'Result predicate matched';

/** Fails fast while a dependency is failing, and tries it again after a break. */
export class CircuitBreakerPolicy<TResult = unknown> extends BasePolicy<TResult> {
  static {
    forwardProxies(CircuitBreakerPolicy);
  }

  readonly #changes = new PolicyEventEmitter<CircuitStateChangeEventArgs>();
  /** A shared breaker also reports changes made by other sharers, when it is next used. */
  readonly onStateChange: PolicyEvent<CircuitStateChangeEventArgs> = this.#changes.subscribe;
  #generalCircuit: Circuit;
  readonly #defaultStore: MemoryStateStore | undefined;
  #memoryCircuit: MemoryCircuit | undefined;
  readonly #scope: Scope | undefined;
  #breakMs = 0;
  #probeTimeoutMs = 0;
  #breakBackoff: BackoffStrategy | undefined;
  #timesCalls = false;
  readonly #shouldHandle: CircuitBreakerPolicyOptions['shouldHandle'];
  readonly #shouldHandleResult: CircuitBreakerPolicyOptions<TResult>['shouldHandleResult'];
  #ignoresAborts = false;
  #ignoresRefusals = false;
  #lastSeen: CircuitState = 'closed';

  constructor(options?: CircuitBreakerPolicyOptions<TResult>) {
    const given = readOptions(options);
    super(given.name ?? 'CircuitBreakerPolicy', { countsCalls: true });
    const rules = readRules(given);
    this.#apply(given, rules);
    this.#shouldHandle = readFunction('shouldHandle', given.shouldHandle);
    this.#shouldHandleResult = readFunction('shouldHandleResult', given.shouldHandleResult);
    const { circuit, defaultStore } = openCircuit(given, rules);
    this.#generalCircuit = circuit;
    this.#defaultStore = defaultStore;
    this.#memoryCircuit = circuit instanceof MemoryCircuit ? circuit : defaultStore?.[CIRCUIT];
    this.#scope = given.scope ?? undefined;
    recordOptions(this, CircuitBreakerPolicy, options, BREAKER_OPTIONS);
  }

  /** A break that is over ends when the state is read: there is no timer. */
  async getState(): Promise<CircuitState> {
    return ((await this.#ask(READ, Execution.begin())) as CircuitStatus).state;
  }

  /**
   * Reads the state and the counts without changing them. With a `RedisScope` or a store of your own, they are as last
   * seen.
   */
  snapshot(): CircuitSnapshot {
    return this.#circuit.snapshot();
  }

  /** Refuses every call until `reset()`. */
  isolate(): Promise<void> {
    return this.#enter('isolated');
  }

  /** Closes the circuit. */
  reset(): Promise<void> {
    return this.#enter('closed');
  }

  /** @internal The circuit stays, and so do the predicates. For a breaker with a `failureRate`, which has no store. */
  [RECONFIGURE](options: CircuitBreakerPolicyOptions<TResult>): () => void {
    const rules = readRules(options);
    const changeCircuit = reopenCircuit(this.#generalCircuit, options, rules);
    return () => {
      this.#apply(options, rules);
      this.#generalCircuit = changeCircuit();
      this.#memoryCircuit = this.#generalCircuit instanceof MemoryCircuit ? this.#generalCircuit : undefined;
    };
  }

  #apply(given: CircuitBreakerPolicyOptions<TResult>, rules: CircuitRules): void {
    const { breakBackoff } = given;
    this.#breakMs = rules.breakMs;
    this.#probeTimeoutMs = rules.probeTimeoutMs;
    this.#breakBackoff = breakBackoff == null ? undefined : requireMethods('breakBackoff', breakBackoff, 'getDelay');
    this.#timesCalls = given.slowCallRate != null;
    this.#ignoresAborts = readFlag(given.ignoreAborts);
    this.#ignoresRefusals = readFlag(given.ignoreRefusals);
  }

  /** @internal */
  override [IS_IDLE](): boolean {
    const { state, probes, retryAfterMs } = this.snapshot();
    return !isRejecting(state) && (probes === 0 || retryAfterMs === 0);
  }

  /** @internal */
  [DESCRIBE](): Description {
    return {
      kind: 'CircuitBreakerPolicy',
      role: 'policy',
      parts: () => (this.#scope ? [this.#scope] : []),
      events: () => [
        this[OUTCOMES].refusalEvent(),
        reportAs(this.onStateChange, ({ toState }) => stateChangeEvent(toState)),
      ],
      gauges: () => [stateGauge(() => this.snapshot().state)],
      // `snapshot()` would not do here: without traffic, remote state would stay as it was last seen.
      health: (check) => checkCircuit(check, this.name, () => this.getState()),
    };
  }

  /** @internal */
  [RUN](next: Next, call: Execution, startedAt: number): Promise<unknown> {
    if (this.getState !== builtInGetState) return this[CALLS].track(this.#runByGetState(next, call, startedAt));
    const healthy = hasBuiltInGetState(this.#defaultStore) ? this.#healthyStatus() : undefined;
    if (healthy !== undefined && !call.isAborted) return this.#attempt(healthy.ticket, next, call, startedAt, false);
    return this.#runIfAdmitted(next, call, startedAt);
  }

  #runIfAdmitted(next: Next, call: Execution, startedAt: number): Promise<unknown> {
    const answer = this.#admit(call);
    if (!isPromise(answer)) return this.#proceed(answer as CircuitStatus, next, call, startedAt, false);
    return this[CALLS].track(
      answer.then((status) => this.#proceed(status as CircuitStatus, next, call, startedAt, true)),
    );
  }

  /** The last status, as long as a successful call needs nothing asked, recorded or announced. */
  #healthyStatus(): CircuitStatus | undefined {
    return this.#lastSeen === 'closed' ? this.#memoryCircuit?.healthyStatus() : undefined;
  }

  get #circuit(): Circuit {
    const store = this.#defaultStore;
    return store !== undefined && hasOnlyBuiltInMethods(store) ? store[CIRCUIT] : this.#generalCircuit;
  }

  /** A replaced `getState` decides whether the circuit is open. The limit on probes still holds. */
  async #runByGetState(next: Next, call: Execution, startedAt: number): Promise<unknown> {
    const state = await this.getState();
    const status = (await (isRejecting(state) ? this.#ask(READ, call) : this.#admit(call))) as CircuitStatus;
    const retryAt = isRejecting(status.state) && !isRejecting(state) ? undefined : status.retryAt;
    return this.#proceed({ ...status, state, retryAt }, next, call, startedAt, true);
  }

  /** An aborted caller still learns that the circuit is open, but takes no probe and so gets no ticket. */
  #admit(call: Execution): Answer {
    if (!call.cancellation.aborted) return this.#ask(ADMIT, call);
    return Promise.resolve(this.#ask(READ, call)).then((status) => status && { ...status, ticket: NO_TICKET });
  }

  #proceed(
    status: CircuitStatus,
    next: Next,
    call: Execution,
    startedAt: number,
    hasWaited: boolean,
  ): Promise<unknown> {
    if (status.retryAt !== undefined || (isRejecting(status.state) && !status.allowedByOutage))
      return this.#refuse(status, call);
    const { ticket } = status;
    if (call.cancellation.aborted) {
      const freed = ticket === NO_TICKET ? undefined : this.#ask({ kind: 'ignored', ticket, ms: 0 }, call);
      if (isPromise(freed)) freed.catch(ignore);
      return Promise.reject(call.cancellation.reason);
    }
    const running = this.#attempt(ticket, next, call, startedAt, hasWaited);
    return call.stream !== undefined && status.state === 'halfOpen'
      ? this.#probeByStream(running, ticket, call)
      : running;
  }

  /** An endless stream would keep the circuit half-open for good, so one that still flows in time is a success. */
  #probeByStream(running: Promise<unknown>, ticket: number, call: Execution): Promise<unknown> {
    const succeed = (): unknown => call.stream?.isFlowing && this.#ask({ kind: 'success', ticket, ms: 0 }, call);
    const timer = startTimer(() => callQuietly(succeed, undefined), this.#probeTimeoutMs);
    return running.finally(() => stopTimer(timer));
  }

  #attempt(ticket: number, next: Next, call: Execution, startedAt: number, hasWaited: boolean): Promise<unknown> {
    this[CALLS].increment();
    return next(call, startedAt, hasWaited).then(
      (result) => {
        this[CALLS].decrement();
        const isPlain = this.#shouldHandleResult === undefined && hasBuiltInRecordSuccess(this.#defaultStore);
        if (!isPlain || !this.#healthyStatus()) {
          return this[CALLS].track(this.#returned(result as TResult, ticket, call, startedAt));
        }
        this[OUTCOMES].succeeded(call, startedAt);
        return result;
      },
      (thrown) => {
        this[CALLS].decrement();
        return this[CALLS].track(this.#threw(thrown, ticket, call, startedAt));
      },
    );
  }

  #refuse({ state, retryAt }: CircuitStatus, call: Execution): Promise<never> {
    const options = state === 'closed' ? undefined : { state };
    const refuse = (retryAfter: number): Promise<never> =>
      refuseSoon(() => this[OUTCOMES].refused(call, new CircuitOpenError(this.name, retryAfter, options)));
    if (retryAt !== undefined) return refuse(retryAt);
    const circuit = this.#circuit;
    return circuit instanceof StoreCircuit ? circuit.retryAt().then(refuse) : refuse(Date.now() + this.#breakMs);
  }

  #returned(result: TResult, ticket: number, call: Execution, startedAt: number): unknown {
    // The time that a predicate takes is not the dependency's.
    const tookMs = this.#tookMs(call, startedAt);
    const conclude = (isFailure: boolean | undefined): unknown =>
      this.#recordResult(result, isFailure, { ticket, tookMs }, call, startedAt);
    let isFailure: Awaitable<boolean> | undefined;
    try {
      isFailure = call.stream?.isCommitted ? false : this.#shouldHandleResult?.(result);
      if (isThenable(isFailure)) {
        return Promise.resolve(isFailure).then(conclude, (thrown) => this.#threw(thrown, ticket, call, startedAt));
      }
    } catch (thrown) {
      return this.#threw(thrown, ticket, call, startedAt);
    }
    return conclude(isFailure);
  }

  #recordResult(
    result: TResult,
    isFailure: boolean | undefined,
    { ticket, tookMs }: EndedCall,
    call: Execution,
    startedAt: number,
  ): unknown {
    const cause = isFailure ? () => new Error(RESULT_MATCHED, { cause: result }) : undefined;
    const recorded = this.#ask({ kind: isFailure ? 'failure' : 'success', ticket, ms: tookMs }, call, cause);
    if (isPromise(recorded)) return recorded.then(() => this.#deliver(result, isFailure, call, startedAt));
    return this.#deliver(result, isFailure, call, startedAt);
  }

  #deliver(result: TResult, isFailure: boolean | undefined, call: Execution, startedAt: number): TResult {
    if (isFailure) this[OUTCOMES].failed(call, startedAt, new Error(RESULT_MATCHED));
    else this[OUTCOMES].succeeded(call, startedAt);
    return result;
  }

  #threw(thrown: unknown, ticket: number, call: Execution, startedAt: number): unknown {
    const ms = this.#tookMs(call, startedAt);
    const error = toError(thrown);
    const conclude = (isFailure: boolean, rethrown: unknown): unknown => {
      const rethrow = (): never => {
        if (isFailure) this[OUTCOMES].failed(call, startedAt, error);
        throw rethrown;
      };
      const recorded = this.#ask({ kind: isFailure ? 'failure' : 'ignored', ticket, ms }, call, () => error);
      return isPromise(recorded) ? recorded.then(rethrow) : rethrow();
    };
    const decline = (fromPredicate: unknown): unknown => conclude(false, fromPredicate);
    let isFailure: Awaitable<boolean>;
    try {
      isFailure = this.#isFailure(error, call);
      if (isThenable(isFailure)) return Promise.resolve(isFailure).then((answer) => conclude(answer, thrown), decline);
    } catch (fromPredicate) {
      return decline(fromPredicate);
    }
    return conclude(isFailure, thrown);
  }

  #isFailure(error: Error, call: Execution): Awaitable<boolean> {
    if (NOT_A_FAILURE in error) return false;
    if ((this.#ignoresAborts && wasGivenUp(call)) || (this.#ignoresRefusals && isRefusal(error))) return false;
    return this.#shouldHandle === undefined || this.#shouldHandle(error);
  }

  /** A stream is as slow as its first item. */
  #tookMs(call: Execution, startedAt: number): number {
    return this.#timesCalls ? Math.max((call.stream?.committedAt ?? Date.now()) - startedAt, 0) : 0;
  }

  async #enter(state: CircuitState): Promise<void> {
    const call = Execution.begin();
    const read = this.#ask(READ, call);
    if (isPromise(read)) await read;
    await this.#ask({ kind: 'enter', state }, call);
  }

  /** `failure` gives the error that an outcome reports, in case that opens the circuit. */
  #ask(request: CircuitRequest, call: Execution, failure?: () => Error): Answer {
    const answer = this.#circuit.ask(request, call);
    if (isPromise(answer)) return answer.then((status) => this.#observe(status, request, call, failure));
    return this.#observe(answer, request, call, failure);
  }

  #observe(status: CircuitStatus | undefined, request: CircuitRequest, call: Execution, failure?: () => Error): Answer {
    const seen = this.#lastSeen;
    if (status === undefined || (status.state === seen && status.before === seen)) return status;
    const { state, before, ticket, retryAt } = status;
    this.#lastSeen = state;
    let breakMs = this.#breakMs;
    try {
      const backoffMs = state === 'open' && before !== 'open' ? this.#backoffMs(status) : undefined;
      if (backoffMs === undefined) return status;
      breakMs = backoffMs;
      const lengthened = this.#circuit.ask({ kind: 'setBreak', ticket, ms: breakMs }, call);
      return isPromise(lengthened) ? lengthened : status;
    } finally {
      // The state has changed even if the user's backoff throws.
      if (before !== seen && this.#scope !== undefined) {
        const leftMs = state === 'open' && retryAt !== undefined ? Math.max(retryAt - Date.now(), 0) : undefined;
        this.#announce(seen, before, call, { cause: undefined, breakMs: leftMs });
      } else if (before !== seen && before === 'halfOpen' && (request === READ || request === ADMIT)) {
        this.#announce('open', before, call);
      }
      if (state !== before) this.#announce(before, state, call, { cause: failure?.(), breakMs });
    }
  }

  /** The length of the break that has just begun, or `undefined` to keep `breakDuration`. */
  #backoffMs({ trips }: CircuitStatus): number | undefined {
    if (this.#breakBackoff === undefined) return undefined;
    const answer = this.#breakBackoff.getDelay(trips + 1);
    if (isThenable(answer)) return withoutAwaiting<number>("CircuitBreakerPolicy's breakBackoff", answer);
    return Math.max(Number(answer) || 0, 0);
  }

  #announce(fromState: CircuitState, toState: CircuitState, call: Execution, opening?: Opening): void {
    if (!this.#changes.isObserved) return;
    this.#changes.emit(stateChange(fromState, toState, call.correlationId, toState === 'open' ? opening : undefined));
  }
}

const builtInGetState = CircuitBreakerPolicy.prototype.getState;
