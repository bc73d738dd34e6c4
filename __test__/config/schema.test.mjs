// policies.schema.json against the loader. `npx vitest run __test__/config/schema.test.mjs -u` rewrites it.
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import Ajv from 'ajv';
import { PolicyRegistry } from 'polly-native/config';
import { expect, test, vi } from 'vitest';
import { jsonSchema } from '../../js/config/fields.ts';
import { watchWarnings } from '../http/support.mjs';

// The list of fields needs the engine's constants, and no engine.
vi.mock('../../js/engine/load.ts', () => ({}));
vi.mock('../../js/engine/load-extended.ts', () => ({}));

const validate = new Ajv({ strictTypes: true }).compile(jsonSchema());

const growth = { initialDelay: 1, maxDelay: 2, multiplier: 2 };
const budget = { ratio: 0.1, minPerSecond: 1, windowMs: 1000 };
const limits = [
  { algorithm: 'slidingWindow', limit: 1, windowMs: 1, segments: 2 },
  { algorithm: 'fixedWindow', limit: 1, windowMs: 1 },
  { algorithm: 'gcra', limit: 1, periodMs: 1, burst: 1 },
  { algorithm: 'tokenBucket', capacity: 1, refillRate: 1, refillIntervalMs: 1, initialTokens: 1 },
  { algorithm: 'concurrency', limit: 1 },
];
const limiterOptions = { name: 'n', maxQueue: 1, reservedShare: 0.5, leaseMs: 100, trackKeys: false };

/** Between them they have every field. No two fields that limit each other are in one. */
const SAMPLES = [
  { timeoutMs: 1, attemptTimeoutMs: 1, retry: { maxAttempts: 1, maxHintMs: 1, budget } },
  { retry: { backoff: { type: 'constant', delay: 1 } } },
  { retry: { backoff: { type: 'linear', initialDelay: 1, maxDelay: 2 } } },
  { retry: { backoff: { type: 'exponentialWithJitter', ...growth, jitter: 'equal' } } },
  { breaker: { failureThreshold: 1, breakDuration: 1, successThreshold: 1, halfOpenMaxCalls: 1, probeTimeoutMs: 1 } },
  {
    breaker: { breakBackoff: { type: 'exponential', ...growth }, ignoreAborts: true, ignoreRefusals: true, quorum: 2 },
  },
  { breaker: { failureWindow: { durationMs: 1, type: 'fixed' }, slowCallRate: { threshold: 1, slowerThanMs: 1 } } },
  { breaker: { failureRate: { threshold: 1, minimumCalls: 1, windowMs: 1 } } },
  { breaker: { failureRate: { threshold: 1, windowCalls: 1 } } },
  { bulkhead: { maxConcurrent: 1, maxQueue: 1, queueTimeout: 1, maxEventLoopDelayMs: 1 } },
  { bulkhead: { adaptive: { min: 1, max: 'Infinity' } } },
  { hedging: { delayMs: 1, delayPercentile: 95, maxHedges: 1, hedgeOnFailure: false, budget } },
  ...limits.map((limit) => ({ limiter: { ...limit, ...limiterOptions } })),
  { limiter: { limits: Object.fromEntries(limits.entries()), ...limiterOptions } },
];

const NUMBERS = [-1, 0, 0.5, 1, 1.5, 32, 33, 99, 100, 1000, 1001, 1024, 1025, 86_400_000, 86_400_001];
const OTHERS = [undefined, true, false, 'TRUE', 'yes', 'gcra', '1,000', '1.000', '5s', 'x'.repeat(151), [], {}, [1]];

/** Every copy of `value` with one thing changed. */
function* variantsOf(value) {
  yield* [...NUMBERS, ...OTHERS];
  if (typeof value === 'number') yield String(value);
  if (typeof value !== 'object') return;
  yield { ...value, unknown: 1 };
  for (const [key, member] of Object.entries(value)) {
    for (const variant of variantsOf(member)) yield { ...value, [key]: variant };
  }
}

function loads(config) {
  try {
    return Boolean(new PolicyRegistry({ config }));
  } catch {
    return false;
  }
}

test('the shipped schema is the one that the fields give', async () => {
  await expect(`${JSON.stringify(jsonSchema(), null, 2)}\n`).toMatchFileSnapshot('../../policies.schema.json');
  expect(createRequire(import.meta.url)('polly-native/policies.schema.json')).toEqual(jsonSchema());
});

test('the samples have every field, and load with no warning', () => {
  const warnings = watchWarnings();
  const [declared, used] = [new Set(), new Set()];
  JSON.stringify(jsonSchema().additionalProperties, (key, value) => {
    if (key === 'properties') for (const name of Object.keys(value)) declared.add(name);
    return value;
  });
  JSON.stringify(SAMPLES, (key, value) => used.add(key) && value);
  expect([...declared].filter((name) => !used.has(name))).toEqual([]);
  for (const api of SAMPLES) new PolicyRegistry({ config: { api } });
  expect(warnings).toEqual([]);
});

test.for(SAMPLES)('the schema and the loader agree on every variant of sample %#', (api) => {
  const configs = [...variantsOf({ $schema: 'a.json', api })].map((each) => JSON.parse(JSON.stringify(each ?? {})));
  expect(configs.filter((config) => validate(config) !== loads(config))).toEqual([]);
  expect(new Set(configs.map(loads))).toEqual(new Set([true, false]));
});

test("the manual's file is valid", () => {
  const page = readFileSync(new URL('../../docs/reference/registry.md', import.meta.url), 'utf8');
  const config = JSON.parse(/```json\n(.*?)```/s.exec(page)[1]);
  expect([validate(config), loads(config)]).toEqual([true, true]);
});
