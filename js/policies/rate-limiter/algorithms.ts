// Turns each algorithm's options into the four numbers that the cores take.

import { warnOfMisspellings } from '../../common/misspellings.js';
import {
  ABOVE_ZERO,
  AT_LEAST_ZERO,
  COUNT,
  isUnset,
  type Rule,
  readNumber,
  readOptionalNumber,
} from '../../common/validation.js';
import {
  type Algorithm,
  type CoreSettings,
  DEFAULT_SEGMENTS,
  type LimitSpec,
  MAX_SEGMENTS,
  type SettingsChange,
} from '../../engine/generated.js';
import { emitWarning } from '../../platform/index.js';

/** Reads one option. `Value` includes `undefined` where an option may be left out. */
type Read<Value> = (option: string, rule: Rule, fallback?: Value | number) => Value;

type Reader = <Value>(read: Read<Value>) => Record<keyof CoreSettings, Value | number>;

const window: Reader = (read) => ({
  limit: read('limit', AT_LEAST_ZERO),
  periodMs: read('windowMs', ABOVE_ZERO),
  burst: 0,
  initial: 0,
});

const READERS: Record<Algorithm, Reader> = {
  tokenBucket(read) {
    const burst = read('capacity', AT_LEAST_ZERO);
    const limit = read('refillRate', AT_LEAST_ZERO);
    const periodMs = read('refillIntervalMs', AT_LEAST_ZERO, 1000);
    return { limit, periodMs, burst, initial: read('initialTokens', AT_LEAST_ZERO, burst) };
  },
  gcra: (read) => ({
    limit: read('limit', AT_LEAST_ZERO),
    periodMs: read('periodMs', ABOVE_ZERO),
    burst: read('burst', ABOVE_ZERO, 1),
    initial: 0,
  }),
  fixedWindow: window,
  slidingWindow: window,
  concurrency: (read) => ({ limit: read('limit', AT_LEAST_ZERO), periodMs: 0, burst: 0, initial: 0 }),
};

/** Each algorithm's options that can be changed live, with the number that each one sets. */
export const SETTING_OPTIONS: Record<Algorithm, Record<string, keyof CoreSettings>> = {
  tokenBucket: { capacity: 'burst', refillRate: 'limit', refillIntervalMs: 'periodMs', initialTokens: 'initial' },
  gcra: { limit: 'limit', periodMs: 'periodMs', burst: 'burst' },
  fixedWindow: { limit: 'limit', windowMs: 'periodMs' },
  slidingWindow: { limit: 'limit', windowMs: 'periodMs' },
  concurrency: { limit: 'limit' },
};

/** The numbers that are given, under the names of the algorithm's options. */
export function optionsOf(algorithm: Algorithm, settings: SettingsChange): Record<string, number> {
  const options = Object.entries(SETTING_OPTIONS[algorithm]).map(([option, field]) => [option, settings[field]]);
  return Object.fromEntries(options.filter(([, value]) => value !== undefined));
}

const WINDOW_OPTIONS = { limit: ['max', 'points'], windowMs: ['duration', 'periodMs', 'interval'] };

/** Each algorithm's options, with the spellings that other libraries have for them. */
export const ALGORITHM_OPTIONS = {
  tokenBucket: {
    capacity: ['bucketSize', 'burst'],
    refillRate: ['tokensPerInterval'],
    refillIntervalMs: ['interval', 'periodMs'],
    initialTokens: [],
  },
  gcra: {
    limit: ['max', 'points', 'rate'],
    periodMs: ['windowMs', 'duration', 'interval'],
    burst: ['maxBurst', 'capacity'],
  },
  fixedWindow: WINDOW_OPTIONS,
  slidingWindow: { ...WINDOW_OPTIONS, segments: ['segmentsPerWindow', 'buckets'] },
  concurrency: { limit: ['max', 'maxConcurrent', 'concurrency'] },
} as const;

const SEGMENTS: Rule = {
  text: `a whole number from 1 to ${MAX_SEGMENTS}`,
  allows: (value) => COUNT.allows(value) && value <= MAX_SEGMENTS,
};

/** `path` goes before an option's name in errors. */
export function readLimit(algorithm: Algorithm, options: object, path = ''): LimitSpec {
  const read: Read<number> = (option, rule, fallback) =>
    readNumber(path + option, Reflect.get(options, option), rule, fallback);
  if (algorithm !== 'slidingWindow' && !isUnset(Reflect.get(options, 'segments'))) {
    emitWarning(`${path}segments is ignored, since only a sliding window has segments.`, 'POLLY_UNKNOWN_OPTION');
  }
  const segments = algorithm === 'slidingWindow' ? read('segments', SEGMENTS, DEFAULT_SEGMENTS) : DEFAULT_SEGMENTS;
  return { algorithm, settings: READERS[algorithm](read), segments };
}

/** A limit's part of the stored kind. The default number of segments adds nothing to it. */
export function kindOf({ algorithm, segments }: LimitSpec): string {
  return segments === DEFAULT_SEGMENTS ? algorithm : `${algorithm}(segments=${segments})`;
}

/** Reads only the settings that are given. */
export function readChange({ algorithm, segments }: LimitSpec, options: object, path = ''): SettingsChange {
  if (readNumber(`${path}segments`, Reflect.get(options, 'segments'), SEGMENTS, segments) !== segments) {
    throw new RangeError(`configure cannot change ${path}segments, since what is stored depends on it`);
  }
  const known: string[] = [];
  const change = READERS[algorithm]((option, rule) => {
    known.push(option);
    return readOptionalNumber(path + option, Reflect.get(options, option), rule);
  });
  if (Object.keys(options).length > 0 && !known.some((option) => option in options)) {
    throw new TypeError(`configure was given none of ${known.map((option) => path + option).join(', ')}`);
  }
  warnOfMisspellings('configure', options, ALGORITHM_OPTIONS[algorithm]);
  return change;
}
