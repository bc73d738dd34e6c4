// Every field of a pipeline's settings. The loader checks by this list, and policies.schema.json is generated from it.
// `FieldsOf` fails to compile when a policy gains an option that is missing here.
import { MAX_LIMITS, MAX_QUORUM, MAX_SEGMENTS, MAX_WINDOW_CALLS } from '../engine/generated.js';
import type { LimitSettings } from '../policies/rate-limiter/types.js';
import {
  type Bounds,
  byPresenceOf,
  choice,
  type Field,
  type Fields,
  flag,
  named,
  number,
  object,
  objectOrFlag,
  required,
  SCHEMA_DEFINITIONS,
  tagged,
  text,
} from './field-types.js';
import type { BackoffConfig, BudgetConfig, PipelineConfig } from './types.js';

type FieldsOf<TConfig> = Record<keyof Extract<TConfig, object>, Field>;

export const MAX_PIPELINES = 1000;
/** Short enough for a scope's limit on names, even if every character must be escaped. */
const MAX_NAME_LENGTH = 150;

const AT_LEAST_ZERO: Bounds = { minimum: 0 };
const ABOVE_ZERO: Bounds = { exclusiveMinimum: 0 };
const SHARE: Bounds = { minimum: 0, maximum: 1 };
const COUNT: Bounds = { type: 'integer', minimum: 1 };

const LINEAR = {
  initialDelay: number(AT_LEAST_ZERO, 'The first delay, in milliseconds. Default 100.'),
  maxDelay: number(AT_LEAST_ZERO, 'The longest delay, in milliseconds. Default 30000.'),
};
const EXPONENTIAL = { ...LINEAR, multiplier: number(AT_LEAST_ZERO, 'The growth of each delay. Default 2.') };

const BACKOFFS: Record<BackoffConfig['type'], Fields> = {
  constant: { delay: number(AT_LEAST_ZERO, 'In milliseconds. Default 1000.') },
  linear: LINEAR,
  exponential: EXPONENTIAL,
  exponentialWithJitter: {
    ...EXPONENTIAL,
    jitter: choice(['full', 'equal', 'decorrelated', 'decorrelatedV2'], 'How delays are spread. Default "full".'),
  },
};

const BUDGET: FieldsOf<BudgetConfig> = {
  ratio: number(AT_LEAST_ZERO, 'Further attempts allowed for each first one in the window. Default 0.2.'),
  minPerSecond: number(AT_LEAST_ZERO, 'Further attempts allowed beyond the ratio. Default 10.'),
  windowMs: number(ABOVE_ZERO, 'Default 10000.'),
};

const RETRY: FieldsOf<PipelineConfig['retry']> = {
  maxAttempts: number(AT_LEAST_ZERO, 'Retries, not calls: 3 means up to 4 calls. Default 3.'),
  backoff: tagged('type', BACKOFFS, 'The delays between attempts. Default: from 2 s, with jitter.'),
  budget: objectOrFlag(BUDGET, 'Limits retries to a share of calls. Default true.'),
  maxHintMs: number(AT_LEAST_ZERO, 'The longest wait that a server can ask for. Default 60000.'),
};

const BREAKER: FieldsOf<PipelineConfig['breaker']> = {
  failureThreshold: number(AT_LEAST_ZERO, 'Failures in a row, or in failureWindow, that open the circuit. Default 5.'),
  breakDuration: number(AT_LEAST_ZERO, 'How long the circuit stays open, in milliseconds. Default 5000.'),
  breakBackoff: tagged('type', BACKOFFS, 'Replaces breakDuration by breaks that grow after each failed probe.'),
  successThreshold: number(AT_LEAST_ZERO, 'Successes that close a half-open circuit. Default 1.'),
  failureWindow: object(
    {
      durationMs: required(number(ABOVE_ZERO, 'The length of the window.')),
      type: choice(['rolling', 'fixed'], 'Default "rolling".'),
    },
    'Makes failureThreshold count the failures within a time.',
  ),
  failureRate: object(
    {
      threshold: required(number(SHARE, 'The share of failed calls that opens the circuit.')),
      minimumCalls: number(AT_LEAST_ZERO, 'No rate counts before the window holds this many calls. Default 10.'),
      windowMs: number(ABOVE_ZERO, 'The length of the window. Default 30000.'),
      windowCalls: number({ ...COUNT, maximum: MAX_WINDOW_CALLS }, 'In place of windowMs: the latest calls.'),
    },
    'Default: 10% of at least 100 attempts in 30 s.',
  ),
  slowCallRate: object(
    {
      threshold: required(number(SHARE, 'The share of slow calls that opens the circuit.')),
      slowerThanMs: required(number(AT_LEAST_ZERO, 'A call that takes longer is slow.')),
    },
    "Opens the circuit when too many of the calls in failureRate's window are slow.",
  ),
  halfOpenMaxCalls: number(COUNT, 'The most probes in flight. Default 1.'),
  probeTimeoutMs: number(ABOVE_ZERO, 'When a probe counts as lost. Default: 1 s after its attempt must have ended.'),
  ignoreAborts: flag('Counts no call that ran out of its time budget. Default false.'),
  ignoreRefusals: flag('A standard pipeline never counts a refusal, so this changes nothing.'),
  quorum: number({ ...COUNT, maximum: MAX_QUORUM }, 'With a scope: the sharers that must agree to open the circuit.'),
};

const BULKHEAD: FieldsOf<PipelineConfig['bulkhead']> = {
  maxConcurrent: number(AT_LEAST_ZERO, 'The most calls in flight in this thread. Default 1000.'),
  maxQueue: number(AT_LEAST_ZERO, 'Calls that may wait for a slot. Default 0.'),
  queueTimeout: number(AT_LEAST_ZERO, 'The longest wait for a slot, in milliseconds. Default 30000.'),
  adaptive: objectOrFlag(
    { min: number(COUNT, 'Default 1.'), max: number(COUNT, 'Default: maxConcurrent.') },
    'Finds the limit from latency and signs of overload. Default false.',
  ),
  maxEventLoopDelayMs: number(ABOVE_ZERO, 'Refuses calls while the event loop keeps running later than this.'),
};

const HEDGING: FieldsOf<PipelineConfig['hedging']> = {
  delayMs: number(AT_LEAST_ZERO, 'The time between the starts of attempts. Default 2000.'),
  delayPercentile: number({ minimum: 1, exclusiveMaximum: 100 }, 'Makes the delay this percentile of latency.'),
  maxHedges: number(AT_LEAST_ZERO, 'Attempts beyond the first. Default 1.'),
  hedgeOnFailure: flag('Starts the next hedge as soon as an attempt fails. Default false.'),
  budget: objectOrFlag(BUDGET, 'Limits hedges to a share of calls. Default true.'),
};

const WINDOW = {
  limit: required(number(AT_LEAST_ZERO, 'Permits in each window.')),
  windowMs: required(number(ABOVE_ZERO, 'The length of the window.')),
};

const ALGORITHMS: Record<LimitSettings['algorithm'], Fields> = {
  slidingWindow: { ...WINDOW, segments: number({ ...COUNT, maximum: MAX_SEGMENTS }, 'Default 10.') },
  fixedWindow: WINDOW,
  gcra: {
    limit: required(number(AT_LEAST_ZERO, 'Permits in each period.')),
    periodMs: required(number(ABOVE_ZERO, 'The length of the period.')),
    burst: number(ABOVE_ZERO, 'Permits that can be saved up. Default 1.'),
  },
  tokenBucket: {
    capacity: required(number(AT_LEAST_ZERO, 'The most tokens that the bucket holds.')),
    refillRate: required(number(AT_LEAST_ZERO, 'Tokens added after each interval.')),
    refillIntervalMs: number(AT_LEAST_ZERO, 'Default 1000.'),
    initialTokens: number(AT_LEAST_ZERO, 'Default: capacity.'),
  },
  concurrency: { limit: required(number(AT_LEAST_ZERO, 'Attempts in flight at once.')) },
};

const LIMITER_OPTIONS = {
  name: text(MAX_NAME_LENGTH, 'Default: the pipeline\'s name and ".limiter". A new name starts with no debt.'),
  maxQueue: number(AT_LEAST_ZERO, 'Attempts that may wait for a permit in this thread. Default: no limit.'),
  reservedShare: number(SHARE, 'The share of each rate that is kept for priorities above 0. Default 0.'),
  leaseMs: number({ minimum: 100, maximum: 86_400_000 }, "On Redis, when a dead holder's slots return. Default 10000."),
  trackKeys: flag("Stores the most refused keys as text, for the scope's status. Default false."),
};

const ONE_LIMIT = tagged(
  'algorithm',
  Object.fromEntries(Object.entries(ALGORITHMS).map(([name, fields]) => [name, { ...fields, ...LIMITER_OPTIONS }])),
  'One limit.',
);
const LIMITS = named(tagged('algorithm', ALGORITHMS, 'One limit.'), MAX_LIMITS, 'The limits, by name.');
const SEVERAL_LIMITS = object({ limits: required(LIMITS), ...LIMITER_OPTIONS }, 'Several limits, all or nothing.');

export const PIPELINE_NAME = text(MAX_NAME_LENGTH, "A pipeline's name.");
export const SCHEMA_LOCATION = text(2000, 'Where an editor finds this schema.');

export const PIPELINE = object(
  {
    timeoutMs: number(AT_LEAST_ZERO, 'For the whole call, waits included. Default 30000; 0 means no limit.'),
    attemptTimeoutMs: number(AT_LEAST_ZERO, 'For each attempt. Default 10000 if it can be retried; 0 means no limit.'),
    retry: objectOrFlag(RETRY, 'Default: 3 retries. An operation that is not safe to repeat needs false.'),
    breaker: objectOrFlag(BREAKER, 'Default: opens for 5 s after 5 failures in a row.'),
    bulkhead: objectOrFlag(BULKHEAD, 'Default: 1000 calls at once, and no queue.'),
    limiter: byPresenceOf('limits', SEVERAL_LIMITS, ONE_LIMIT, 'Each attempt waits for a permit. Default: none.'),
    hedging: objectOrFlag(HEDGING, 'Default false. With true, one more attempt starts after 2 s.'),
  } satisfies FieldsOf<PipelineConfig>,
  'A standard pipeline.',
);

export function jsonSchema(): object {
  return {
    $schema: 'http://json-schema.org/draft-07/schema#',
    title: "The pipelines of polly-native's PolicyRegistry",
    type: 'object',
    properties: { $schema: SCHEMA_LOCATION.schema },
    propertyNames: PIPELINE_NAME.schema,
    additionalProperties: PIPELINE.schema,
    definitions: SCHEMA_DEFINITIONS,
  };
}
