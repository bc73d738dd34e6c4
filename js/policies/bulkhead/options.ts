import { type OptionNames, warnOfMisspellings } from '../../common/misspellings.js';
import {
  ABOVE_ZERO,
  AT_LEAST_ZERO,
  COUNT,
  invalidOptionMessage,
  readFlag,
  readNumber,
  readOptionalNumber,
  requireObject,
} from '../../common/validation.js';
import type { LimitBounds } from '../../engine/generated.js';
import type { PolicyOptions } from '../../execution/types.js';
import type { Scope } from '../../scopes/scope.js';

export interface BulkheadPolicyOptions extends PolicyOptions {
  /** The most calls in flight at once. Default 10, or 1000 with `adaptive` or `maxEventLoopDelayMs`. */
  maxConcurrent?: number | undefined;
  /** Calls that may wait for a slot: by priority, then by their tenants' turns, then by arrival. Default 0. */
  maxQueue?: number | undefined;
  /** How long a call may wait in the queue, in milliseconds. Default 30000. */
  queueTimeout?: number | undefined;
  /** Shares the slots with every bulkhead of the same `name` in that scope. Each thread has its own queue. */
  scope?: Scope | undefined;
  /** Finds the limit from latency, timeouts and signs of overload. By default it stays from 1 to `maxConcurrent`. */
  adaptive?: boolean | { min?: number | undefined; max?: number | undefined } | undefined;
  /** While the event loop keeps running later than this, calls are refused, lowest priority first. */
  maxEventLoopDelayMs?: number | undefined;
}

/** @internal */
export const BULKHEAD_OPTIONS: OptionNames<BulkheadPolicyOptions> = {
  name: [],
  scope: [],
  maxConcurrent: [
    'concurrency',
    'maxConcurrency',
    'maxConcurrentCalls',
    'maxParallelization',
    'limit',
    'permitLimit',
    'capacity',
  ],
  maxQueue: ['queue', 'queueSize', 'queueLimit', 'maxQueueSize', 'maxQueueLength', 'maxQueuingActions'],
  queueTimeout: ['maxWait', 'maxWaitDuration', 'timeout'],
  adaptive: [],
  maxEventLoopDelayMs: ['maxLag', 'maxEventLoopLag'],
};

/** @internal The default bound of a bulkhead that does not rely on a fixed limit. */
export const WIDE_LIMIT = 1000;

/** @internal */
export function isAdaptive({ adaptive }: BulkheadPolicyOptions): boolean {
  return readFlag(adaptive);
}

/** @internal The options, checked and with their defaults. */
export interface BulkheadSettings {
  readonly maxConcurrent: number;
  readonly maxQueue: number;
  readonly queueTimeout: number;
  /** Set if the bulkhead is adaptive. */
  readonly bounds: LimitBounds | undefined;
  readonly maxDelayMs: number | undefined;
}

/** @internal */
export function readSettings(given: BulkheadPolicyOptions): BulkheadSettings {
  const maxDelayMs = readOptionalNumber('maxEventLoopDelayMs', given.maxEventLoopDelayMs, ABOVE_ZERO);
  return {
    maxConcurrent: readNumber('maxConcurrent', given.maxConcurrent, AT_LEAST_ZERO, maxDelayMs ? WIDE_LIMIT : 10),
    maxQueue: readNumber('maxQueue', given.maxQueue, AT_LEAST_ZERO, 0),
    queueTimeout: readNumber('queueTimeout', given.queueTimeout, AT_LEAST_ZERO, 30_000),
    bounds: isAdaptive(given) ? readBounds(given) : undefined,
    maxDelayMs,
  };
}

function readBounds({ adaptive, maxConcurrent }: BulkheadPolicyOptions): LimitBounds {
  const isFlag = /^\s*(true|1|yes|on)\s*$/i.test(typeof adaptive === 'object' ? '' : String(adaptive));
  const given = isFlag ? {} : requireObject('adaptive', adaptive as Extract<typeof adaptive, object>);
  warnOfMisspellings('adaptive', given, { min: ['minLimit', 'minConcurrent'], max: ['maxLimit', 'maxConcurrent'] });
  const ceiling = readOptionalNumber('With adaptive, maxConcurrent', maxConcurrent, COUNT);
  const max = Math.min(
    readNumber('adaptive.max', given.max, COUNT, ceiling ?? WIDE_LIMIT),
    ceiling ?? Number.MAX_VALUE,
  );
  const min = readNumber('adaptive.min', given.min, COUNT, 1);
  if (min <= max) return { min, max };
  throw new RangeError(invalidOptionMessage('adaptive.min', `at most the maximum of ${max}`, given.min));
}
