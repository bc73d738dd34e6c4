// Generated from src/engine by `npm run engine`. Do not edit.
import { operands, own, run } from './load.js';
import { ownExtended, runExtended } from './load-extended.js';

export const MAX_LIMITS = 8;
export const MAX_WINDOW_CALLS = 1024;
export const MAX_CACHE_USES = 64;
export const MAX_QUORUM = 32;
export const MAX_KEY_UNITS = 256;
export const DEFAULT_SEGMENTS = 10;
export const MAX_SEGMENTS = 1000;

export const ALGORITHM_NAMES = ['tokenBucket', 'gcra', 'fixedWindow', 'slidingWindow', 'concurrency'] as const;
export type Algorithm = (typeof ALGORITHM_NAMES)[number];

export const BACKOFF_CURVE_NAMES = ['constant', 'linear', 'exponential', 'fullJitter', 'equalJitter', 'decorrelated', 'decorrelatedV2'] as const;
export type BackoffCurve = (typeof BACKOFF_CURVE_NAMES)[number];

export interface BudgetRules {
  readonly ratio: number;
  readonly minPerSecond: number;
  readonly windowMs: number;
}

export interface CacheInsertion {
  /** Where JS keeps the key and the value. */
  readonly slot: number;
  /** The slot was taken from another entry, which JS must forget. */
  readonly hasEvicted: boolean;
}

export interface Charge {
  /** On the store's clock. */
  readonly chargedAt: number;
  readonly refusal?: Refusal | undefined;
}

/** A circuit after a request. */
export interface CircuitAnswer {
  readonly state: CircuitState;
  /** The state before the request. */
  readonly before: CircuitState;
  /** The state that the circuit should now enter, if the request asked to defer that change. */
  readonly deferred?: CircuitState | undefined;
  readonly ticket: number;
  /** Calls with an earlier ticket are no longer counted. */
  readonly oldestTicket: number;
  /** How long to stay away, unless the call was admitted or the next would be. */
  readonly refusalMs?: number | undefined;
  /** Openings since it was last closed. */
  readonly trips: number;
  /** Neither admitting a call nor its success could change anything. */
  readonly healthy: boolean;
}

export interface CircuitCounts {
  readonly state: CircuitState;
  readonly failures: number;
  readonly window: WindowCounts;
  readonly successes: number;
  readonly probes: number;
  readonly trips: number;
  readonly retryAfterMs: number;
}

export interface CircuitRequest {
  readonly kind: CircuitRequestKind;
  /**
   * For an outcome, the call's ticket. For `setBreak`, the ticket that the break began with.
   * For `trip`, the ticket that the circuit must still have.
   */
  readonly ticket?: number | undefined;
  /** For an outcome, how long the call took. For `setBreak`, the length of the break. Default 0. */
  readonly ms?: number | undefined;
  /** For `enter` and `restart`. */
  readonly state?: CircuitState | undefined;
}

export const CIRCUIT_REQUEST_KIND_NAMES = ['read', 'admit', 'success', 'failure', 'ignored', 'enter', 'restart', 'setBreak', 'trip'] as const;
export type CircuitRequestKind = (typeof CIRCUIT_REQUEST_KIND_NAMES)[number];

export interface CircuitRules {
  readonly failureThreshold: number;
  readonly window?: WindowRule | undefined;
  readonly rate?: RateRule | undefined;
  readonly breakMs: number;
  readonly successThreshold: number;
  readonly maxProbes: number;
  readonly probeTimeoutMs: number;
}

export const CIRCUIT_STATE_NAMES = ['closed', 'open', 'halfOpen', 'isolated'] as const;
export type CircuitState = (typeof CIRCUIT_STATE_NAMES)[number];

/** A healthy circuit answers at once, and is spared a second call to fetch that answer. */
export interface CircuitSubmission {
  readonly status?: CircuitAnswer | undefined;
  readonly submission?: Submission | undefined;
}

export interface CircuitVote {
  readonly voter: number;
  /** The shared circuit's ticket. */
  readonly ticket: number;
  /** 0 takes the voter's vote back. */
  readonly lastsMs: number;
}

/** The numbers of one limit, whatever its algorithm. */
export interface CoreSettings {
  /** Permits that each period brings. */
  readonly limit: number;
  readonly periodMs: number;
  /** Permits that can be saved up. The windows ignore it. */
  readonly burst: number;
  /** Permits of a new key. Only the token bucket reads it. */
  readonly initial: number;
}

/** The answer to a request for a slot. */
export interface EntryAnswer {
  readonly isRefused: boolean;
  /** The place in the queue that the caller got. */
  readonly ticket?: number | undefined;
  /** The waiter that has lost its place to the caller. */
  readonly dropped?: number | undefined;
}

/** Has one of the two. */
export interface Joined {
  readonly ticket?: number | undefined;
  readonly refusal?: Refusal | undefined;
}

/** The range of an adaptive limit. */
export interface LimitBounds {
  readonly min: number;
  readonly max: number;
}

/** Has the fields of the public `RateLimitDecision`. */
export interface LimitDecision {
  readonly allowed: boolean;
  readonly limit: number;
  readonly remaining: number;
  readonly retryAfterMs: number;
  readonly resetMs: number;
}

export interface LimitSpec {
  readonly algorithm: Algorithm;
  readonly settings: CoreSettings;
  /** Only a sliding window uses it. */
  readonly segments: number;
}

/** The options that concern a limiter as a whole. */
export interface LimiterSettings {
  /** On Redis it bounds only the fallback. */
  readonly maxKeys: number;
  readonly reservedShare: number;
  readonly leaseMs: number;
}

export interface MemoryCircuitAnswer {
  readonly circuit: CircuitAnswer;
  /** A shared breaker is working alone, because its scope has no room for it. */
  readonly foundTableFull: boolean;
}

export const PACING_NAMES = ['exact', 'catchUp', 'reserve', 'remoteExact'] as const;
export type Pacing = (typeof PACING_NAMES)[number];

/** Answers given in advance: for the next `ms`, so many requests of cost 1 pass, and no more. */
export interface PrepaidAnswer {
  readonly permits: number;
  readonly ms: number;
}

/** What the owner of a queue must do next. */
export interface QueueStep {
  readonly kind: QueueStepKind;
  /** The waiter's ticket for the first three kinds, and otherwise the key's number. */
  readonly id: number;
  /** The time of a charge, the `since` of a turn, or the length of a timer. */
  readonly ms: number;
  readonly refusal?: Refusal | undefined;
  /** The charge whose slots are to be freed. */
  readonly costs?: readonly number[] | undefined;
}

export const QUEUE_STEP_KIND_NAMES = ['grant', 'refuse', 'fail', 'ask', 'giveUpTurn', 'freeSlots', 'forget', 'setTimer'] as const;
export type QueueStepKind = (typeof QUEUE_STEP_KIND_NAMES)[number];

export interface RateRule {
  /** The window is that many calls if this is set, and otherwise `windowMs` long. */
  readonly windowCalls?: number | undefined;
  readonly windowMs: number;
  readonly minimumCalls: number;
  readonly failureThreshold: number;
  readonly slowThreshold: number;
  readonly slowerThanMs: number;
}

export interface RedisEvent {
  readonly kind: RedisEventKind;
  readonly id: number;
}

export const REDIS_EVENT_KIND_NAMES = ['answered', 'unavailable', 'lost', 'recovered', 'warning', 'published', 'subscribed', 'pubSubRefused', 'leasesLost', 'busy', 'idle'] as const;
export type RedisEventKind = (typeof REDIS_EVENT_KIND_NAMES)[number];

export interface Refusal {
  readonly retryAfterMs: number;
  /** When a waiter would ask again, which may be sooner; 0 for when it is woken, and `Infinity` for never. */
  readonly recheckMs: number;
  readonly reason: RefusalReason;
  /** If the reason is `'limit'`, the index of that limit. */
  readonly limit: number;
}

export const REFUSAL_REASON_NAMES = ['queue', 'limit', 'paused', 'tooManyKeys'] as const;
export type RefusalReason = (typeof REFUSAL_REASON_NAMES)[number];

/** The answer to the release of a slot. */
export interface ReleaseAnswer {
  readonly isRefused: boolean;
  /** The waiter that got the slot. */
  readonly ticket?: number | undefined;
}

export interface RetryAnswer {
  /** Set if there is no retry. */
  readonly stoppedBy?: RetryLimit | undefined;
  readonly delayMs: number;
}

export const RETRY_LIMIT_NAMES = ['maxDuration', 'deadline'] as const;
export type RetryLimit = (typeof RETRY_LIMIT_NAMES)[number];

/** The answer to the release of a slot with a sample. */
export interface SampleAnswer {
  /** The waiter that got the slot. After a rise of the limit, `admitWaiter` gives the others. */
  readonly ticket?: number | undefined;
  readonly limit: number;
}

export const SAMPLE_KIND_NAMES = ['success', 'timeout', 'overload', 'inconclusive'] as const;
export type SampleKind = (typeof SAMPLE_KIND_NAMES)[number];

/** A setting that is left out stays as it is. */
export interface SettingsChange {
  readonly limit?: number | undefined;
  readonly periodMs?: number | undefined;
  readonly burst?: number | undefined;
  readonly initial?: number | undefined;
}

export interface Shard {
  readonly index: number;
  readonly count: number;
}

/** Whether a call may go on, or the timer must. */
export interface SheddingAnswer {
  readonly goesOn: boolean;
  readonly isOverloaded: boolean;
}

/** What became of a request at once. If it was neither sent nor answered, Redis is unavailable. */
export interface Submission {
  /** Set if the request was sent. The answer comes as an event with this id. */
  readonly id?: number | undefined;
  readonly isAnswered: boolean;
}

export interface TakeAnswer {
  /** The figures of the most restrictive limit, with the wait of the whole request. */
  readonly decision: LimitDecision;
  readonly refusal?: Refusal | undefined;
  /** Each limit's own decision, if there are several limits. */
  readonly limits?: readonly LimitDecision[] | undefined;
  /** On the store's clock. */
  readonly decidedAt: number;
}

export interface WindowCounts {
  readonly calls: number;
  readonly failures: number;
  readonly slowCalls: number;
}

export interface WindowRule {
  readonly durationMs: number;
  readonly rolling: boolean;
}

function codeOfAlgorithm(name: Algorithm): number {
  switch (name) {
    case 'tokenBucket': return 0;
    case 'gcra': return 1;
    case 'fixedWindow': return 2;
    case 'slidingWindow': return 3;
    case 'concurrency': return 4;
  }
}

function codeOfBackoffCurve(name: BackoffCurve): number {
  switch (name) {
    case 'constant': return 0;
    case 'linear': return 1;
    case 'exponential': return 2;
    case 'fullJitter': return 3;
    case 'equalJitter': return 4;
    case 'decorrelated': return 5;
    case 'decorrelatedV2': return 6;
  }
}

function codeOfCircuitRequestKind(name: CircuitRequestKind): number {
  switch (name) {
    case 'read': return 0;
    case 'admit': return 1;
    case 'success': return 2;
    case 'failure': return 3;
    case 'ignored': return 4;
    case 'enter': return 5;
    case 'restart': return 6;
    case 'setBreak': return 7;
    case 'trip': return 8;
  }
}

function codeOfCircuitState(name: CircuitState): number {
  switch (name) {
    case 'closed': return 0;
    case 'open': return 1;
    case 'halfOpen': return 2;
    case 'isolated': return 3;
  }
}

function codeOfPacing(name: Pacing): number {
  switch (name) {
    case 'exact': return 0;
    case 'catchUp': return 1;
    case 'reserve': return 2;
    case 'remoteExact': return 3;
  }
}

function codeOfSampleKind(name: SampleKind): number {
  switch (name) {
    case 'success': return 0;
    case 'timeout': return 1;
    case 'overload': return 2;
    case 'inconclusive': return 3;
  }
}

function readCacheInsertion(at: number): CacheInsertion {
  return {
    slot: operands[at]! | 0,
    hasEvicted: operands[at + 1] === 1,
  };
}

function readCharge(at: number): Charge {
  return {
    chargedAt: operands[at]!,
    refusal: operands[at + 1] === 0 ? undefined : readRefusal(at + 2),
  };
}

function readCircuitAnswer(at: number): CircuitAnswer {
  return {
    state: CIRCUIT_STATE_NAMES[operands[at]! | 0]!,
    before: CIRCUIT_STATE_NAMES[operands[at + 1]! | 0]!,
    deferred: operands[at + 2] === 0 ? undefined : CIRCUIT_STATE_NAMES[operands[at + 3]! | 0]!,
    ticket: operands[at + 4]!,
    oldestTicket: operands[at + 5]!,
    refusalMs: operands[at + 6] === 0 ? undefined : operands[at + 7]!,
    trips: operands[at + 8]!,
    healthy: operands[at + 9] === 1,
  };
}

function readCircuitCounts(at: number): CircuitCounts {
  return {
    state: CIRCUIT_STATE_NAMES[operands[at]! | 0]!,
    failures: operands[at + 1]!,
    window: readWindowCounts(at + 2),
    successes: operands[at + 5]!,
    probes: operands[at + 6]!,
    trips: operands[at + 7]!,
    retryAfterMs: operands[at + 8]!,
  };
}

function readCircuitSubmission(at: number): CircuitSubmission {
  return {
    status: operands[at] === 0 ? undefined : readCircuitAnswer(at + 1),
    submission: operands[at + 11] === 0 ? undefined : readSubmission(at + 12),
  };
}

function readCoreSettings(at: number): CoreSettings {
  return {
    limit: operands[at]!,
    periodMs: operands[at + 1]!,
    burst: operands[at + 2]!,
    initial: operands[at + 3]!,
  };
}

function readEntryAnswer(at: number): EntryAnswer {
  return {
    isRefused: operands[at] === 1,
    ticket: operands[at + 1] === 0 ? undefined : operands[at + 2]! | 0,
    dropped: operands[at + 3] === 0 ? undefined : operands[at + 4]! | 0,
  };
}

function readJoined(at: number): Joined {
  return {
    ticket: operands[at] === 0 ? undefined : operands[at + 1]! | 0,
    refusal: operands[at + 2] === 0 ? undefined : readRefusal(at + 3),
  };
}

function readLimitDecision(at: number): LimitDecision {
  return {
    allowed: operands[at] === 1,
    limit: operands[at + 1]!,
    remaining: operands[at + 2]!,
    retryAfterMs: operands[at + 3]!,
    resetMs: operands[at + 4]!,
  };
}

function readListOfCoreSettings(start: number): CoreSettings[] {
  const items = [];
  for (let at = start + 1; items.length < operands[start]!; at += 4) items.push(readCoreSettings(at));
  return items;
}

function readListOfLimitDecision(start: number): LimitDecision[] {
  const items = [];
  for (let at = start + 1; items.length < operands[start]!; at += 5) items.push(readLimitDecision(at));
  return items;
}

function readListOfnumber(start: number): number[] {
  const items = [];
  for (let at = start + 1; items.length < operands[start]!; at += 1) items.push(operands[at]!);
  return items;
}

function readMemoryCircuitAnswer(at: number): MemoryCircuitAnswer {
  return {
    circuit: readCircuitAnswer(at),
    foundTableFull: operands[at + 10] === 1,
  };
}

function readPrepaidAnswer(at: number): PrepaidAnswer {
  return {
    permits: operands[at]!,
    ms: operands[at + 1]!,
  };
}

function readQueueStep(at: number): QueueStep {
  return {
    kind: QUEUE_STEP_KIND_NAMES[operands[at]! | 0]!,
    id: operands[at + 1]!,
    ms: operands[at + 2]!,
    refusal: operands[at + 3] === 0 ? undefined : readRefusal(at + 4),
    costs: operands[at + 8] === 0 ? undefined : readListOfnumber(at + 9),
  };
}

function readRedisEvent(at: number): RedisEvent {
  return {
    kind: REDIS_EVENT_KIND_NAMES[operands[at]! | 0]!,
    id: operands[at + 1]! | 0,
  };
}

function readRefusal(at: number): Refusal {
  return {
    retryAfterMs: operands[at]!,
    recheckMs: operands[at + 1]!,
    reason: REFUSAL_REASON_NAMES[operands[at + 2]! | 0]!,
    limit: operands[at + 3]! | 0,
  };
}

function readReleaseAnswer(at: number): ReleaseAnswer {
  return {
    isRefused: operands[at] === 1,
    ticket: operands[at + 1] === 0 ? undefined : operands[at + 2]! | 0,
  };
}

function readRetryAnswer(at: number): RetryAnswer {
  return {
    stoppedBy: operands[at] === 0 ? undefined : RETRY_LIMIT_NAMES[operands[at + 1]! | 0]!,
    delayMs: operands[at + 2]!,
  };
}

function readSampleAnswer(at: number): SampleAnswer {
  return {
    ticket: operands[at] === 0 ? undefined : operands[at + 1]! | 0,
    limit: operands[at + 2]!,
  };
}

function readSheddingAnswer(at: number): SheddingAnswer {
  return {
    goesOn: operands[at] === 1,
    isOverloaded: operands[at + 1] === 1,
  };
}

function readSubmission(at: number): Submission {
  return {
    id: operands[at] === 0 ? undefined : operands[at + 1]! | 0,
    isAnswered: operands[at + 2] === 1,
  };
}

function readTakeAnswer(at: number): TakeAnswer {
  return {
    decision: readLimitDecision(at),
    refusal: operands[at + 5] === 0 ? undefined : readRefusal(at + 6),
    limits: operands[at + 10] === 0 ? undefined : readListOfLimitDecision(at + 11),
    decidedAt: operands[at + 52]!,
  };
}

function readWindowCounts(at: number): WindowCounts {
  return {
    calls: operands[at]!,
    failures: operands[at + 1]!,
    slowCalls: operands[at + 2]!,
  };
}

function writeBudgetRules(at: number, value: BudgetRules): void {
  operands[at] = value.ratio;
  operands[at + 1] = value.minPerSecond;
  operands[at + 2] = value.windowMs;
}

function writeCircuitRequest(at: number, value: CircuitRequest): void {
  operands[at] = codeOfCircuitRequestKind(value.kind);
  operands[at + 1] = value.ticket === undefined ? 0 : 1;
  if (value.ticket !== undefined) { operands[at + 2] = value.ticket; }
  operands[at + 3] = value.ms === undefined ? 0 : 1;
  if (value.ms !== undefined) { operands[at + 4] = value.ms; }
  operands[at + 5] = value.state === undefined ? 0 : 1;
  if (value.state !== undefined) { operands[at + 6] = codeOfCircuitState(value.state); }
}

function writeCircuitRules(at: number, value: CircuitRules): void {
  operands[at] = value.failureThreshold;
  operands[at + 1] = value.window === undefined ? 0 : 1;
  if (value.window !== undefined) { writeWindowRule(at + 2, value.window); }
  operands[at + 4] = value.rate === undefined ? 0 : 1;
  if (value.rate !== undefined) { writeRateRule(at + 5, value.rate); }
  operands[at + 12] = value.breakMs;
  operands[at + 13] = value.successThreshold;
  operands[at + 14] = value.maxProbes;
  operands[at + 15] = value.probeTimeoutMs;
}

function writeCircuitVote(at: number, value: CircuitVote): void {
  operands[at] = value.voter;
  operands[at + 1] = value.ticket;
  operands[at + 2] = value.lastsMs;
}

function writeCoreSettings(at: number, value: CoreSettings): void {
  operands[at] = value.limit;
  operands[at + 1] = value.periodMs;
  operands[at + 2] = value.burst;
  operands[at + 3] = value.initial;
}

function writeLimitBounds(at: number, value: LimitBounds): void {
  operands[at] = value.min;
  operands[at + 1] = value.max;
}

function writeLimitSpec(at: number, value: LimitSpec): void {
  operands[at] = codeOfAlgorithm(value.algorithm);
  writeCoreSettings(at + 1, value.settings);
  operands[at + 5] = value.segments;
}

function writeLimiterSettings(at: number, value: LimiterSettings): void {
  operands[at] = value.maxKeys;
  operands[at + 1] = value.reservedShare;
  operands[at + 2] = value.leaseMs;
}

function writeRateRule(at: number, value: RateRule): void {
  operands[at] = value.windowCalls === undefined ? 0 : 1;
  if (value.windowCalls !== undefined) { operands[at + 1] = value.windowCalls; }
  operands[at + 2] = value.windowMs;
  operands[at + 3] = value.minimumCalls;
  operands[at + 4] = value.failureThreshold;
  operands[at + 5] = value.slowThreshold;
  operands[at + 6] = value.slowerThanMs;
}

function writeSettingsChange(at: number, value: SettingsChange): void {
  operands[at] = value.limit === undefined ? 0 : 1;
  if (value.limit !== undefined) { operands[at + 1] = value.limit; }
  operands[at + 2] = value.periodMs === undefined ? 0 : 1;
  if (value.periodMs !== undefined) { operands[at + 3] = value.periodMs; }
  operands[at + 4] = value.burst === undefined ? 0 : 1;
  if (value.burst !== undefined) { operands[at + 5] = value.burst; }
  operands[at + 6] = value.initial === undefined ? 0 : 1;
  if (value.initial !== undefined) { operands[at + 7] = value.initial; }
}

function writeShard(at: number, value: Shard): void {
  operands[at] = value.index;
  operands[at + 1] = value.count;
}

function writeWindowRule(at: number, value: WindowRule): void {
  operands[at] = value.durationMs;
  operands[at + 1] = value.rolling ? 1 : 0;
}

/** The delays of a built-in backoff. */
export class BackoffCore {
  declare readonly handle: number;
  readonly #owner: object;

  constructor(curve: BackoffCurve, initialMs: number, maxMs: number, multiplier: number) {
    operands[0] = 0;
    operands[2] = codeOfBackoffCurve(curve);
    operands[3] = initialMs;
    operands[4] = maxMs;
    operands[5] = multiplier;
    run();
    this.handle = operands[1]! | 0;
    this.#owner = own(this.handle);
  }

  /** `attempt` may be any number, and `random` is in [0, 1). */
  delay(attempt: number, random: number): number {
    operands[0] = 1;
    operands[1] = this.handle;
    operands[2] = attempt;
    operands[3] = random;
    run();
    return operands[128]!;
  }

  /** Replaces the number that links one decorrelated delay to the next, and returns what it was. */
  swapJitterState(state: number | undefined): number | undefined {
    operands[0] = 2;
    operands[1] = this.handle;
    operands[2] = state === undefined ? 0 : 1;
    if (state !== undefined) { operands[3] = state; }
    run();
    return operands[128] === 0 ? undefined : operands[129]!;
  }
}

/** A circuit in memory: an unshared one, or one of a scope's. */
export class BreakerCore {
  declare readonly handle: number;
  readonly #owner: object;

  constructor(scope: MemoryScopeCore | undefined, name: string, rules: CircuitRules, now: number | undefined) {
    operands[0] = 32;
    operands[2] = scope === undefined ? 0 : 1;
    if (scope !== undefined) { operands[3] = scope.handle; }
    writeCircuitRules(4, rules);
    operands[20] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[21] = now; }
    run(name);
    this.handle = operands[1]! | 0;
    this.#owner = own(this.handle);
  }

  /** With `defer`, a change of state that time or an outcome calls for is reported and not made. */
  ask(request: CircuitRequest, defer: boolean, now: number | undefined): MemoryCircuitAnswer {
    operands[0] = 33;
    operands[1] = this.handle;
    writeCircuitRequest(2, request);
    operands[9] = defer ? 1 : 0;
    operands[10] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[11] = now; }
    run();
    return readMemoryCircuitAnswer(128);
  }

  /** For an unshared circuit, which keeps its state. */
  setRules(rules: CircuitRules): void {
    operands[0] = 34;
    operands[1] = this.handle;
    writeCircuitRules(2, rules);
    run();
  }

  /** Whether no sharer has changed the circuit since the last `ask`. */
  isCurrent(): boolean {
    operands[0] = 35;
    operands[1] = this.handle;
    run();
    return operands[128] === 1;
  }

  snapshot(now: number | undefined): CircuitCounts {
    operands[0] = 36;
    operands[1] = this.handle;
    operands[2] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[3] = now; }
    run();
    return readCircuitCounts(128);
  }
}

/** The budget that retries and hedges share. */
export class BudgetCore {
  declare readonly handle: number;
  readonly #owner: object;

  constructor(ratio: number, minPerSecond: number, windowMs: number) {
    operands[0] = 64;
    operands[2] = ratio;
    operands[3] = minPerSecond;
    operands[4] = windowMs;
    run();
    this.handle = operands[1]! | 0;
    this.#owner = own(this.handle);
  }

  /** Keeps the attempts that have been counted. */
  setRules(ratio: number, minPerSecond: number, windowMs: number): void {
    operands[0] = 65;
    operands[1] = this.handle;
    operands[2] = ratio;
    operands[3] = minPerSecond;
    operands[4] = windowMs;
    run();
  }

  /** Counts a first attempt. */
  deposit(now: number): void {
    operands[0] = 66;
    operands[1] = this.handle;
    operands[2] = now;
    run();
  }

  /** Counts a retry, if one is allowed. */
  withdraw(now: number): boolean {
    operands[0] = 67;
    operands[1] = this.handle;
    operands[2] = now;
    run();
    return operands[128] === 1;
  }

  /** How many retries it would allow. */
  balance(now: number): number {
    operands[0] = 68;
    operands[1] = this.handle;
    operands[2] = now;
    run();
    return operands[128]!;
  }
}

/** A limit on calls in flight, with a queue. */
export class BulkheadCore {
  declare readonly handle: number;
  readonly #owner: object;

  constructor(maxConcurrent: number, maxQueue: number) {
    operands[0] = 96;
    operands[2] = maxConcurrent;
    operands[3] = maxQueue;
    runExtended();
    this.handle = operands[1]! | 0;
    this.#owner = ownExtended(this.handle);
  }

  /**
   * Keeps the slots that are held and the waiters. With `bounds`, the limit finds its own
   * value, from the one that it has found so far. Returns the limit, and `admitWaiter` must follow.
   */
  resize(maxConcurrent: number, maxQueue: number, bounds: LimitBounds | undefined): number {
    operands[0] = 97;
    operands[1] = this.handle;
    operands[2] = maxConcurrent;
    operands[3] = maxQueue;
    operands[4] = bounds === undefined ? 0 : 1;
    if (bounds !== undefined) { writeLimitBounds(5, bounds); }
    runExtended();
    return operands[128]!;
  }

  /** For a call with no priority, tenant or cost. */
  enter(mayWait: boolean): EntryAnswer {
    operands[0] = 98;
    operands[1] = this.handle;
    operands[2] = mayWait ? 1 : 0;
    runExtended();
    return readEntryAnswer(128);
  }

  /** `priority` may be negative. */
  enterRanked(mayWait: boolean, priority: number, cost: number, tenant: string | undefined): EntryAnswer {
    operands[0] = 99;
    operands[1] = this.handle;
    operands[2] = mayWait ? 1 : 0;
    operands[3] = priority;
    operands[4] = cost;
    if (tenant === undefined) runExtended(); else runExtended(tenant);
    return readEntryAnswer(128);
  }

  /** Refused if no slot was held. */
  release(): ReleaseAnswer {
    operands[0] = 100;
    operands[1] = this.handle;
    runExtended();
    return readReleaseAnswer(128);
  }

  /** Like `release`, and adapts the limit to how the call ended. */
  releaseSampled(kind: SampleKind, latencyMs: number, now: number): SampleAnswer {
    operands[0] = 101;
    operands[1] = this.handle;
    operands[2] = codeOfSampleKind(kind);
    operands[3] = latencyMs;
    operands[4] = now;
    runExtended();
    return readSampleAnswer(128);
  }

  /** Gives a free slot to the next waiter, if there are both. */
  admitWaiter(): number | undefined {
    operands[0] = 102;
    operands[1] = this.handle;
    runExtended();
    return operands[128] === 0 ? undefined : operands[129]! | 0;
  }

  /** Takes a waiter out of the queue. */
  cancel(ticket: number): void {
    operands[0] = 103;
    operands[1] = this.handle;
    operands[2] = ticket;
    runExtended();
  }

  active(): number {
    operands[0] = 104;
    operands[1] = this.handle;
    runExtended();
    return operands[128]! | 0;
  }

  queued(): number {
    operands[0] = 105;
    operands[1] = this.handle;
    runExtended();
    return operands[128]! | 0;
  }
}

/** A cache's expiry and eviction. Its time is the last `now` that `takeExpired` was given. */
export class CacheCore {
  declare readonly handle: number;
  readonly #owner: object;

  constructor(maxEntries: number) {
    operands[0] = 128;
    operands[2] = maxEntries;
    runExtended();
    this.handle = operands[1]! | 0;
    this.#owner = ownExtended(this.handle);
  }

  /** Counts a use of each of the `used` slots, and then makes room for a new key. */
  insert(hash: number, ttlMs: number, used: readonly number[]): CacheInsertion {
    operands[0] = 129;
    operands[1] = this.handle;
    operands[2] = hash;
    operands[3] = ttlMs;
    operands[4] = used.length;
    for (let i = 0, at = 5; i < used.length && i < 64; i++, at += 1) { operands[at] = used[i]!; }
    runExtended();
    return readCacheInsertion(128);
  }

  touch(used: readonly number[]): void {
    operands[0] = 130;
    operands[1] = this.handle;
    operands[2] = used.length;
    for (let i = 0, at = 3; i < used.length && i < 64; i++, at += 1) { operands[at] = used[i]!; }
    runExtended();
  }

  setTtl(slot: number, ttlMs: number): void {
    operands[0] = 131;
    operands[1] = this.handle;
    operands[2] = slot;
    operands[3] = ttlMs;
    runExtended();
  }

  remove(slot: number): void {
    operands[0] = 132;
    operands[1] = this.handle;
    operands[2] = slot;
    runExtended();
  }

  /** Removes one expired entry, and returns its slot. */
  takeExpired(now: number): number | undefined {
    operands[0] = 133;
    operands[1] = this.handle;
    operands[2] = now;
    runExtended();
    return operands[128] === 0 ? undefined : operands[129]! | 0;
  }

  isExpired(slot: number): boolean {
    operands[0] = 134;
    operands[1] = this.handle;
    operands[2] = slot;
    runExtended();
    return operands[128] === 1;
  }

  hasExpiries(): boolean {
    operands[0] = 135;
    operands[1] = this.handle;
    runExtended();
    return operands[128] === 1;
  }
}

/** Chooses the calls to inject a fault into. A seed may be any number. */
export class ChaosCore {
  declare readonly handle: number;
  readonly #owner: object;

  constructor(rate: number, seed: number | undefined) {
    operands[0] = 160;
    operands[2] = rate;
    operands[3] = seed === undefined ? 0 : 1;
    if (seed !== undefined) { operands[4] = seed; }
    run();
    this.handle = operands[1]! | 0;
    this.#owner = own(this.handle);
  }

  /** `random` is in [0, 1), and is used only with no seed. */
  injects(random: number): boolean {
    operands[0] = 161;
    operands[1] = this.handle;
    operands[2] = random;
    run();
    return operands[128] === 1;
  }
}

/** The schedule of hedges. */
export class HedgingCore {
  declare readonly handle: number;
  readonly #owner: object;

  constructor(fixedDelayMs: number, maxHedges: number, percentile: number | undefined) {
    operands[0] = 192;
    operands[2] = fixedDelayMs;
    operands[3] = maxHedges;
    operands[4] = percentile === undefined ? 0 : 1;
    if (percentile !== undefined) { operands[5] = percentile; }
    run();
    this.handle = operands[1]! | 0;
    this.#owner = own(this.handle);
  }

  /** The delay for a call that starts now. */
  delayMs(): number {
    operands[0] = 193;
    operands[1] = this.handle;
    run();
    return operands[128]!;
  }

  /** Records how long a first attempt took, or had run when a hedge cut it short. */
  record(firstAttemptMs: number): void {
    operands[0] = 194;
    operands[1] = this.handle;
    operands[2] = firstAttemptMs;
    run();
  }

  /** When the next attempt is due, counted from the start of attempt `anchor`, if there is one more. */
  nextDueMs(started: number, anchor: number, delayMs: number): number | undefined {
    operands[0] = 195;
    operands[1] = this.handle;
    operands[2] = started;
    operands[3] = anchor;
    operands[4] = delayMs;
    run();
    return operands[128] === 0 ? undefined : operands[129]!;
  }
}

/**
 * A limiter in memory: an unshared one, or one of a scope's. A caller behind its own thread's
 * waiters has a `priority` of `-Infinity`.
 */
export class LimiterCore {
  declare readonly handle: number;
  readonly #owner: object;

  constructor(scope: MemoryScopeCore | undefined, name: string, kind: string, limits: readonly LimitSpec[], settings: LimiterSettings, now: number | undefined) {
    operands[0] = 224;
    operands[2] = scope === undefined ? 0 : 1;
    if (scope !== undefined) { operands[3] = scope.handle; }
    operands[4] = limits.length;
    for (let i = 0, at = 5; i < limits.length && i < 8; i++, at += 6) { writeLimitSpec(at, limits[i]!); }
    writeLimiterSettings(53, settings);
    operands[56] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[57] = now; }
    runExtended(name, kind);
    this.handle = operands[1]! | 0;
    this.#owner = ownExtended(this.handle);
  }

  take(key: string | undefined, priority: number, now: number | undefined, costs: readonly number[]): TakeAnswer {
    operands[0] = 225;
    operands[1] = this.handle;
    operands[2] = priority;
    operands[3] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[4] = now; }
    operands[5] = costs.length;
    for (let i = 0, at = 6; i < costs.length && i < 8; i++, at += 1) { operands[at] = costs[i]!; }
    if (key === undefined) runExtended(); else runExtended(key);
    return readTakeAnswer(128);
  }

  /** What `take` would answer, with nothing spent. */
  peek(key: string | undefined, priority: number, now: number | undefined, costs: readonly number[]): TakeAnswer {
    operands[0] = 226;
    operands[1] = this.handle;
    operands[2] = priority;
    operands[3] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[4] = now; }
    operands[5] = costs.length;
    for (let i = 0, at = 6; i < costs.length && i < 8; i++, at += 1) { operands[at] = costs[i]!; }
    if (key === undefined) runExtended(); else runExtended(key);
    return readTakeAnswer(128);
  }

  /** A cheaper `take`, which gives only the refusal. */
  acquire(key: string | undefined, priority: number, now: number | undefined, costs: readonly number[]): Refusal | undefined {
    operands[0] = 227;
    operands[1] = this.handle;
    operands[2] = priority;
    operands[3] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[4] = now; }
    operands[5] = costs.length;
    for (let i = 0, at = 6; i < costs.length && i < 8; i++, at += 1) { operands[at] = costs[i]!; }
    if (key === undefined) runExtended(); else runExtended(key);
    return operands[128] === 0 ? undefined : readRefusal(129);
  }

  /** Like `acquire`, with the time that `correct` needs. */
  charge(key: string | undefined, priority: number, now: number | undefined, costs: readonly number[]): Charge {
    operands[0] = 228;
    operands[1] = this.handle;
    operands[2] = priority;
    operands[3] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[4] = now; }
    operands[5] = costs.length;
    for (let i = 0, at = 6; i < costs.length && i < 8; i++, at += 1) { operands[at] = costs[i]!; }
    if (key === undefined) runExtended(); else runExtended(key);
    return readCharge(128);
  }

  /** Frees a lease's slots and corrects its charge. `costs` has each limit's charge, then each actual cost. */
  correct(key: string | undefined, chargedAt: number, now: number | undefined, costs: readonly number[]): void {
    operands[0] = 229;
    operands[1] = this.handle;
    operands[2] = chargedAt;
    operands[3] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[4] = now; }
    operands[5] = costs.length;
    for (let i = 0, at = 6; i < costs.length && i < 16; i++, at += 1) { operands[at] = costs[i]!; }
    if (key === undefined) runExtended(); else runExtended(key);
  }

  /** Leaves no limit with more than its entry. */
  lowerTo(key: string | undefined, remaining: readonly number[], now: number | undefined): void {
    operands[0] = 230;
    operands[1] = this.handle;
    operands[2] = remaining.length;
    for (let i = 0, at = 3; i < remaining.length && i < 8; i++, at += 1) { operands[at] = remaining[i]!; }
    operands[11] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[12] = now; }
    if (key === undefined) runExtended(); else runExtended(key);
  }

  /** Answers the queue's ask for that key. */
  serve(key: string | undefined, queue: WaitQueueCore, keyId: number, now: number | undefined): void {
    operands[0] = 231;
    operands[1] = this.handle;
    operands[2] = queue.handle;
    operands[3] = keyId;
    operands[4] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[5] = now; }
    if (key === undefined) runExtended(); else runExtended(key);
  }

  /** Whether no key of an unshared limiter owes anything or is paused. */
  isIdle(now: number | undefined): boolean {
    operands[0] = 232;
    operands[1] = this.handle;
    operands[2] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[3] = now; }
    runExtended();
    return operands[128] === 1;
  }

  /** For the calls without a key. */
  prepay(now: number | undefined): PrepaidAnswer {
    operands[0] = 233;
    operands[1] = this.handle;
    operands[2] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[3] = now; }
    runExtended();
    return readPrepaidAnswer(128);
  }

  /** A cost may be negative. */
  adjust(key: string | undefined, costs: readonly number[], now: number | undefined): void {
    operands[0] = 234;
    operands[1] = this.handle;
    operands[2] = costs.length;
    for (let i = 0, at = 3; i < costs.length && i < 8; i++, at += 1) { operands[at] = costs[i]!; }
    operands[11] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[12] = now; }
    if (key === undefined) runExtended(); else runExtended(key);
  }

  pause(key: string | undefined, ms: number, now: number | undefined): void {
    operands[0] = 235;
    operands[1] = this.handle;
    operands[2] = ms;
    operands[3] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[4] = now; }
    if (key === undefined) runExtended(); else runExtended(key);
  }

  reset(key: string | undefined, now: number | undefined): void {
    operands[0] = 236;
    operands[1] = this.handle;
    operands[2] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[3] = now; }
    if (key === undefined) runExtended(); else runExtended(key);
  }

  configure(changes: readonly SettingsChange[], now: number | undefined): void {
    operands[0] = 237;
    operands[1] = this.handle;
    operands[2] = changes.length;
    for (let i = 0, at = 3; i < changes.length && i < 8; i++, at += 8) { writeSettingsChange(at, changes[i]!); }
    operands[67] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[68] = now; }
    runExtended();
  }

  giveUpTurn(key: string | undefined, since: number, now: number | undefined): void {
    operands[0] = 238;
    operands[1] = this.handle;
    operands[2] = since;
    operands[3] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[4] = now; }
    if (key === undefined) runExtended(); else runExtended(key);
  }

  /** The settings in force for the key. */
  settings(key: string | undefined, now: number | undefined): readonly CoreSettings[] {
    operands[0] = 239;
    operands[1] = this.handle;
    operands[2] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[3] = now; }
    if (key === undefined) runExtended(); else runExtended(key);
    return readListOfCoreSettings(128);
  }
}

/** Decides whether to try again, and after how long. */
export class RetryCore {
  declare readonly handle: number;
  readonly #owner: object;

  constructor(maxAttempts: number, maxDurationMs: number, maxHintMs: number) {
    operands[0] = 256;
    operands[2] = maxAttempts;
    operands[3] = maxDurationMs;
    operands[4] = maxHintMs;
    run();
    this.handle = operands[1]! | 0;
    this.#owner = own(this.handle);
  }

  mayStart(elapsedMs: number): boolean {
    operands[0] = 257;
    operands[1] = this.handle;
    operands[2] = elapsedMs;
    run();
    return operands[128] === 1;
  }

  hasRetryAfter(attempt: number): boolean {
    operands[0] = 258;
    operands[1] = this.handle;
    operands[2] = attempt;
    run();
    return operands[128] === 1;
  }

  /** A hint replaces the backoff. Any of the numbers may be `NaN` or negative. */
  decide(backoffMs: number, hintMs: number | undefined, elapsedMs: number, timeLeftMs: number, waitsInFull: boolean): RetryAnswer {
    operands[0] = 259;
    operands[1] = this.handle;
    operands[2] = backoffMs;
    operands[3] = hintMs === undefined ? 0 : 1;
    if (hintMs !== undefined) { operands[4] = hintMs; }
    operands[5] = elapsedMs;
    operands[6] = timeLeftMs;
    operands[7] = waitsInFull ? 1 : 0;
    run();
    return readRetryAnswer(128);
  }
}

/** Refuses calls while the event loop is overloaded. */
export class SheddingCore {
  declare readonly handle: number;
  readonly #owner: object;

  constructor(maxDelayMs: number) {
    operands[0] = 288;
    operands[2] = maxDelayMs;
    runExtended();
    this.handle = operands[1]! | 0;
    this.#owner = ownExtended(this.handle);
  }

  /** Forgets everything, and returns the time between ticks. */
  start(now: number): number {
    operands[0] = 289;
    operands[1] = this.handle;
    operands[2] = now;
    runExtended();
    return operands[128]!;
  }

  /** `priority` may be negative. */
  admit(priority: number, now: number): SheddingAnswer {
    operands[0] = 290;
    operands[1] = this.handle;
    operands[2] = priority;
    operands[3] = now;
    runExtended();
    return readSheddingAnswer(128);
  }

  tick(now: number): SheddingAnswer {
    operands[0] = 291;
    operands[1] = this.handle;
    operands[2] = now;
    runExtended();
    return readSheddingAnswer(128);
  }

  /** How late the latest tick was. */
  delayMs(): number {
    operands[0] = 292;
    operands[1] = this.handle;
    runExtended();
    return operands[128]!;
  }
}

/** Client-side throttling. */
export class ThrottleCore {
  declare readonly handle: number;
  readonly #owner: object;

  constructor(ratio: number, windowMs: number) {
    operands[0] = 320;
    operands[2] = ratio;
    operands[3] = windowMs;
    run();
    this.handle = operands[1]! | 0;
    this.#owner = own(this.handle);
  }

  /** If it refuses the call, the probability with which it did. */
  refuse(random: number, now: number): number | undefined {
    operands[0] = 321;
    operands[1] = this.handle;
    operands[2] = random;
    operands[3] = now;
    run();
    return operands[128] === 0 ? undefined : operands[129]!;
  }

  /** Counts a call that was sent, as it ends. */
  record(isAccepted: boolean, now: number): void {
    operands[0] = 322;
    operands[1] = this.handle;
    operands[2] = isAccepted ? 1 : 0;
    operands[3] = now;
    run();
  }

  probability(now: number): number {
    operands[0] = 323;
    operands[1] = this.handle;
    operands[2] = now;
    run();
    return operands[128]!;
  }
}

/**
 * The waiters of one limiter in one thread. JS gives each key a number for as long as it has waiters.
 * Without a `now`, the queue follows the host's clock.
 */
export class WaitQueueCore {
  declare readonly handle: number;
  readonly #owner: object;

  constructor(maxWaiters: number, pacing: Pacing, isShared: boolean, hasSlots: boolean) {
    operands[0] = 352;
    operands[2] = maxWaiters;
    operands[3] = codeOfPacing(pacing);
    operands[4] = isShared ? 1 : 0;
    operands[5] = hasSlots ? 1 : 0;
    runExtended();
    this.handle = operands[1]! | 0;
    this.#owner = ownExtended(this.handle);
  }

  /** The time on the queue's clock, from which a deadline is counted. */
  time(now: number | undefined): number {
    operands[0] = 353;
    operands[1] = this.handle;
    operands[2] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[3] = now; }
    runExtended();
    return operands[128]!;
  }

  /** A full queue may drop another waiter, so `pendingStep` must follow. */
  join(tenant: string | undefined, keyId: number, priority: number, deadline: number, now: number | undefined, costs: readonly number[]): Joined {
    operands[0] = 354;
    operands[1] = this.handle;
    operands[2] = keyId;
    operands[3] = priority;
    operands[4] = deadline;
    operands[5] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[6] = now; }
    operands[7] = costs.length;
    for (let i = 0, at = 8; i < costs.length && i < 8; i++, at += 1) { operands[at] = costs[i]!; }
    if (tenant === undefined) runExtended(); else runExtended(tenant);
    return readJoined(128);
  }

  /** Whether a caller of that priority goes before all the key's waiters. */
  isOvertaken(keyId: number, priority: number): boolean {
    operands[0] = 355;
    operands[1] = this.handle;
    operands[2] = keyId;
    operands[3] = priority;
    runExtended();
    return operands[128] === 1;
  }

  leave(ticket: number, now: number | undefined): void {
    operands[0] = 356;
    operands[1] = this.handle;
    operands[2] = ticket;
    operands[3] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[4] = now; }
    runExtended();
  }

  /** Asks again for that key, or for every key. After a pause, reserved permits are given up too. */
  wake(keyId: number | undefined, isPaused: boolean, now: number | undefined): void {
    operands[0] = 357;
    operands[1] = this.handle;
    operands[2] = keyId === undefined ? 0 : 1;
    if (keyId !== undefined) { operands[3] = keyId; }
    operands[4] = isPaused ? 1 : 0;
    operands[5] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[6] = now; }
    runExtended();
  }

  timerFired(now: number | undefined): void {
    operands[0] = 358;
    operands[1] = this.handle;
    operands[2] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[3] = now; }
    runExtended();
  }

  nextStep(now: number | undefined): QueueStep | undefined {
    operands[0] = 359;
    operands[1] = this.handle;
    operands[2] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[3] = now; }
    runExtended();
    return operands[128] === 0 ? undefined : readQueueStep(129);
  }

  /** A step that has been decided already. It is never an ask. */
  pendingStep(): QueueStep | undefined {
    operands[0] = 360;
    operands[1] = this.handle;
    runExtended();
    return operands[128] === 0 ? undefined : readQueueStep(129);
  }

  /** Answers an ask for its first waiter alone: 0 for a permit, and otherwise how long to wait. */
  answerFirst(keyId: number, waitMs: number, now: number | undefined): void {
    operands[0] = 361;
    operands[1] = this.handle;
    operands[2] = keyId;
    operands[3] = waitMs;
    operands[4] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[5] = now; }
    runExtended();
  }

  /** The ask for that key has thrown. */
  fail(keyId: number, now: number | undefined): void {
    operands[0] = 362;
    operands[1] = this.handle;
    operands[2] = keyId;
    operands[3] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[4] = now; }
    runExtended();
  }

  /** The wait of the key's first waiter. */
  waitOf(keyId: number, now: number | undefined): Refusal {
    operands[0] = 363;
    operands[1] = this.handle;
    operands[2] = keyId;
    operands[3] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[4] = now; }
    runExtended();
    return readRefusal(128);
  }

  waiting(): number {
    operands[0] = 364;
    operands[1] = this.handle;
    runExtended();
    return operands[128]! | 0;
  }
}

/** A process's or a host's scope. */
export class MemoryScopeCore {
  declare readonly handle: number;
  readonly #owner: object;

  constructor(handle: number) {
    this.handle = handle;
    this.#owner = own(handle);
  }

  /** Deletes the scope's state, for every sharer. */
  remove(): void {
    operands[0] = 384;
    operands[1] = this.handle;
    run();
  }
}

/** A retry budget in a process's or a host's scope. */
export class SharedBudgetCore {
  declare readonly handle: number;
  readonly #owner: object;

  constructor(scope: MemoryScopeCore | undefined, name: string, rules: BudgetRules, now: number | undefined) {
    operands[0] = 416;
    operands[2] = scope === undefined ? 0 : 1;
    if (scope !== undefined) { operands[3] = scope.handle; }
    writeBudgetRules(4, rules);
    operands[7] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[8] = now; }
    run(name);
    this.handle = operands[1]! | 0;
    this.#owner = own(this.handle);
  }

  deposit(now: number | undefined): void {
    operands[0] = 417;
    operands[1] = this.handle;
    operands[2] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[3] = now; }
    run();
  }

  withdraw(now: number | undefined): boolean {
    operands[0] = 418;
    operands[1] = this.handle;
    operands[2] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[3] = now; }
    run();
    return operands[128] === 1;
  }

  balance(now: number | undefined): number {
    operands[0] = 419;
    operands[1] = this.handle;
    operands[2] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[3] = now; }
    run();
    return operands[128]!;
  }
}

/** A breaker's votes in a process's or a host's scope. */
export class VotesCore {
  declare readonly handle: number;
  readonly #owner: object;

  constructor(scope: MemoryScopeCore | undefined, name: string) {
    operands[0] = 448;
    operands[2] = scope === undefined ? 0 : 1;
    if (scope !== undefined) { operands[3] = scope.handle; }
    run(name);
    this.handle = operands[1]! | 0;
    this.#owner = own(this.handle);
  }

  /** Returns how many sharers agree. */
  cast(vote: CircuitVote, now: number | undefined): number {
    operands[0] = 449;
    operands[1] = this.handle;
    writeCircuitVote(2, vote);
    operands[5] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[6] = now; }
    run();
    return operands[128]!;
  }
}

export class RedisScopeCore {
  declare readonly handle: number;
  readonly #owner: object;

  constructor(handle: number) {
    this.handle = handle;
    this.#owner = own(handle);
  }

  nextEvent(): RedisEvent {
    operands[0] = 480;
    operands[1] = this.handle;
    run();
    return readRedisEvent(128);
  }

  /** Refuses new requests. */
  close(): void {
    operands[0] = 481;
    operands[1] = this.handle;
    run();
  }

  /** Requests that are still in flight get no answer. */
  disconnect(): void {
    operands[0] = 482;
    operands[1] = this.handle;
    run();
  }
}

/** A circuit in Redis. */
export class RedisBreakerCore {
  declare readonly handle: number;
  readonly #owner: object;

  constructor(scope: RedisScopeCore, name: string, rules: CircuitRules) {
    operands[0] = 512;
    operands[2] = scope.handle;
    writeCircuitRules(3, rules);
    run(name);
    this.handle = operands[1]! | 0;
    this.#owner = own(this.handle);
  }

  ask(request: CircuitRequest, now: number | undefined): CircuitSubmission {
    operands[0] = 513;
    operands[1] = this.handle;
    writeCircuitRequest(2, request);
    operands[9] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[10] = now; }
    run();
    return readCircuitSubmission(128);
  }

  takeAnswer(): CircuitAnswer {
    operands[0] = 514;
    operands[1] = this.handle;
    run();
    return readCircuitAnswer(128);
  }

  /** Only for an admission. True if it had not been sent, and so gets no answer. */
  cancel(id: number): boolean {
    operands[0] = 515;
    operands[1] = this.handle;
    operands[2] = id;
    run();
    return operands[128] === 1;
  }

  /** The counts as last seen. */
  snapshot(now: number | undefined): CircuitCounts {
    operands[0] = 516;
    operands[1] = this.handle;
    operands[2] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[3] = now; }
    run();
    return readCircuitCounts(128);
  }
}

/** A retry budget in Redis. */
export class RedisBudgetCore {
  declare readonly handle: number;
  readonly #owner: object;

  constructor(scope: RedisScopeCore, name: string, rules: BudgetRules) {
    operands[0] = 544;
    operands[2] = scope.handle;
    writeBudgetRules(3, rules);
    run(name);
    this.handle = operands[1]! | 0;
    this.#owner = own(this.handle);
  }

  /** Counts a first attempt, and sends nothing. */
  deposit(now: number | undefined): void {
    operands[0] = 545;
    operands[1] = this.handle;
    operands[2] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[3] = now; }
    run();
  }

  /** Sends the first attempts in the background. The answer means nothing. */
  report(now: number | undefined): Submission {
    operands[0] = 546;
    operands[1] = this.handle;
    operands[2] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[3] = now; }
    run();
    return readSubmission(128);
  }

  withdraw(now: number | undefined): Submission {
    operands[0] = 547;
    operands[1] = this.handle;
    operands[2] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[3] = now; }
    run();
    return readSubmission(128);
  }

  /** Decides by what was last seen, and so is always answered. */
  withdrawAtOnce(now: number | undefined): Submission {
    operands[0] = 548;
    operands[1] = this.handle;
    operands[2] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[3] = now; }
    run();
    return readSubmission(128);
  }

  takeAnswer(): boolean {
    operands[0] = 549;
    operands[1] = this.handle;
    run();
    return operands[128] === 1;
  }

  /** As last seen. */
  balance(now: number | undefined): number {
    operands[0] = 550;
    operands[1] = this.handle;
    operands[2] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[3] = now; }
    run();
    return operands[128]!;
  }
}

/** A breaker's votes in Redis. */
export class RedisVotesCore {
  declare readonly handle: number;
  readonly #owner: object;

  constructor(scope: RedisScopeCore, name: string) {
    operands[0] = 576;
    operands[2] = scope.handle;
    run(name);
    this.handle = operands[1]! | 0;
    this.#owner = own(this.handle);
  }

  cast(vote: CircuitVote, now: number | undefined): Submission {
    operands[0] = 577;
    operands[1] = this.handle;
    writeCircuitVote(2, vote);
    operands[5] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[6] = now; }
    run();
    return readSubmission(128);
  }

  /** How many sharers agree. */
  takeAnswer(): number {
    operands[0] = 578;
    operands[1] = this.handle;
    run();
    return operands[128]!;
  }
}

/** A limiter in Redis, or one shard of it, with the operations of `LimiterCore`. */
export class RedisLimiterCore {
  declare readonly handle: number;
  readonly #owner: object;

  constructor(scope: RedisScopeCore, name: string, kind: string, limits: readonly LimitSpec[], settings: LimiterSettings, shard: Shard | undefined, now: number | undefined) {
    operands[0] = 608;
    operands[2] = scope.handle;
    operands[3] = limits.length;
    for (let i = 0, at = 4; i < limits.length && i < 8; i++, at += 6) { writeLimitSpec(at, limits[i]!); }
    writeLimiterSettings(52, settings);
    operands[55] = shard === undefined ? 0 : 1;
    if (shard !== undefined) { writeShard(56, shard); }
    operands[58] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[59] = now; }
    run(name, kind);
    this.handle = operands[1]! | 0;
    this.#owner = own(this.handle);
  }

  take(key: string | undefined, priority: number, now: number | undefined, costs: readonly number[]): Submission {
    operands[0] = 609;
    operands[1] = this.handle;
    operands[2] = priority;
    operands[3] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[4] = now; }
    operands[5] = costs.length;
    for (let i = 0, at = 6; i < costs.length && i < 8; i++, at += 1) { operands[at] = costs[i]!; }
    if (key === undefined) run(); else run(key);
    return readSubmission(128);
  }

  peek(key: string | undefined, priority: number, now: number | undefined, costs: readonly number[]): Submission {
    operands[0] = 610;
    operands[1] = this.handle;
    operands[2] = priority;
    operands[3] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[4] = now; }
    operands[5] = costs.length;
    for (let i = 0, at = 6; i < costs.length && i < 8; i++, at += 1) { operands[at] = costs[i]!; }
    if (key === undefined) run(); else run(key);
    return readSubmission(128);
  }

  /** Sends the queue's ask for that key. `takeServed` gives the answer to the queue. */
  serve(key: string | undefined, queue: WaitQueueCore, keyId: number, now: number | undefined): Submission {
    operands[0] = 611;
    operands[1] = this.handle;
    operands[2] = queue.handle;
    operands[3] = keyId;
    operands[4] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[5] = now; }
    if (key === undefined) run(); else run(key);
    return readSubmission(128);
  }

  adjust(key: string | undefined, costs: readonly number[], now: number | undefined): Submission {
    operands[0] = 612;
    operands[1] = this.handle;
    operands[2] = costs.length;
    for (let i = 0, at = 3; i < costs.length && i < 8; i++, at += 1) { operands[at] = costs[i]!; }
    operands[11] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[12] = now; }
    if (key === undefined) run(); else run(key);
    return readSubmission(128);
  }

  correct(key: string | undefined, chargedAt: number, now: number | undefined, costs: readonly number[]): Submission {
    operands[0] = 613;
    operands[1] = this.handle;
    operands[2] = chargedAt;
    operands[3] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[4] = now; }
    operands[5] = costs.length;
    for (let i = 0, at = 6; i < costs.length && i < 16; i++, at += 1) { operands[at] = costs[i]!; }
    if (key === undefined) run(); else run(key);
    return readSubmission(128);
  }

  lowerTo(key: string | undefined, remaining: readonly number[], now: number | undefined): Submission {
    operands[0] = 614;
    operands[1] = this.handle;
    operands[2] = remaining.length;
    for (let i = 0, at = 3; i < remaining.length && i < 8; i++, at += 1) { operands[at] = remaining[i]!; }
    operands[11] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[12] = now; }
    if (key === undefined) run(); else run(key);
    return readSubmission(128);
  }

  pause(key: string | undefined, ms: number, now: number | undefined): Submission {
    operands[0] = 615;
    operands[1] = this.handle;
    operands[2] = ms;
    operands[3] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[4] = now; }
    if (key === undefined) run(); else run(key);
    return readSubmission(128);
  }

  reset(key: string | undefined, now: number | undefined): Submission {
    operands[0] = 616;
    operands[1] = this.handle;
    operands[2] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[3] = now; }
    if (key === undefined) run(); else run(key);
    return readSubmission(128);
  }

  configure(changes: readonly SettingsChange[], now: number | undefined): Submission {
    operands[0] = 617;
    operands[1] = this.handle;
    operands[2] = changes.length;
    for (let i = 0, at = 3; i < changes.length && i < 8; i++, at += 8) { writeSettingsChange(at, changes[i]!); }
    operands[67] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[68] = now; }
    run();
    return readSubmission(128);
  }

  giveUpTurn(key: string | undefined, since: number, now: number | undefined): Submission {
    operands[0] = 618;
    operands[1] = this.handle;
    operands[2] = since;
    operands[3] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[4] = now; }
    if (key === undefined) run(); else run(key);
    return readSubmission(128);
  }

  /** A `ttlMs` of 0 clears the override. */
  setOverride(key: string | undefined, changes: readonly SettingsChange[], ttlMs: number, now: number | undefined): Submission {
    operands[0] = 619;
    operands[1] = this.handle;
    operands[2] = changes.length;
    for (let i = 0, at = 3; i < changes.length && i < 8; i++, at += 8) { writeSettingsChange(at, changes[i]!); }
    operands[67] = ttlMs;
    operands[68] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[69] = now; }
    if (key === undefined) run(); else run(key);
    return readSubmission(128);
  }

  /** Reads one page of the overrides. The first cursor is "0". */
  listOverrides(cursor: string, now: number | undefined): Submission {
    operands[0] = 620;
    operands[1] = this.handle;
    operands[2] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[3] = now; }
    run(cursor);
    return readSubmission(128);
  }

  /** Makes one page of the records last as long as they owe under the settings in force. */
  keepRecords(cursor: string, now: number | undefined): Submission {
    operands[0] = 621;
    operands[1] = this.handle;
    operands[2] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[3] = now; }
    run(cursor);
    return readSubmission(128);
  }

  readUse(key: string | undefined, now: number | undefined): Submission {
    operands[0] = 622;
    operands[1] = this.handle;
    operands[2] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[3] = now; }
    if (key === undefined) run(); else run(key);
    return readSubmission(128);
  }

  /** Stores the name's kind, and fails if a sharer has stored another. */
  claimName(now: number | undefined): Submission {
    operands[0] = 623;
    operands[1] = this.handle;
    operands[2] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[3] = now; }
    run();
    return readSubmission(128);
  }

  /** Only a take and a peek have an answer, but any request may have an error to throw. */
  takeAnswer(): TakeAnswer | undefined {
    operands[0] = 624;
    operands[1] = this.handle;
    run();
    return operands[128] === 0 ? undefined : readTakeAnswer(129);
  }

  takeServed(queue: WaitQueueCore, keyId: number, now: number | undefined): void {
    operands[0] = 625;
    operands[1] = this.handle;
    operands[2] = queue.handle;
    operands[3] = keyId;
    operands[4] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[5] = now; }
    run();
  }

  /** True if the request had not been sent, and so gets no answer. */
  cancel(id: number): boolean {
    operands[0] = 626;
    operands[1] = this.handle;
    operands[2] = id;
    run();
    return operands[128] === 1;
  }

  /** The settings in force for the key, as last seen. */
  settings(key: string | undefined, now: number | undefined): readonly CoreSettings[] {
    operands[0] = 627;
    operands[1] = this.handle;
    operands[2] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[3] = now; }
    if (key === undefined) run(); else run(key);
    return readListOfCoreSettings(128);
  }

  /** The refusal of a cost that no wait can make fit, under the settings as last seen. */
  refusalForEver(key: string | undefined, now: number | undefined, costs: readonly number[]): Refusal | undefined {
    operands[0] = 628;
    operands[1] = this.handle;
    operands[2] = now === undefined ? 0 : 1;
    if (now !== undefined) { operands[3] = now; }
    operands[4] = costs.length;
    for (let i = 0, at = 5; i < costs.length && i < 8; i++, at += 1) { operands[at] = costs[i]!; }
    if (key === undefined) run(); else run(key);
    return operands[128] === 0 ? undefined : readRefusal(129);
  }

  /** How long past its deadline a caller should wait for an answer. Unknown until Redis has answered once. */
  answerAllowanceMs(): number | undefined {
    operands[0] = 629;
    operands[1] = this.handle;
    run();
    return operands[128] === 0 ? undefined : operands[129]!;
  }

  /** Whether Redis may no longer count the slots of that lease. */
  isLost(key: string | undefined, chargedAt: number, costs: readonly number[]): boolean {
    operands[0] = 630;
    operands[1] = this.handle;
    operands[2] = chargedAt;
    operands[3] = costs.length;
    for (let i = 0, at = 4; i < costs.length && i < 8; i++, at += 1) { operands[at] = costs[i]!; }
    if (key === undefined) run(); else run(key);
    return operands[128] === 1;
  }

  /** The `id` of the `published` events on which the key's waiters should ask again. */
  topicOf(key: string | undefined): number {
    operands[0] = 631;
    operands[1] = this.handle;
    if (key === undefined) run(); else run(key);
    return operands[128]! | 0;
  }

  /** The shard that holds a key, among so many. */
  shardOf(key: string, count: number): number {
    operands[0] = 632;
    operands[1] = this.handle;
    operands[2] = count;
    run(key);
    return operands[128]! | 0;
  }
}
