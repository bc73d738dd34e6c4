// The public API of polly-native, generated from js/ by `npm run api`.

/** The base of every error that a policy raises. */
declare class PolicyError extends Error {
  name: string;
  readonly policyName: string;
  constructor(message: string, policyName: string, options?: {
    cause?: unknown;
  });
}

/** An operation outlasted a timeout, or the call's time budget. */
declare class TimeoutError extends PolicyError {
  name: string;
  readonly timeoutMs: number;
  readonly elapsedMs: number;
  /** An error of your own, with an empty `policyName`, and `NaN` for both times. */
  constructor(message?: string, options?: {
    cause?: unknown;
  });
  constructor(policyName: string, timeoutMs: number, elapsedMs: number, options?: {
    cause?: unknown;
  });
}

/** A circuit is open or isolated, or has all the probes that it allows in flight. */
declare class CircuitOpenError extends PolicyError {
  name: string;
  /** Why the call was refused. With `'halfOpen'`, every probe that the circuit allows is in flight. */
  readonly state: "open" | "halfOpen" | "isolated";
  /**
   * When to try again, in epoch milliseconds. For an open circuit, this is the end of the break. A half-open one may
   * close much sooner, as its probes end, and an isolated one refuses until it is reset.
   */
  readonly retryAfter: number;
  /** Milliseconds from the making of this error until `retryAfter`. */
  readonly retryAfterMs: number;
  constructor(policyName: string, retryAfter: number, options?: {
    cause?: unknown;
    state?: CircuitOpenError["state"] | undefined;
  });
}

/** A bulkhead had no free slot and a full queue, or the call waited too long in the queue. */
declare class BulkheadRejectedError extends PolicyError {
  name: string;
  readonly maxConcurrent: number;
  readonly maxQueue: number;
  constructor(policyName: string, maxConcurrent: number, maxQueue: number, options?: {
    cause?: unknown;
  });
}

/** A rate limiter gave no permit. */
declare class RateLimitRejectedError extends PolicyError {
  name: string;
  /** How long until the permit could be had: `Infinity` for never, and `undefined` with a strategy of your own. */
  readonly retryAfterMs: number | undefined;
  /** Why a built-in limiter refused: a spent limit, a pause, its queue, or no room for a new key. */
  readonly reason?: "limit" | "paused" | "queue" | "tooManyKeys" | undefined;
  /** The limiter's `name`, if it has one. */
  readonly limiterName?: string | undefined;
  /** Which limit of a `CombinedLimiter` refused. */
  readonly limitName?: string | undefined;
  constructor(message?: string, retryAfterMs?: number, refusal?: Pick<RateLimitRejectedError, "reason" | "limiterName" | "limitName">);
}

/** A `KeyedPolicy` has no room for a new key, since each of its policies is open or in use. */
declare class KeyLimitError extends PolicyError {
  name: string;
  readonly maxKeys: number;
  constructor(policyName: string, maxKeys: number);
}

/** Shared state cannot be used: its scope is closed, its file is unusable, or its name is taken by another kind. */
declare class ScopeError extends PolicyError {
  name: string;
}

/** A `RedisScope` could not reach its server in time, and the call cannot be decided without it. */
declare class ScopeUnavailableError extends ScopeError {
  name: string;
}

type PolicyEventListener<TArgs> = (args: TArgs) => void;

/** Subscribes a listener, and returns the function that unsubscribes it. */
type PolicyEvent<TArgs> = (listener: PolicyEventListener<TArgs>) => () => void;

/** One event. Listeners run synchronously, in the order subscribed, and once each; one that throws is ignored. */
declare class PolicyEventEmitter<TArgs> {
  #private;
  readonly subscribe: PolicyEvent<TArgs>;
  constructor();
  emit(args: TArgs): void;
}

/** Which build of the Rust cores is running. Both decide alike, but only `'native'` has scopes. */
declare const engine: "native" | "wasm";

/** A value, or a promise of one. */
type Awaitable<T> = T | PromiseLike<T>;

/** What an operation is told about the call that it serves. */
interface ExecutionContext {
  /** Aborts with the caller's reason, even after `execute` has settled, or when a policy gives up on the attempt. */
  readonly signal: AbortSignal;
  /** Identifies the whole call, in every attempt and event. A v4 UUID unless the caller gave one. */
  readonly correlationId: string;
  /** The attempt of the nearest enclosing retry or hedging policy, counted from 1. */
  readonly attemptNumber: number;
  /** `Date.now()` at `execute`. */
  readonly startTime: number;
  readonly operationKey?: string;
  /** When the call's time budget ends, in epoch milliseconds. Present only if it has one. */
  readonly deadline?: number;
  /** Corrects what the call was charged, once its real cost is known. Present only if it has a cost; not enumerable. */
  readonly reportCost?: (actual: Cost) => void;
}

/** Permits to spend. A record names the limits of a `CombinedLimiter`; one left out costs 1. */
type Cost = number | Record<string, number>;

/** Everything that can be passed for one call. */
interface ExecuteOptions {
  signal?: AbortSignal | undefined;
  /** The default key of a `CachePolicy` and of a `KeyedPolicy`. */
  operationKey?: string | undefined;
  correlationId?: string | undefined;
  /** A budget for the whole call, waits included. When it ends, the call rejects with a `TimeoutError`. */
  timeoutMs?: number | undefined;
  /** What a `RateLimiterPolicy` charges. Default 1. */
  cost?: Cost | undefined;
  /** In a limiter's or a bulkhead's queue, a higher priority goes first. Default 0. */
  priority?: number | undefined;
  /** Within a priority, tenants take turns by cost. Calls with no tenant count together, as one more. */
  tenant?: string | undefined;
}

interface SuccessEventArgs {
  /** Milliseconds since this policy's `execute`, waits included. */
  readonly duration: number;
  readonly attemptNumber: number;
  readonly correlationId: string;
}

interface FailureEventArgs {
  readonly error: Error;
  /** Milliseconds since this policy's `execute`, waits included. */
  readonly duration: number;
  readonly attempts: number;
  readonly correlationId: string;
}

/** What a pipeline needs of a policy. Implement it to write your own. */
interface IPolicy<TResult = unknown> {
  readonly name: string;
  readonly onSuccess: PolicyEvent<SuccessEventArgs>;
  readonly onFailure: PolicyEvent<FailureEventArgs>;
  execute<T extends TResult>(fn: (context: ExecutionContext) => Promise<T> | T, signal?: AbortSignal): Promise<T>;
}

/** A policy of any result type. */
interface AnyPolicy extends Omit<IPolicy, "execute"> {
  execute(fn: (context: ExecutionContext) => never, signal?: AbortSignal): Promise<unknown>;
}

/** The results that a policy accepts. For a union of policies, the results that all of them accept. */
type ResultOf<TPolicy> = (TPolicy extends AnyPolicy ? (result: Awaited<ReturnType<TPolicy["execute"]>>) => void : never) extends ((result: infer TResult) => void) ? TResult : never;

/** A built-in policy or a pipeline, whose `execute` also takes options. */
interface Policy<TResult = unknown> extends IPolicy<TResult> {
  execute<T extends TResult>(fn: (context: ExecutionContext) => Promise<T> | T, signalOrOptions?: AbortSignal | ExecuteOptions): Promise<T>;
}

interface PolicyOptions {
  /** Names the policy in its errors. Default: the name of the built-in class. */
  name?: string | undefined;
}

/** A shape for your own reports. Nothing in the package returns one. */
interface ExecutionResult<T> {
  readonly success: boolean;
  readonly value?: T;
  readonly error?: Error;
  readonly outcome: "success" | "failure" | "timeout" | "circuitOpen" | "bulkheadRejected" | "rateLimited" | "cancelled";
  readonly attempts: number;
  readonly duration: number;
  readonly attemptDurations: readonly number[];
}

/** Builds a context, as a policy of your own must: by default with a fresh signal and id, and attempt 1. */
declare function createExecutionContext(overrides?: Partial<ExecutionContext>): ExecutionContext;

interface DrainOptions {
  /** How long the calls in flight may take. With 0, their slots are given back at once. Default 30000. */
  timeoutMs?: number | undefined;
}

/**
 * Makes a policy, or a function from `createFetch`, refuse new calls for good. Resolves true once its running and queued
 * calls have ended and their slots are free. If `timeoutMs` passes first, it gives the slots back and resolves false.
 */
declare function drain(policy: AnyPolicy | {
  readonly policy: AnyPolicy;
}, options?: DrainOptions): Promise<boolean>;

/**
 * Wraps a function or a method once, so that each call of it runs under the policy. `fn` gets the context, and then
 * the call's arguments and `this`. `optionsFor` gets the arguments too, and gives what `execute` would be passed.
 */
declare function protect<TPolicy extends AnyPolicy, T extends ResultOf<TPolicy>, TArgs extends unknown[], This = unknown>(policy: TPolicy, fn: (this: This, context: ExecutionContext, ...args: TArgs) => Promise<T> | T, optionsFor?: NoInfer<(this: This, ...args: TArgs) => Awaitable<AbortSignal | ExecuteOptions | undefined>>): (this: This, ...args: TArgs) => Promise<T>;

/** One thing that happened. Its enumerable fields are texts and numbers, with no key and no error's message. */
interface ObservedEvent {
  /** What happened, such as `'retry'` or `'circuit_open'`. */
  readonly event: string;
  /** The name of the logger's method that suits the event. */
  readonly severity: "debug" | "info" | "warn" | "error";
  /** The name of the policy, limiter or middleware. A `KeyedPolicy`'s member goes by that policy's name and its kind. */
  readonly source: string;
  /** The source's class, such as `'RetryPolicy'`. A policy of your own is a `'Policy'`. */
  readonly kind: string;
  readonly correlationId?: string;
  /** The error's `name`, `code` and HTTP status, as far as it has them. */
  readonly errorType?: string;
  readonly errorCode?: string;
  readonly errorStatus?: number;
  /** At the end of a call. */
  readonly durationMs?: number;
  readonly attempts?: number;
  /** On a rate limiter's refusal. `retryAfterMs` is left out if no wait would help. */
  readonly limiterName?: string;
  readonly limitName?: string;
  readonly reason?: string;
  readonly retryAfterMs?: number;
  /** What may hold a secret. It is not enumerable, so a logger prints it only if you pass it on. */
  readonly sensitive: {
    readonly error: unknown;
    /** A limiter's or a cache's key. */
    readonly key: string | undefined;
    /** The source's own name, which for a `KeyedPolicy`'s member often holds its key. */
    readonly sourceName: string | undefined;
  };
  /** The figures of one kind of event, such as `retryDelayMs`. */
  readonly [figure: string]: unknown;
}

/** Settings that replace those of every sharer, whatever it was constructed with. */
interface Override {
  /** As `configure` takes them. */
  readonly settings: Record<string, unknown>;
  /** `undefined` if it lasts until it is cleared. */
  readonly remainingMs: number | undefined;
}

/** One name in a scope, as it is now. */
interface StatusEntry {
  readonly name: string;
  /** As `list()` has it. */
  readonly kind: string;
  /** As last constructed, under the options' own names. `undefined` if only release 0.1 has written the name. */
  readonly settings: Record<string, unknown> | undefined;
  /** The override for all keys. */
  readonly override: Override | undefined;
  readonly keyOverrides: (Override & {
    readonly key: string;
  })[];
  /** A circuit's state. A limiter is `'active'` or `'paused'`. State that cannot be read is `'unknown'`. */
  readonly state: "closed" | "open" | "halfOpen" | "isolated" | "active" | "paused" | "unknown";
  /** What is left of the break or the pause. */
  readonly remainingMs: number | undefined;
  /** The limits in force. Empty for a breaker, and where `settings` is unknown. */
  readonly limits: {
    /** Set in a `CombinedLimiter`. */
    readonly name: string | undefined;
    readonly algorithm: string;
    readonly limit: number;
    readonly periodMs: number | undefined;
    /** The most that a key can have at once: a bucket's `capacity`, GCRA's `burst`, and otherwise `limit`. */
    readonly capacity: number;
    /** How much of `capacity` the fullest key has spent, or the slots that it holds. */
    readonly used: number;
  }[];
  /** How many keys have something spent, held or paused. `undefined` where they were not counted. */
  readonly keys: number | undefined;
  /** The paused keys whose text is known. */
  readonly pausedKeys: {
    readonly key: string;
    readonly remainingMs: number;
  }[];
  /** With `trackKeys`, the most refused keys of the last five to ten minutes, summed over the sharers. */
  readonly refusedKeys: {
    readonly key: string;
    readonly refusals: number;
  }[];
}

/** Changes one name for all its sharers. A method that the name's kind does not have rejects with a `TypeError`. */
interface Control {
  readonly name: string;
  readonly kind: string;
  /** With a key, `state`, `remainingMs` and `limits` are that key's. */
  status(key?: string): Promise<StatusEntry>;
  /** Makes a circuit refuse every call until `reset()`. */
  isolate(): Promise<void>;
  /** Closes a circuit. For a limiter, forgets what was spent and any pause: for one key, or for all. */
  reset(key?: string): Promise<void>;
  /** Makes a limiter refuse calls for `ms`: for one key, or for all. It never shortens a pause. */
  pause(ms: number, key?: string): Promise<void>;
  /** Replaces some of a limiter's settings: for one key or for all, and for `ttlMs` or until it is cleared. */
  override(settings: Record<string, unknown>, options?: {
    key?: string | undefined;
    ttlMs?: number | undefined;
  }): Promise<void>;
  /** With no key, it clears only the override for all keys. */
  clearOverride(key?: string): Promise<void>;
}

/** Where limiters and breakers keep shared state. Within a scope, those with the same `name` share one state. */
declare abstract class Scope {
  /** Every name in the scope, in order, with its settings and its state. It needs nothing constructed, and creates nothing. */
  status(): Promise<StatusEntry[]>;
  /** Lets an operator change one name for all its sharers. An unknown name rejects with a `ScopeError`. */
  control(name: string): Promise<Control>;
  /** Detaches from the state, which remains for other sharers. Whatever was made with this scope then fails. */
  abstract close(): Promise<void>;
}

/** What a `RateLimiterPolicy` needs. It passes a `request` only for a call that has something to put in one. */
interface IRateLimiterStrategy {
  acquire(request?: PermitRequest): boolean | Promise<boolean>;
  waitForPermit(timeoutMs?: number, request?: PermitRequest): Promise<boolean>;
}

interface PermitRequest {
  /** Each key has the whole limit to itself. Calls with no key count together, as one further key. */
  key?: string | undefined;
  /** Default 1. A cost of 0 passes unless the key is paused or in debt; `peek` asks about a real cost. */
  cost?: Cost | undefined;
  /** A higher priority goes first, across sharers too. Default 0. */
  priority?: number | undefined;
  /** Within a priority, this thread's tenants take turns by cost. Calls with no tenant count together, as one more. */
  tenant?: string | undefined;
  signal?: AbortSignal | undefined;
}

interface LeaseRequest extends PermitRequest {
  /** Default true. */
  wait?: boolean | undefined;
  /** The longest wait. Default 0: no limit. */
  timeoutMs?: number | undefined;
}

/** `Symbol.asyncDispose`, if the `lib` in use has it. */
type AsyncDisposeKey = SymbolConstructor extends {
  readonly asyncDispose: infer TKey extends symbol;
} ? TKey : never;

/** One call's slots and permits. `await using` releases it. */
interface Lease extends Record<AsyncDisposeKey, () => Promise<void>> {
  /**
   * Frees the slots, and corrects this lease's own charge to `actualCost`. Only the first call counts. It rejects only
   * for a bad `actualCost`, and frees the slots even then.
   */
  release(actualCost?: Cost): Promise<void>;
  /** Aborts if the slots were lost, as after a partition from Redis that is longer than `leaseMs`. */
  readonly signal: AbortSignal;
}

/** Times are whole milliseconds, rounded up. */
interface RateLimitDecision {
  readonly allowed: boolean;
  readonly limit: number;
  /** Whole permits left after this decision. */
  readonly remaining: number;
  /** How long until the same request would pass: 0 if it did, and `Infinity` for never. */
  readonly retryAfterMs: number;
  /** How long until the whole limit is available again. */
  readonly resetMs: number;
  /**
   * Only on a refusal, and not enumerable: a limit is spent, the key is paused, others wait for the permits or the queue
   * is full, or there is no room for a new key.
   */
  readonly reason?: "limit" | "paused" | "queue" | "tooManyKeys";
}

/** The decision of the tightest limit. */
interface CombinedDecision extends RateLimitDecision {
  /** Each limit's own decision, in which `allowed` says whether that limit had room. */
  readonly limits: Readonly<Record<string, RateLimitDecision>>;
}

/** The options of every limiter, beside its algorithm's own. */
interface LimiterOptions {
  /** Required with `scope`. */
  name?: string | undefined;
  /** Shares the limit with every limiter of the same `name` in that scope. */
  scope?: Scope | undefined;
  /**
   * The most keys tracked at once; a further key is refused. A key is tracked until its whole limit is available again.
   * Default 1,000,000.
   */
  maxKeys?: number | undefined;
  /** Callers that may wait in this thread at once. Default: no limit. */
  maxQueue?: number | undefined;
  /** On a Redis cluster, spreads the keys over this many slots. From 1, the default, to 1024. Sharers must agree. */
  shards?: number | undefined;
  /** The share of each rate that is kept for priorities above 0, from 0 to 1. Default 0. */
  reservedShare?: number | undefined;
  /** With a concurrency limit on Redis, how soon the slots of a holder that has died return. Default 10,000. */
  leaseMs?: number | undefined;
  /** Stores the most refused keys as text, for the scope's `status()`. Default false, since keys can be secrets. */
  trackKeys?: boolean | undefined;
}

interface TokenBucketSettings {
  capacity: number;
  /** Tokens added after each whole interval. */
  refillRate: number;
  /** Default 1000. */
  refillIntervalMs?: number | undefined;
  /** Default `capacity`. */
  initialTokens?: number | undefined;
}

interface GcraSettings {
  /** Permits in each period, which return one by one. */
  limit: number;
  periodMs: number;
  /** Permits that can be saved up. Default 1, which spaces calls evenly. */
  burst?: number | undefined;
}

interface WindowSettings {
  limit: number;
  windowMs: number;
}

interface ConcurrencySettings {
  /** Slots that can be held at once. */
  limit: number;
}

interface SegmentSettings {
  /**
   * Only for a sliding window. A permit returns late by at most one segment, so a saturated limiter delivers 91% of its
   * limit with the default of 10, and 99% with 100. From 1 to 1000. Sharers must agree, and `configure` cannot change it.
   */
  segments?: number | undefined;
}

/** One limit of a `CombinedLimiter`. */
type LimitSettings = ({
  algorithm: "tokenBucket";
} & TokenBucketSettings) | ({

  algorithm: "gcra";
} & GcraSettings) | ({

  algorithm: "fixedWindow" | "slidingWindow";
} & WindowSettings & SegmentSettings) | ({

  algorithm: "concurrency";
} & ConcurrencySettings);

interface TokenBucketOptions extends TokenBucketSettings, LimiterOptions {
}

interface GcraLimiterOptions extends GcraSettings, LimiterOptions {
}

interface WindowLimiterOptions extends WindowSettings, LimiterOptions {
}

interface ConcurrencyLimiterOptions extends ConcurrencySettings, LimiterOptions {
}

interface CombinedLimiterOptions extends LimiterOptions {
  /** From 1 to 8 limits, by name. */
  limits: Record<string, LimitSettings>;
}

/** What the built-in limiters have in common. */
declare abstract class Limiter<TSettings = never, TDecision extends RateLimitDecision = RateLimitDecision> implements IRateLimiterStrategy {
  #private;
  /** Spends a permit if there is one and nobody waits for it. It throws with a `RedisScope`: use `takeAsync`. */
  acquire(request?: PermitRequest): boolean;
  /** Like `acquire`, but returns the whole decision. It throws with a `RedisScope`: use `takeAsync`. */
  take(request?: PermitRequest): TDecision;
  /** Like `take`, but asynchronous, so it works in every scope. */
  takeAsync(request?: PermitRequest): Promise<TDecision>;
  /** Says whether the request would pass now, and spends nothing. `remaining` is what is left without it. */
  peek(request?: PermitRequest): Promise<TDecision>;
  /**
   * Waits for a permit, by priority and then in order of arrival. It resolves false as soon as one cannot come within
   * `timeoutMs` (0 means no limit), or if the queue is full. An abort rejects with its reason, and spends nothing unless
   * Redis had already been asked.
   */
  waitForPermit(timeoutMs?: number, request?: PermitRequest): Promise<boolean>;
  /**
   * Gets a call's slots and permits, all at once, to hold until the lease is released. It waits as `waitForPermit` does,
   * unless `wait` is false. A refusal rejects with a `RateLimitRejectedError`.
   */
  lease(request?: LeaseRequest): Promise<Lease>;
  /** Corrects a cost afterwards: spends more, even into debt, or refunds a negative one. A limit left out gets 0. */
  adjust(cost: Cost, key?: string): Promise<void>;
  /**
   * Refuses every sharer's calls for `ms`, as after a 429: for one key, or for all keys if none is given. It never
   * shortens a pause.
   */
  pause(ms: number, key?: string): Promise<void>;
  /** Forgets what was spent and any pause: for one key, or for all keys if none is given. Slots stay held. */
  reset(key?: string): Promise<void>;
  /** Changes the settings given, for every sharer that was constructed with the same ones as this limiter. */
  configure(settings: TSettings): Promise<void>;
}

/** A policy of any result type. */
type ObservedPolicy = Omit<IPolicy, "execute">;

/** A policy or a pipeline, what `createFetch` returns, a limiter, a scope, or a middleware of `polly-native/http`. */
type Observable = ObservedPolicy | {
  readonly policy: ObservedPolicy;
} | Limiter | Scope | ((request: never, second: never, next: never) => unknown);

/**
 * Gives `listener` everything that happens in a policy or a pipeline, a limiter, a scope, a `createFetch` function or a
 * middleware, as events that are ready to log. A listener that throws or rejects is ignored. Returns the function that
 * stops the events.
 */
declare function observe(target: Observable, listener: (event: ObservedEvent) => unknown): () => void;

/** What the built-in policies have in common. */
declare abstract class BasePolicy<TResult = unknown> implements Policy<TResult> {
  readonly name: string;
  readonly onSuccess: PolicyEvent<SuccessEventArgs>;
  readonly onFailure: PolicyEvent<FailureEventArgs>;
  /** Runs `fn` under this policy. It always returns a promise, and never throws. */
  execute<T extends TResult>(fn: (context: ExecutionContext) => Promise<T> | T, signalOrOptions?: AbortSignal | ExecuteOptions): Promise<T>;
}

interface AdaptiveThrottlePolicyOptions<TResult = unknown> extends PolicyOptions {
  /** Calls that may be sent for each one that the dependency accepts. At least 1. Default 2. */
  ratio?: number | undefined;
  /** How long a call is remembered, in milliseconds. Default 120000. */
  windowMs?: number | undefined;
  /** Which errors mean that a call was not accepted. Default: all but those known to be permanent, such as a 404. */
  shouldHandle?: ((error: Error) => Awaitable<boolean>) | undefined;
  /** Which results mean that a call was not accepted. Default: a response with a 408, a 429 or a 5xx. */
  shouldHandleResult?: ((result: TResult) => Awaitable<boolean>) | undefined;
}

/** Refuses a share of calls that grows as the dependency accepts fewer, so that it still gets what it can serve. */
declare class AdaptiveThrottlePolicy<TResult = unknown> extends BasePolicy<TResult> {
  #private;
  constructor(options?: AdaptiveThrottlePolicyOptions<TResult>);
}

interface BulkheadPolicyOptions extends PolicyOptions {
  /** The most calls in flight at once. Default 10, or 1000 with `adaptive` or `maxEventLoopDelayMs`. */
  maxConcurrent?: number | undefined;
  /** Calls that may wait for a slot: by priority, then by their tenants' turns, then by arrival. Default 0. */
  maxQueue?: number | undefined;
  /** How long a call may wait in the queue, in milliseconds. Default 30000. */
  queueTimeout?: number | undefined;
  /** Shares the slots with every bulkhead of the same `name` in that scope. Each thread has its own queue. */
  scope?: Scope | undefined;
  /** Finds the limit from latency, timeouts and signs of overload. By default it stays from 1 to `maxConcurrent`. */
  adaptive?: boolean | {
    min?: number | undefined;
    max?: number | undefined;
  } | undefined;
  /** While the event loop keeps running later than this, calls are refused, lowest priority first. */
  maxEventLoopDelayMs?: number | undefined;
}

interface BulkheadRejectEventArgs {
  readonly activeCount: number;
  readonly queueDepth: number;
  readonly maxConcurrent: number;
  readonly maxQueue: number;
  readonly correlationId: string;
}

interface LimitChangeEventArgs {
  readonly limit: number;
  readonly previousLimit: number;
}

/** Limits the calls in flight. */
declare class BulkheadPolicy<TResult = unknown> extends BasePolicy<TResult> {
  #private;
  readonly onReject: PolicyEvent<BulkheadRejectEventArgs>;
  readonly onLimitChange: PolicyEvent<LimitChangeEventArgs>;
  constructor(options?: BulkheadPolicyOptions);
  /** The most calls in flight: `maxConcurrent`, or what an adaptive bulkhead allows now. */
  get limit(): number;
  /** Free slots. In a scope, other sharers' calls are not counted. */
  get executionSlots(): number;
  /** Free places in the queue. */
  get queueSlots(): number;
}

/** Where a `CachePolicy` keeps values. Each method may return a promise. */
interface ICacheProvider {
  /** Anything but `undefined` is a hit. */
  get(key: string): unknown;
  /** A `ttlMs` of 0 means forever. */
  set(key: string, value: unknown, ttlMs?: number): void | Promise<void>;
  delete(key: string): void | Promise<void>;
}

interface MemoryCacheProviderOptions {
  /** The most entries kept. Eviction weighs how often and how lately each was used. Default: no limit. */
  maxEntries?: number | undefined;
}

/** A synchronous cache in this thread's memory. It returns the very object stored, and needs no timer. */
declare class MemoryCacheProvider implements ICacheProvider {
  #private;
  constructor(options?: MemoryCacheProviderOptions);
  get(key: string): unknown;
  set(key: string, value: unknown, ttlMs?: number): void;
  delete(key: string): void;
}

interface CachePolicyOptions<TResult = unknown> extends PolicyOptions {
  /** Default `new MemoryCacheProvider()`. */
  provider?: ICacheProvider | undefined;
  /** How long a value is fresh. Default 0: forever. */
  ttlMs?: number | undefined;
  /** Default: the call's `operationKey`. */
  keyGenerator?: ((context: ExecutionContext) => Awaitable<string>) | undefined;
  /** Concurrent misses of a key share one load, which is aborted only when all of them are. */
  coalesce?: boolean | undefined;
  /** For this long after `ttlMs`, the old value is served at once while one refresh runs in the background. */
  staleWhileRevalidateMs?: number | undefined;
  /** For this long after `ttlMs`, the old value is served if the operation fails. */
  staleIfErrorMs?: number | undefined;
  /** Which results to store. Default: all. */
  shouldCache?: ((result: TResult) => Awaitable<boolean>) | undefined;
  /** Treats a failed `get` as a miss, and ignores a failed `set`. */
  ignoreProviderErrors?: boolean | undefined;
}

interface CacheMissEventArgs {
  readonly key: string;
  readonly correlationId: string;
}

interface CacheHitEventArgs extends CacheMissEventArgs {
  /** Set when the value is past its `ttlMs`. */
  readonly stale?: true;
}

interface CacheErrorEventArgs extends CacheMissEventArgs {
  readonly error: Error;
}

/** Returns a stored result instead of running the operation again. Errors are never stored. */
declare class CachePolicy<TResult = unknown> extends BasePolicy<TResult> {
  #private;
  readonly onCacheHit: PolicyEvent<CacheHitEventArgs>;
  readonly onCacheMiss: PolicyEvent<CacheMissEventArgs>;
  /**
   * Fires for an error that no caller sees: a failed refresh, a failed load for which a stale value was served, or an
   * ignored provider error.
   */
  readonly onCacheError: PolicyEvent<CacheErrorEventArgs>;
  constructor(options?: CachePolicyOptions<TResult>);
  /** Deletes the key's value. A load that has already begun is neither stored nor joined. */
  invalidate(key: string): Promise<void>;
}

interface ChaosPolicyOptions<TResult = unknown> extends PolicyOptions {
  /** The share of calls to inject into, from 0 to 1. */
  injectionRate: number;
  /** Thrown instead of running the operation. */
  fault?: Error | ((context: ExecutionContext) => Awaitable<Error>) | undefined;
  /** Returned instead of running the operation. */
  result?: TResult | ((context: ExecutionContext) => TResult | Promise<TResult>) | undefined;
  /** A wait before the fault, the result or the operation. */
  latencyMs?: number | undefined;
  /** Picks the same calls on every run. Default: `Math.random` decides. */
  seed?: number | undefined;
  /** Default true. */
  enabled?: boolean | undefined;
}

interface ChaosEventArgs {
  /** `'latency'` if the operation still runs. */
  readonly injected: "fault" | "result" | "latency";
  readonly latencyMs: number;
  readonly correlationId: string;
}

/** Injects errors, results or latency into a share of calls, to test the policies around it. */
declare class ChaosPolicy<TResult = unknown> extends BasePolicy<TResult> {
  #private;
  readonly onInject: PolicyEvent<ChaosEventArgs>;
  constructor(options: ChaosPolicyOptions<TResult>);
  /** While false, every call passes untouched. */
  get enabled(): boolean;
  set enabled(enabled: boolean);
}

type CircuitState = "closed" | "open" | "halfOpen" | "isolated";

/** A breaker's state in a store of your own, which then makes every decision. */
interface CircuitBreakerStateStore {
  getState(): Promise<CircuitState>;
  /** True if the state changed. */
  recordSuccess(correlationId: string): Promise<boolean>;
  /** True if the state changed. */
  recordFailure(correlationId: string): Promise<boolean>;
  setState(state: CircuitState, correlationId: string): Promise<void>;
  /** In epoch milliseconds; `undefined` unless the circuit is open. */
  getOpenedAt(): Promise<number | undefined>;
}

/** A breaker's default store, which counts failures in a row. Several policies may share one. */
declare class MemoryStateStore implements CircuitBreakerStateStore {
  #private;
  constructor(failureThreshold: number, breakDuration: number, successThreshold: number);
  /** A break that is over ends when the state is read: there is no timer. */
  getState(): Promise<CircuitState>;
  recordSuccess(correlationId: string): Promise<boolean>;
  recordFailure(correlationId: string): Promise<boolean>;
  /** Clears the counts. `'open'` starts a break. */
  setState(state: CircuitState, _correlationId?: string): Promise<void>;
  getOpenedAt(): Promise<number | undefined>;
}

interface BackoffStrategy {
  /** Milliseconds to wait before that attempt. The first retry is attempt 2. */
  getDelay(attempt: number): number;
}

interface ConstantBackoffOptions {
  /** Default 1000. */
  delay?: number | undefined;
}

interface LinearBackoffOptions {
  /** Default 100. */
  initialDelay?: number | undefined;
  /** Default 30000. */
  maxDelay?: number | undefined;
}

interface ExponentialBackoffOptions extends LinearBackoffOptions {
  /** Default 2. */
  multiplier?: number | undefined;
}

/** `'decorrelatedV2'` is Polly's, whose median first delay is about `initialDelay`. It ignores `multiplier`. */
type JitterType = "full" | "equal" | "decorrelated" | "decorrelatedV2";

interface ExponentialBackoffWithJitterOptions extends ExponentialBackoffOptions {
  /** Default `'full'`. */
  jitter?: JitterType | undefined;
}

/** Waits the same time before every retry. */
declare class ConstantBackoff implements BackoffStrategy {
  #private;
  constructor(options?: ConstantBackoffOptions);
  getDelay(attempt?: number): number;
}

/** `initialDelay`, then twice that, three times that, and so on. */
declare class LinearBackoff implements BackoffStrategy {
  #private;
  constructor(options?: LinearBackoffOptions);
  getDelay(attempt: number): number;
}

/** `initialDelay`, and then `multiplier` times the delay before. */
declare class ExponentialBackoff implements BackoffStrategy {
  #private;
  constructor(options?: ExponentialBackoffOptions);
  getDelay(attempt: number): number;
}

/** Growing delays, spread at random so that callers who failed together do not retry together. */
declare class ExponentialBackoffWithJitter implements BackoffStrategy {
  #private;
  constructor(options?: ExponentialBackoffWithJitterOptions);
  getDelay(attempt: number): number;
}

/** Delays from a function of the attempt's number. */
declare class CustomBackoff implements BackoffStrategy {
  #private;
  /** A `RetryPolicy` awaits a promise from `delayFn`. */
  constructor(delayFn: (attempt: number) => Awaitable<number>);
  getDelay(attempt: number): number;
}

/** When a circuit opens, and how it recovers. */
interface CircuitRuleOptions {
  /**
   * How many failures in a row, or within `failureWindow`, open the circuit. Default 5; with `failureRate` alone, no
   * limit.
   */
  failureThreshold?: number | undefined;
  /** How long the circuit stays open, in milliseconds. Default 30000. */
  breakDuration?: number | undefined;
  /** How many successes close a half-open circuit. Default 1. */
  successThreshold?: number | undefined;
  /** Makes `failureThreshold` count the failures within a time, whatever succeeds between them. */
  failureWindow?: {
    durationMs: number;
    /** A fixed window begins with its first failure. Default `'rolling'`. */
    type?: "rolling" | "fixed" | undefined;
  } | undefined;
  /** Opens the circuit when a share of recent calls has failed. */
  failureRate?: {
    /** From 0 to 1. */
    threshold: number;
    /** No rate counts before the window holds this many calls. Default 10, or a smaller `windowCalls`. */
    minimumCalls?: number | undefined;
    /** The length of the window. Default 30000, unless `windowCalls` is given. */
    windowMs?: number | undefined;
    /** Makes the window this many of the latest calls, up to 1024. */
    windowCalls?: number | undefined;
  } | undefined;
  /** Opens the circuit when a share of the calls in `failureRate`'s window took too long. A slow probe reopens it. */
  slowCallRate?: {
    threshold: number;
    slowerThanMs: number;
  } | undefined;
  /** The most probes in flight while the circuit is half-open. Default: every call is let through. */
  halfOpenMaxCalls?: number | undefined;
  /** A probe that has not ended within this time counts as lost. Default `breakDuration`, and at least 1000. */
  probeTimeoutMs?: number | undefined;
}

type FailurePredicate = (error: Error) => boolean;

type ResultFailurePredicate<TResult> = (result: TResult) => boolean;

interface CircuitBreakerPolicyOptions<TResult = unknown> extends PolicyOptions, CircuitRuleOptions {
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

/** A circuit at one instant. Its counts start again from 0 at each change of state. */
interface CircuitSnapshot {
  readonly state: CircuitState;
  /** The failures that count towards `failureThreshold`. */
  readonly failures: number;
  /** The calls in `failureRate`'s window. */
  readonly window: {
    readonly calls: number;
    readonly failures: number;
    readonly slowCalls: number;
  };
  /** Successes while half-open. */
  readonly successes: number;
  /** Probes in flight, counted only under `halfOpenMaxCalls`. */
  readonly probes: number;
  /** How many times the circuit has opened since it was last closed. */
  readonly trips: number;
  /** 0 if a call would be admitted. */
  readonly retryAfterMs: number;
}

interface CircuitStateChangeEventArgs {
  readonly fromState: CircuitState;
  readonly toState: CircuitState;
  readonly correlationId: string;
  /** The failure that opened the circuit. Missing if a slow call or another sharer did. Not enumerable. */
  readonly cause?: Error;
  /** When the circuit opens: the break's length, or what is left of it if another sharer began it. Not enumerable. */
  readonly breakMs?: number;
}

/** Fails fast while a dependency is failing, and tries it again after a break. */
declare class CircuitBreakerPolicy<TResult = unknown> extends BasePolicy<TResult> {
  #private;
  /** A shared breaker also reports changes made by other sharers, when it is next used. */
  readonly onStateChange: PolicyEvent<CircuitStateChangeEventArgs>;
  constructor(options?: CircuitBreakerPolicyOptions<TResult>);
  /** A break that is over ends when the state is read: there is no timer. */
  getState(): Promise<CircuitState>;
  /**
   * Reads the state and the counts without changing them. With a `RedisScope` or a store of your own, they are as last
   * seen.
   */
  snapshot(): CircuitSnapshot;
  /** Refuses every call until `reset()`. */
  isolate(): Promise<void>;
  /** Closes the circuit. */
  reset(): Promise<void>;
}

/** `error` is `undefined` when a result is being replaced. */
type FallbackFactory<TResult> = (error: Error | undefined, context: ExecutionContext) => TResult | Promise<TResult>;

type FallbackPredicate = (error: Error) => boolean;

type FallbackResultPredicate<TResult> = (result: TResult) => boolean;

interface FallbackPolicyOptions<TResult = unknown> extends PolicyOptions {
  /** The value to return instead, or a function that makes it. */
  fallback: TResult | FallbackFactory<TResult>;
  /** Which errors to replace. Default: all, aborts included. */
  shouldHandle?: ((error: Error) => Awaitable<boolean>) | undefined;
  /** Which results to replace. Default: none. */
  shouldHandleResult?: ((result: TResult) => Awaitable<boolean>) | undefined;
}

interface FallbackEventArgs<TResult = unknown> {
  readonly fallbackValue: TResult;
  readonly error?: Error;
  readonly originalResult?: TResult;
  readonly correlationId: string;
}

/** Returns a substitute when the operation fails. */
declare class FallbackPolicy<TResult = unknown> extends BasePolicy<TResult> {
  #private;
  readonly onFallback: PolicyEvent<FallbackEventArgs<TResult>>;
  constructor(options: FallbackPolicyOptions<TResult>);
}

interface RetryBudgetOptions {
  /** Retries allowed for each first attempt in the window. Default 0.2. */
  ratio?: number | undefined;
  /** Retries allowed beyond those, for each second of the window. Default 10. */
  minPerSecond?: number | undefined;
  /** Default 10000. */
  windowMs?: number | undefined;
  /** Required with `scope`. A breaker, a bulkhead or a limiter may have the same name. */
  name?: string | undefined;
  /** Shares the counts with every budget of the same `name` and `windowMs` in that scope. */
  scope?: Scope | undefined;
}

/** Keeps the retries and hedges of all the policies that share it to a share of their calls. */
declare class RetryBudget {
  #private;
  constructor(options?: RetryBudgetOptions);
  /** How many retries it would allow now. With a `RedisScope`, other sharers' attempts are as last seen. */
  get available(): number;
}

interface HedgingPolicyOptions<TResult = unknown> extends PolicyOptions {
  /** Milliseconds between the starts of attempts. Default 0: all start at once. */
  delayMs?: number | undefined;
  /**
   * Makes the delay this percentile of recent first attempts' latency, such as 95. Until there are enough samples
   * `delayMs` applies, and without `delayMs` no call is hedged for being slow.
   */
  delayPercentile?: number | undefined;
  /** Attempts beyond the first. Default 1. */
  maxHedges?: number | undefined;
  /** Which errors let the other attempts go on. Any other error ends the call at once. Default: all. */
  shouldHandle?: ((error: Error) => Awaitable<boolean>) | undefined;
  /** Which results count as failures. If every attempt fails, the call gets the last outcome. Default: none. */
  shouldHandleResult?: ((result: TResult) => Awaitable<boolean>) | undefined;
  /** Starts the next hedge as soon as an attempt fails. */
  hedgeOnFailure?: boolean | undefined;
  /** Once the budget refuses a hedge, the call starts no more. */
  budget?: RetryBudget | undefined;
  /** Releases a result that the caller will not get. Its own failure is ignored. */
  onDiscard?: ((result: TResult) => unknown) | undefined;
}

interface HedgeEventArgs {
  readonly attemptNumber: number;
  readonly correlationId: string;
}

/** Starts further attempts while the first is slow, and takes the first success. */
declare class HedgingPolicy<TResult = unknown> extends BasePolicy<TResult> {
  #private;
  readonly onHedge: PolicyEvent<HedgeEventArgs>;
  constructor(options?: HedgingPolicyOptions<TResult>);
}

interface KeyedPolicyOptions<TResult = unknown> extends PolicyOptions {
  /** Makes the policy for a key, at its first call and after it was dropped. */
  create: (key: string) => IPolicy<TResult>;
  /** Default: the call's `operationKey`. */
  keyGenerator?: ((context: ExecutionContext) => Awaitable<string>) | undefined;
  /** The most policies kept at once. Default 1000. */
  maxKeys?: number | undefined;
}

/** Options whose `create` may be async, and tells the type of the policies. */
interface OptionsFor<TPolicy> extends Omit<KeyedPolicyOptions, "create"> {
  create: (key: string) => Awaitable<TPolicy>;
}

/** One policy for each key, such as a breaker for each host. An idle one is dropped when a new key needs its room. */
declare class KeyedPolicy<TResult = unknown, TPolicy extends AnyPolicy = IPolicy<TResult>> extends BasePolicy<TResult> {
  #private;
  constructor(options: OptionsFor<TPolicy>);
  constructor(options: KeyedPolicyOptions<TResult>);
  /** How many policies it holds. */
  get size(): number;
  /** The key's policy, if it has one now. */
  get(key: string): TPolicy | undefined;
  get(key: string): IPolicy<TResult> | undefined;
}

/** Runs `inner` inside `outer`. Its events count how many times the operation was started. */
declare class PolicyWrap<TResult = unknown> extends BasePolicy<TResult> {
  #private;
  constructor(outer: IPolicy<TResult>, inner: IPolicy<TResult>);
}

type Skipped = false | null | undefined;

/** A lone policy is returned as it is. */
declare function pipeline<TPolicy extends AnyPolicy>(only: TPolicy): ExecuteOptions extends Parameters<TPolicy["execute"]>[1] ? Policy<ResultOf<TPolicy>> : IPolicy<ResultOf<TPolicy>>;

declare function pipeline<TResult = unknown>(only: IPolicy<TResult>): IPolicy<TResult>;

/** Composes policies, the first outermost. Falsy arguments after the first are skipped. */
declare function pipeline<TResult = unknown>(first: IPolicy<TResult>, second: IPolicy<TResult>, ...rest: (IPolicy<TResult> | Skipped)[]): Policy<TResult>;

/** If only one policy is left, it is returned as it is, and so takes `execute`'s options only if it is built in. */
declare function pipeline<TResult = unknown>(...policies: (IPolicy<TResult> | Skipped)[]): Policy<TResult>;

/** Composes policies of different result types. The pipeline takes the results that all of them do. */
declare function pipeline<TPolicies extends (AnyPolicy | Skipped)[]>(...policies: TPolicies): Policy<ResultOf<TPolicies[number]>>;

interface RateLimiterPolicyOptions extends PolicyOptions {
  strategy: IRateLimiterStrategy;
  /** Waits for a permit, instead of rejecting at once. */
  waitForPermit?: boolean | undefined;
  /** Default 0: no limit. */
  maxWaitMs?: number | undefined;
  /** Gives each key the whole limit. Default: no key. */
  keyGenerator?: ((context: ExecutionContext) => Awaitable<string | undefined>) | undefined;
  /** What a call costs. With `undefined`, the `cost` that was passed to `execute` applies. */
  costGenerator?: ((context: ExecutionContext) => Awaitable<Cost | undefined>) | undefined;
}

/** Runs the operation only with a permit, and holds its slots until the operation has ended. */
declare class RateLimiterPolicy<TResult = unknown> extends BasePolicy<TResult> {
  #private;
  constructor(options: RateLimiterPolicyOptions);
}

/** A bucket that gains `refillRate` tokens after each whole interval. A permit takes one whole token. */
declare class TokenBucketStrategy extends Limiter<Partial<TokenBucketSettings>> {
  constructor(options: TokenBucketOptions);
}

/** Permits return smoothly, one every `periodMs / limit`, and up to `burst` can be saved. */
declare class GcraLimiter extends Limiter<Partial<GcraSettings>> {
  constructor(options: GcraLimiterOptions);
}

/** At most `limit` in each window, which begins with its first permit. Twice that can pass around an edge. */
declare class FixedWindowLimiter extends Limiter<Partial<WindowSettings>> {
  constructor(options: WindowLimiterOptions);
}

/** Never more than `limit` in any span of `windowMs`. A permit returns late by at most one of its `segments`. */
declare class SlidingWindowLimiter extends Limiter<Partial<WindowSettings>> {
  constructor(options: WindowLimiterOptions & SegmentSettings);
}

/** At most `limit` slots held at once. Only `lease` takes one, since only a lease can give it back. */
declare class ConcurrencyLimiter extends Limiter<Partial<ConcurrencySettings>> {
  constructor(options: ConcurrencyLimiterOptions);
}

/** Several limits, each with its own cost. A refused call spends nothing in any of them. */
declare class CombinedLimiter extends Limiter<{
  limits: Record<string, Partial<LimitSettings>>;
}, CombinedDecision> {

  constructor(options: CombinedLimiterOptions);
}

type RetryPredicate = (error: Error) => boolean;

type ResultPredicate<TResult> = (result: TResult) => boolean;

/** An attempt that is worth retrying. It has either `error` or `result`. */
interface FailedAttempt<TResult = unknown> {
  readonly error?: Error;
  readonly result?: TResult;
  readonly attemptNumber: number;
}

interface RetryPolicyOptions<TResult = unknown> extends PolicyOptions {
  /** Retries, not calls: 3 means up to 4 calls. Default 3. */
  maxAttempts?: number | undefined;
  /** No attempt starts once this many milliseconds have passed. Default: no limit. */
  maxDuration?: number | undefined;
  /** Default `new ExponentialBackoff()`. */
  backoff?: BackoffStrategy | undefined;
  /** Default: every error. */
  shouldRetryError?: ((error: Error) => Awaitable<boolean>) | undefined;
  /** Default: no result. A matching result of the last attempt is returned. */
  shouldRetryResult?: ((result: TResult) => Awaitable<boolean>) | undefined;
  /** Waits between attempts. Default: an abortable timer. */
  delayFn?: ((ms: number, signal: AbortSignal) => Promise<void>) | undefined;
  /** Limits retries to a share of calls. When the budget refuses a retry, the current attempt is the last. */
  budget?: RetryBudget | undefined;
  /** The delay that a failure asks for, as by `Retry-After`. With `undefined`, the backoff applies. */
  delayHint?: ((attempt: FailedAttempt<TResult>) => Awaitable<number | undefined>) | undefined;
  /** Caps `delayHint`. Default 60000. */
  maxHintMs?: number | undefined;
  /** Releases a result that the caller will not get. Its own failure is ignored. */
  onDiscard?: ((result: TResult) => unknown) | undefined;
}

interface RetryEventArgs extends FailedAttempt {
  /** Milliseconds until the next attempt. */
  readonly delay: number;
  readonly correlationId: string;
}

/** Runs the operation again when it fails. */
declare class RetryPolicy<TResult = unknown> extends BasePolicy<TResult> {
  #private;
  readonly onRetry: PolicyEvent<RetryEventArgs>;
  constructor(options?: RetryPolicyOptions<TResult>);
}

interface StandardRetryOptions<TResult> extends Omit<RetryPolicyOptions<TResult>, "name" | "budget" | "maxDuration"> {
  /** Default: a `RetryBudget` of its own. */
  budget?: RetryBudget | false | undefined;
}

interface StandardHedgingOptions<TResult> extends Omit<HedgingPolicyOptions<TResult>, "name" | "budget"> {
  /** Default: a `RetryBudget` of its own. */
  budget?: RetryBudget | false | undefined;
}

/** Each part takes the options of its policy, each of which replaces that one default, or `false` to leave it out. */
interface StandardPipelineOptions<TResult = unknown> {
  /** Begins each policy's name. Required with `scope`. Default `'standard'`. */
  name?: string | undefined;
  /** Shares the circuit with the pipelines of the same `name` there. A limiter has its own `scope`. */
  scope?: Scope | undefined;
  /** For the whole call, waits included. Default 30000; 0 means no limit. */
  timeoutMs?: number | undefined;
  /** For each attempt; 0 means no limit. Default: 10000 for an attempt that can be retried, and none for another. */
  attemptTimeoutMs?: number | undefined;
  /** Default: 3 retries from 2 s with jitter. An operation that is not safe to repeat needs `false`. */
  retry?: StandardRetryOptions<TResult> | boolean | undefined;
  /** Default: opens for 5 s after 5 failures in a row, or 10% of at least 100 in 30 s, and then probes once. */
  breaker?: Omit<CircuitBreakerPolicyOptions<TResult>, "name" | "scope" | "stateStore"> | boolean | undefined;
  /** Default: 1000 calls at once, and no queue. An `adaptive` one limits attempts instead, inside the retry. */
  bulkhead?: Omit<BulkheadPolicyOptions, "name"> | boolean | undefined;
  /** Each attempt waits for a permit from it, and a 429 pauses it. */
  limiter?: Limiter | undefined;
  /** Default: off. With `true`, one more attempt starts after 2 s. */
  hedging?: StandardHedgingOptions<TResult> | boolean | undefined;
}

/**
 * A time budget, a bulkhead, retries, a breaker, a limiter and a limit for each attempt, in a safe order. Refusals and
 * the caller's aborts are neither retried nor counted. The operation must be safe to repeat, or needs `retry: false`.
 */
declare function standardPipeline<TResult = unknown>(options?: StandardPipelineOptions<TResult>): Policy<TResult>;

interface StreamOptions extends ExecuteOptions {
  /** The longest wait for each item after the first. The consumer's own time does not count. Default 0: no limit. */
  idleMs?: number | undefined;
}

/**
 * Runs a stream under a policy, which stays in force until the stream ends, fails or is left. Retries, hedges,
 * fallbacks and time limits apply until the first item. Nothing starts before the first `next()`, which also reports
 * any bad argument. The result can be iterated once.
 */
declare function stream<T>(policy: AnyPolicy, fn: (context: ExecutionContext) => Awaitable<AsyncIterable<T>>, signalOrOptions?: AbortSignal | StreamOptions): AsyncIterableIterator<T>;

/** Both abort the signal. `'pessimistic'` then rejects at once; `'optimistic'` waits for the operation's outcome. */
type TimeoutStrategy = "optimistic" | "pessimistic";

interface TimeoutPolicyOptions extends PolicyOptions {
  timeoutMs: number;
  /** Computes each call's timeout. When it returns `undefined`, `timeoutMs` applies. */
  timeoutGenerator?: ((context: ExecutionContext) => Awaitable<number | undefined>) | undefined;
  /** Default `'pessimistic'`. */
  strategy?: TimeoutStrategy | undefined;
  /** Sets `context.deadline`, so that no policy inside starts a wait that cannot end in time. */
  budget?: boolean | undefined;
}

interface TimeoutEventArgs {
  readonly timeoutMs: number;
  readonly elapsedMs: number;
  readonly strategy: TimeoutStrategy;
  /** The operation that is still running, so that a late result can be released. Always set by the policy. */
  readonly abandoned?: Promise<unknown>;
  readonly correlationId: string;
}

/** Limits how long an operation may take. */
declare class TimeoutPolicy<TResult = unknown> extends BasePolicy<TResult> {
  #private;
  readonly onTimeout: PolicyEvent<TimeoutEventArgs>;
  constructor(options: TimeoutPolicyOptions | (Partial<TimeoutPolicyOptions> & {
    timeoutGenerator: (context: ExecutionContext) => Awaitable<number>;
  }));
}

interface ScopeEntry {
  readonly name: string;
  /** `'circuitBreaker'`, `'retryBudget'`, or a limiter's algorithm. */
  readonly kind: string;
}

/** A scope in this machine's memory, which answers synchronously. */
declare abstract class MemoryScope extends Scope {
  #private;
  /** The limiters, breakers and retry budgets that any sharer has put in this scope, in order of name. */
  list(): ScopeEntry[];
  close(): Promise<void>;
  /** Closes the scope and deletes its state. A sharer that goes on using it starts afresh. */
  remove(): Promise<void>;
}

interface ProcessScopeOptions {
  /** Scopes with the same name share their state. Default `'default'`. */
  name?: string | undefined;
}

/** Shares state between all the threads of this process, until it is removed or the process ends. */
declare class ProcessScope extends MemoryScope {
  readonly name: string;
  constructor(options?: ProcessScopeOptions);
}

interface HostScopeOptions {
  /** Scopes with the same name and directory share their state. The name is never used as a path. */
  name: string;
  /**
   * Where the files go. Containers that mount one directory share the scope. Default: a private folder in `/dev/shm` or
   * the like.
   */
  directory?: string | undefined;
}

/** Shares state between all of this user's processes on the machine, through mapped files, until it reboots. */
declare class HostScope extends MemoryScope {
  readonly name: string;
  readonly directory: string;
  constructor(options: HostScopeOptions);
}

interface ScopeUnavailableEventArgs {
  /** Names the server and the cause. */
  readonly error: ScopeUnavailableError;
}

interface ScopeRecoveredEventArgs {
  readonly outageMs: number;
}

interface RedisCredentials {
  /** Defaults to the scope's `username`, or the URL's. */
  username?: string | undefined;
  password: string;
}

/** These options mean what they do in `node:tls`. Certificates and keys are in PEM format. */
interface RedisTlsOptions {
  /** The authorities to trust, instead of Node's and the system's. */
  ca?: string | Uint8Array | readonly (string | Uint8Array)[] | undefined;
  /** The client's own certificate, followed by any intermediate ones. */
  cert?: string | Uint8Array | undefined;
  key?: string | Uint8Array | undefined;
  /** Decrypts `key`. */
  passphrase?: string | undefined;
  /** The name that the server's certificate must have, instead of the URL's host. */
  servername?: string | undefined;
  /** With `false`, any certificate is accepted, so the connection is open to an impostor. */
  rejectUnauthorized?: boolean | undefined;
}

interface RedisScopeOptions {
  /** `redis://user:password@host:6379/0`, or `rediss://` for TLS. For a cluster, any node's, or a list of several. */
  url: string | readonly string[];
  /** Replaces the user name in the URL, and needs no percent-encoding. */
  username?: string | undefined;
  /** Replaces the password in the URL, and needs no percent-encoding. */
  password?: string | undefined;
  /** Asked at each connection, for a password that rotates. Its result replaces `username` and `password`. */
  credentials?: (() => RedisCredentials | PromiseLike<RedisCredentials>) | undefined;
  /** Settings for a `rediss://` URL. With `sentinel`, they also turn TLS on for the primary. */
  tls?: RedisTlsOptions | undefined;
  /** The prefix of every Redis key. Default `'polly:'`. */
  prefix?: string | undefined;
  /** A call that Redis has not answered within this time is decided by `whenUnavailable`. Default 500. */
  timeoutMs?: number | undefined;
  /** How often an idle scope checks that Redis answers. Default 1,000; with 0, an idle scope sends nothing. */
  heartbeatMs?: number | undefined;
  /**
   * What happens to calls in an outage. With `'local'`, the default, limiters go on in this thread and breakers from
   * their last known state. `'reject'` fails them with a `ScopeUnavailableError`, and `'allow'` lets them pass.
   */
  whenUnavailable?: "local" | "reject" | "allow" | undefined;
  /** The share of each limit that this thread may use under `'local'`. Default 1. */
  localShare?: number | undefined;
  /** How long a refusal or a breaker's state is reused without asking Redis. Default 100; 0 always asks. */
  maxStalenessMs?: number | undefined;
}

interface RedisSentinelScopeOptions extends Omit<RedisScopeOptions, "url"> {
  /** Finds the primary through Redis Sentinel, and follows its failovers. */
  sentinel: {
    /** The name under which the sentinels monitor the primary. */
    name: string;
    /** The sentinels' URLs. A database number in the first one is the primary's. */
    urls: string | readonly string[];
    /** The sentinels' own password. The primary's is the scope's `password`. */
    password?: string | undefined;
  };
}

/** Shares state between machines, through Redis 6.2 or later, Valkey, or a cluster of either. It answers by promise. */
declare class RedisScope extends Scope {
  #private;
  /** Fires once for each outage. With no listener, an outage is reported as a process warning. */
  readonly onUnavailable: PolicyEvent<ScopeUnavailableEventArgs>;
  readonly onRecovered: PolicyEvent<ScopeRecoveredEventArgs>;
  /** Connects in the background, and does not throw if the server cannot be reached. */
  constructor(options: RedisScopeOptions | RedisSentinelScopeOptions);
  /** False from `onUnavailable` until `onRecovered`, and once it is closed. */
  get available(): boolean;
  /** Waits for the requests in flight, and disconnects. An idle scope does not keep the process alive. */
  close(): Promise<void>;
}

export {
  AdaptiveThrottlePolicy,
  type AdaptiveThrottlePolicyOptions,
  type BackoffStrategy,
  BulkheadPolicy,
  type BulkheadPolicyOptions,
  type BulkheadRejectEventArgs,
  BulkheadRejectedError,
  type CacheErrorEventArgs,
  type CacheHitEventArgs,
  type CacheMissEventArgs,
  CachePolicy,
  type CachePolicyOptions,
  type ChaosEventArgs,
  ChaosPolicy,
  type ChaosPolicyOptions,
  CircuitBreakerPolicy,
  type CircuitBreakerPolicyOptions,
  type CircuitBreakerStateStore,
  CircuitOpenError,
  type CircuitSnapshot,
  type CircuitState,
  type CircuitStateChangeEventArgs,
  type CombinedDecision,
  CombinedLimiter,
  type CombinedLimiterOptions,
  ConcurrencyLimiter,
  type ConcurrencyLimiterOptions,
  ConstantBackoff,
  type ConstantBackoffOptions,
  type Control,
  type Cost,
  CustomBackoff,
  type DrainOptions,
  type ExecuteOptions,
  type ExecutionContext,
  type ExecutionResult,
  ExponentialBackoff,
  type ExponentialBackoffOptions,
  ExponentialBackoffWithJitter,
  type ExponentialBackoffWithJitterOptions,
  type FailedAttempt,
  type FailureEventArgs,
  type FailurePredicate,
  type FallbackEventArgs,
  type FallbackFactory,
  FallbackPolicy,
  type FallbackPolicyOptions,
  type FallbackPredicate,
  type FallbackResultPredicate,
  FixedWindowLimiter,
  GcraLimiter,
  type GcraLimiterOptions,
  type HedgeEventArgs,
  HedgingPolicy,
  type HedgingPolicyOptions,
  HostScope,
  type HostScopeOptions,
  type ICacheProvider,
  type IPolicy,
  type IRateLimiterStrategy,
  type JitterType,
  KeyLimitError,
  KeyedPolicy,
  type KeyedPolicyOptions,
  type Lease,
  type LeaseRequest,
  type LimitChangeEventArgs,
  type LimitSettings,
  type Limiter,
  type LimiterOptions,
  LinearBackoff,
  type LinearBackoffOptions,
  MemoryCacheProvider,
  type MemoryCacheProviderOptions,
  type MemoryScope,
  MemoryStateStore,
  type ObservedEvent,
  type Override,
  type PermitRequest,
  type Policy,
  PolicyError,
  type PolicyEvent,
  PolicyEventEmitter,
  type PolicyEventListener,
  type PolicyOptions,
  PolicyWrap,
  ProcessScope,
  type ProcessScopeOptions,
  type RateLimitDecision,
  RateLimitRejectedError,
  RateLimiterPolicy,
  type RateLimiterPolicyOptions,
  RedisScope,
  type RedisScopeOptions,
  type RedisSentinelScopeOptions,
  type ResultFailurePredicate,
  type ResultPredicate,
  RetryBudget,
  type RetryBudgetOptions,
  type RetryEventArgs,
  RetryPolicy,
  type RetryPolicyOptions,
  type RetryPredicate,
  type Scope,
  type ScopeEntry,
  ScopeError,
  type ScopeRecoveredEventArgs,
  ScopeUnavailableError,
  type ScopeUnavailableEventArgs,
  SlidingWindowLimiter,
  type StandardPipelineOptions,
  type StatusEntry,
  type StreamOptions,
  type SuccessEventArgs,
  TimeoutError,
  type TimeoutEventArgs,
  TimeoutPolicy,
  type TimeoutPolicyOptions,
  type TimeoutStrategy,
  type TokenBucketOptions,
  TokenBucketStrategy,
  type WindowLimiterOptions,
  createExecutionContext,
  drain,
  engine,
  observe,
  pipeline,
  protect,
  standardPipeline,
  stream,
};
