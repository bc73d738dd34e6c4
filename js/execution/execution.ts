import type { OptionNames } from '../common/misspellings.js';
import {
  FINITE,
  invalidOptionMessage,
  isSignal,
  readKey,
  readOptionalNumber,
  readSignal,
} from '../common/validation.js';
import type { TrackerList } from './call-tracker.js';
import { Cancellation } from './cancellation.js';
import type { StreamProgress } from './stream-progress.js';
import type { Cost, ExecuteOptions, ExecutionContext } from './types.js';

export type Operation = (context: ExecutionContext) => unknown;

export const EXECUTE_OPTIONS: OptionNames<ExecuteOptions> = {
  signal: ['abortSignal', 'cancellationToken'],
  operationKey: ['key', 'cacheKey'],
  correlationId: [],
  timeoutMs: [],
  cost: ['weight', 'points'],
  priority: [],
  tenant: ['tenantId'],
};

/** The leases that rate limiters hold for a call, as the work inside them sees them. */
export interface CallLeases {
  /** `undefined` if none of them was charged a cost that can be corrected. */
  readonly reportCost: ((actual: Cost) => void) | undefined;
  /** Keeps the slots beyond the operation's result, until `end`, which must not reject. `undefined` if there are none. */
  readonly holdUntil: ((end: Promise<void> | undefined) => void) | undefined;
}

/** A child does not refer to a parent that cannot abort, so one such parent serves every call. */
const NO_PARENT = Cancellation.of(undefined);

interface Identity {
  /** Made at its first use. */
  correlationId: string | undefined;
  readonly operationKey: string | undefined;
  readonly cost: Cost | undefined;
  readonly priority: number | undefined;
  readonly tenant: string | undefined;
  stream: StreamProgress | undefined;
  workEnded: Promise<number | undefined> | undefined;
}

/**
 * One call of `execute`, as one layer of its pipeline sees it. The fields are only declared, so that V8 runs no field
 * initialiser for each call.
 */
export class Execution {
  /** The outermost layer's execution, which holds the identity and the operation. `undefined` in that layer. */
  declare private readonly root: Execution | undefined;
  declare private identity: Identity | undefined;
  declare private ownOperation: Operation | undefined;
  /** For a call with no signal, this is made at its first use. */
  declare private ownCancellation: Cancellation | undefined;
  /** The attempt number of the nearest enclosing retry or hedging policy, or 0 if there is none. */
  declare attempt: number;
  /** When the call's time budget ends, in epoch milliseconds. `undefined` if it has no budget. */
  declare readonly deadline: number | undefined;
  /** The context that a user's own policy made for the layers inside it, which may have extra properties. */
  declare userContext: ExecutionContext | undefined;
  /** Set if a rate limiter outside this layer holds a lease for the call. */
  declare leases: CallLeases | undefined;
  declare trackers: TrackerList | undefined;

  /** `outer` is the enclosing pipeline's execution, when a user's own `execute` has passed the call on to ours. */
  static begin(signalOrOptions?: AbortSignal | ExecuteOptions, outer?: Execution): Execution {
    if (signalOrOptions && !isSignal(signalOrOptions)) return Execution.#withOptions(signalOrOptions, outer);
    const signal = signalOrOptions || undefined;
    if (outer === undefined) return new Execution(undefined, signal && Cancellation.of(signal), 0, undefined);
    const cancellation = signal ? outer.cancellation.forSignal(signal) : Cancellation.of(undefined);
    const call = new Execution(undefined, cancellation, outer.attempt, outer.deadline, outer);
    call.identity = outer.sharedIdentity();
    return call;
  }

  static #withOptions(options: ExecuteOptions, outer: Execution | undefined): Execution {
    if (typeof options !== 'object' || 'abort' in options) {
      throw new TypeError(invalidOptionMessage("execute's second argument", 'an AbortSignal or options', options));
    }
    const call = new Execution(
      undefined,
      Cancellation.of(readSignal(options.signal)),
      outer?.attempt ?? 0,
      outer?.deadline,
      outer,
    );
    call.identity = {
      correlationId: readKey('correlationId', options.correlationId) ?? outer?.correlationId,
      operationKey: readKey('operationKey', options.operationKey) ?? outer?.operationKey,
      cost: options.cost ?? outer?.cost,
      priority: readOptionalNumber('priority', options.priority, FINITE) ?? outer?.priority,
      tenant: readKey('tenant', options.tenant) ?? outer?.tenant,
      stream: outer?.stream,
      workEnded: outer?.workEnded,
    };
    return call;
  }

  private constructor(
    root: Execution | undefined,
    cancellation: Cancellation | undefined,
    attempt: number,
    deadline: number | undefined,
    outer?: Execution,
  ) {
    this.root = root;
    this.identity = undefined;
    this.ownOperation = undefined;
    this.ownCancellation = cancellation;
    this.attempt = attempt;
    this.deadline = deadline;
    this.userContext = undefined;
    this.leases = outer?.leases;
    this.trackers = outer?.trackers;
  }

  get cancellation(): Cancellation {
    this.ownCancellation ??= Cancellation.of(undefined);
    return this.ownCancellation;
  }

  /** Like `cancellation.aborted`, but makes no cancellation. */
  get isAborted(): boolean {
    return this.ownCancellation?.aborted ?? false;
  }

  /** Like `cancellation.canAbort`, but makes no cancellation. */
  get canAbort(): boolean {
    return this.ownCancellation?.canAbort ?? false;
  }

  /** Like `cancellation.child()`, but makes no parent. */
  childCancellation(): Cancellation {
    return (this.ownCancellation ?? NO_PARENT).child();
  }

  get correlationId(): string {
    const identity = this.sharedIdentity();
    identity.correlationId ??= crypto.randomUUID();
    return identity.correlationId;
  }

  get operationKey(): string | undefined {
    return (this.root ?? this).identity?.operationKey;
  }

  get cost(): Cost | undefined {
    return (this.root ?? this).identity?.cost;
  }

  /** `undefined` counts as 0. */
  get priority(): number | undefined {
    return (this.root ?? this).identity?.priority;
  }

  get tenant(): string | undefined {
    return (this.root ?? this).identity?.tenant;
  }

  /** Set if the call is a stream. */
  get stream(): StreamProgress | undefined {
    return (this.root ?? this).identity?.stream;
  }

  set stream(stream: StreamProgress) {
    this.sharedIdentity().stream = stream;
  }

  /**
   * Set by a caller whose work goes on after a policy has given up on it, as a route's handler does. Resolves when that
   * work has ended, with the route's status if it answered in time, and never rejects.
   */
  get workEnded(): Promise<number | undefined> | undefined {
    return (this.root ?? this).identity?.workEnded;
  }

  set workEnded(workEnded: Promise<number | undefined> | undefined) {
    this.sharedIdentity().workEnded = workEnded;
  }

  get timeLeftMs(): number {
    return this.deadline === undefined ? Number.POSITIVE_INFINITY : this.deadline - Date.now();
  }

  /** What the user passed to `execute`. */
  get operation(): Operation | undefined {
    return (this.root ?? this).ownOperation;
  }

  set operation(operation: Operation) {
    (this.root ?? this).ownOperation = operation;
  }

  private sharedIdentity(): Identity {
    const root = this.root ?? this;
    root.identity ??= {
      correlationId: undefined,
      operationKey: undefined,
      cost: undefined,
      priority: undefined,
      tenant: undefined,
      stream: undefined,
      workEnded: undefined,
    };
    return root.identity;
  }

  /** This call as the next layer inward sees it. The earlier of the two deadlines applies. */
  within(cancellation: Cancellation, attempt = this.attempt, deadline?: number): Execution {
    const isTighter = deadline !== undefined && deadline < (this.deadline ?? Number.POSITIVE_INFINITY);
    return new Execution(this.root ?? this, cancellation, attempt, isTighter ? deadline : this.deadline, this);
  }

  /** This call without its caller's abort and deadline, for work that outlives the caller or also serves others. */
  detached(cancellation: Cancellation): Execution {
    return new Execution(this.root ?? this, cancellation, this.attempt, undefined, this);
  }

  /** This call with a signal that follows the caller's own, so that listeners do not gather on the caller's. */
  following(): Execution {
    if (!this.canAbort) return this;
    const cancellation = this.cancellation.follower();
    return cancellation === this.cancellation ? this : this.within(cancellation);
  }

  /** Like `following`, and numbered as a retry's first attempt. */
  firstAttempt(): Execution {
    if (this.attempt > 1) return this.within(this.cancellation.follower(), 1);
    // Changing this object in place is safe: the outer layers' contexts already report attempt 0 as 1.
    this.attempt = 1;
    return this.following();
  }
}

/**
 * Runs the layers inside a policy, and finally the operation. Returns a promise, and never throws. `startTime` is when
 * the enclosing policy started; `hasWaited` says that the clock must be read again, since time may have passed.
 */
export type Next = (call: Execution, startTime: number, hasWaited?: boolean) => Promise<unknown>;
