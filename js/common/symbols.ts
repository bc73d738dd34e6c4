// Members that the package's own classes share. Symbols keep them clear of a subclass's names.

/**
 * Runs a call through a built-in policy, without making a context or a signal for it. The key is a string, which the
 * build inlines, because V8 is slow to look up one symbol on many classes.
 */
export const RUN = 'polly-native:run';
/** Returns the object itself, even through a proxy. The key is a string for the same reason as `RUN`. */
export const SELF = 'polly-native:self';
/** A policy's `CallTracker`. The key is a string for the same reason as `RUN`. */
export const CALLS = 'polly-native:calls';
/** Like `RUN`, but within the `timeoutMs` that the caller passed to `execute`. */
export const RUN_WITHIN: unique symbol = Symbol('runWithin');
/** A policy's `onSuccess` and `onFailure`. */
export const OUTCOMES: unique symbol = Symbol('outcomes');
/** Returns the `Description` that a policy, a limiter or a scope gives of itself. */
export const DESCRIBE: unique symbol = Symbol('describe');
/** Whether an object can be dropped without losing state that protects a dependency, such as an open circuit. */
export const IS_IDLE: unique symbol = Symbol('isIdle');
/**
 * Prepares new options for an object that keeps its state. It throws if they cannot be applied, and otherwise returns
 * the function that applies them.
 */
export const RECONFIGURE: unique symbol = Symbol('reconfigure');

/** Asks a built-in limiter for a permit. */
export const PERMIT: unique symbol = Symbol('permit');
/** Like `PERMIT`, but gives a lease. */
export const LEASE: unique symbol = Symbol('lease');
/** Asks a built-in limiter for a lease without waiting, and gives the decision too. */
export const TAKE_LEASE: unique symbol = Symbol('takeLease');
/** Whether a limiter has a concurrency limit, so that each permit needs a lease. */
export const HAS_SLOTS: unique symbol = Symbol('hasSlots');
/** Lowers what is left of a limiter's limits, as a server has said. */
export const LOWER_TO: unique symbol = Symbol('lowerTo');
/** A limiter's limits as they are in force. */
export const QUOTAS: unique symbol = Symbol('quotas');
/** Whether a limiter decides without a promise, as it does everywhere but in a `RedisScope`. */
export const IS_SYNCHRONOUS: unique symbol = Symbol('isSynchronous');
/** The circuit behind a `MemoryStateStore`. */
export const CIRCUIT: unique symbol = Symbol('circuit');

/** Marks an error that says nothing about a dependency, so that no breaker counts it. */
export const NOT_A_FAILURE: unique symbol = Symbol('notAFailure');

/** Opens state of a given `StateKind` in a scope. */
export const OPEN: unique symbol = Symbol('open');

/** An option of every scope: a function that replaces its clock, for the package's own tests. */
export const TEST_CLOCK: unique symbol = Symbol.for('polly-native.testClock');

/** Gives what answers a scope's `status()` and `control()`. */
export const OPERATIONS: unique symbol = Symbol('operations');
