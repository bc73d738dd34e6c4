// What every public class of every entry point does with input as people write it.
import * as polly from 'polly-native';
import * as helpers from 'polly-native/async';
import * as config from 'polly-native/config';
import * as http from 'polly-native/http';
import * as telemetry from 'polly-native/telemetry';
import * as testing from 'polly-native/testing';
import { afterEach, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { scratchDirectory } from '../support/tarball.mjs';

const retry = new polly.RetryPolicy();
const create = () => new polly.RetryPolicy();
const fn = () => 1;
const bucket = { capacity: 5, refillRate: 1 };
const window = { limit: 5, windowMs: 60_000 };
const limiter = 'maxKeys maxQueue';
const strategy = new polly.TokenBucketStrategy({ capacity: 100, refillRate: 1 });
const directory = scratchDirectory();

/**
 * For each class with options: the required ones, its optional numbers, and a misspelling with the option that it
 * stands for. `changed` is other settings, where the first optional number cannot serve.
 */
const WITH_OPTIONS = {
  RetryPolicy: [{}, 'maxAttempts maxDuration maxHintMs', 'maxRetries maxAttempts'],
  ConstantBackoff: [{}, 'delay', 'delayMs delay'],
  LinearBackoff: [{}, 'initialDelay maxDelay', 'intialDelay initialDelay'],
  ExponentialBackoff: [{}, 'initialDelay maxDelay multiplier', 'factor multiplier'],
  ExponentialBackoffWithJitter: [{}, 'initialDelay maxDelay multiplier', 'maxdelay maxDelay'],
  RetryBudget: [{}, 'ratio minPerSecond windowMs', 'window windowMs'],
  CircuitBreakerPolicy: [
    {},
    'failureThreshold breakDuration successThreshold halfOpenMaxCalls probeTimeoutMs',
    'resetTimeout breakDuration',
  ],
  TimeoutPolicy: [{ timeoutGenerator: () => 60_000 }, 'timeoutMs', 'timeout timeoutMs'],
  FallbackPolicy: [{ fallback: 1 }, '', 'shouldHandel shouldHandle', { fallback: 2 }],
  BulkheadPolicy: [{}, 'maxConcurrent maxQueue queueTimeout maxEventLoopDelayMs', 'queueTimeoutMs queueTimeout'],
  AdaptiveThrottlePolicy: [{}, 'ratio windowMs', 'window windowMs'],
  CachePolicy: [{}, 'ttlMs staleWhileRevalidateMs staleIfErrorMs', 'TTL ttlMs'],
  MemoryCacheProvider: [{}, 'maxEntries', 'max maxEntries'],
  HedgingPolicy: [{}, 'delayMs maxHedges delayPercentile', 'max_hedges maxHedges'],
  KeyedPolicy: [{ create }, 'maxKeys', 'maxKey maxKeys'],
  ChaosPolicy: [{ injectionRate: 0, result: 1 }, 'latencyMs seed', 'latency latencyMs'],
  RateLimiterPolicy: [{ strategy }, 'maxWaitMs', 'maxWait maxWaitMs'],
  TokenBucketStrategy: [bucket, `refillIntervalMs initialTokens ${limiter}`, 'refillInterval refillIntervalMs'],
  GcraLimiter: [{ limit: 5, periodMs: 5 }, `burst ${limiter}`, 'brust burst'],
  FixedWindowLimiter: [window, limiter, 'maxkeys maxKeys', { limit: 6 }],
  SlidingWindowLimiter: [window, limiter, 'maxQeue maxQueue', { windowMs: 6 }],
  ConcurrencyLimiter: [{ limit: 5 }, `leaseMs ${limiter}`, 'leaseMS leaseMs', { limit: 6 }],
  CombinedLimiter: [
    { limits: { calls: { algorithm: 'fixedWindow', ...window } } },
    limiter,
    'maxKey maxKeys',
    { limits: { calls: { algorithm: 'fixedWindow', ...window, limit: 6 } } },
  ],
  ProcessScope: [{}, '', 'nmae name', { name: 'every-class' }],
  HostScope: [{ name: 'a', directory }, '', undefined, { name: 'b' }],
  // The socket does not exist.
  RedisScope: [
    { url: `redis+unix://${directory}/none` },
    'timeoutMs maxStalenessMs localShare heartbeatMs',
    'timeout timeoutMs',
    { timeoutMs: 900 },
  ],
  'config PolicyRegistry': [{ config: { api: {} } }, '', 'scopes scope', { config: { api: { retry: false } } }],
  'testing TestScope': [{ remote: true }, 'localShare', 'localshare localShare', { remote: false }],
  'async ExponentialStrategy': [{}, 'baseMs maxMs', 'maxDelay maxMs'],
  'async FixedStrategy': [{}, 'delayMs', 'delay delayMs'],
  'async DynamicStrategy': [{}, 'maxMs', 'max maxMs'],
  'async CircuitBreaker': [{ fn }, 'cooldownMs successThreshold', 'resetTimeout cooldownMs'],
  'async ConsecutiveFailureStrategy': [{}, 'threshold', 'treshold threshold'],
  'async FixedWindowStrategy': [{ duration: 5 }, 'threshold', 'failureThreshold threshold'],
  'async RollingWindowStrategy': [{ duration: 5 }, 'threshold', 'maxFailures threshold'],
  ...Object.fromEntries(
    ['Strategy', 'Throttler'].flatMap((suffix) => [
      [`async TokenBucket${suffix}`, [bucket, '', undefined, { capacity: 6 }]],
      [`async LeakyBucket${suffix}`, [{ capacity: 5, leakRate: 1 }, '', undefined, { capacity: 6 }]],
      [`async Linear${suffix}`, [{ duration: 1 }, '', undefined, { duration: 2 }]],
      [`async SlidingWindow${suffix}`, [{ limit: 5, duration: 1 }, '', undefined, { limit: 6 }]],
    ]),
  ),
};

/** For each other class: its arguments, and different ones if it has settings. */
const WITH_ARGUMENTS = {
  PolicyWrap: [
    [retry, retry],
    [retry, new polly.RetryPolicy({ maxAttempts: 1 })],
  ],
  CustomBackoff: [[fn], [() => 2]],
  MemoryStateStore: [
    [1, 1, 1],
    [2, 1, 1],
  ],
  PolicyEventEmitter: [[]],
  'async Semaphore': [[5], [6]],
  'async SingleFlight': [[]],
  'async LazyResource': [[]],
  'async Throttler': [[new helpers.LinearStrategy({ duration: 1 })], [new helpers.LinearStrategy({ duration: 2 })]],
};

/** Arguments with which a method does its work. A method that is not listed gets none. */
const METHOD_ARGUMENTS = {
  execute: [fn, { operationKey: 'key' }],
  adjust: [1],
  pause: [0],
  configure: [{ limits: {} }],
  do: ['key', fn],
  run: [fn],
  forget: ['key'],
  setState: ['closed'],
};

const CLASSES = new Map(
  Object.entries({
    '': polly,
    'async ': helpers,
    'config ': config,
    'http ': http,
    'telemetry ': telemetry,
    'testing ': testing,
  }).flatMap(([prefix, exported]) =>
    Object.entries(exported)
      .filter(([, value]) => /^class\b/.test(value) && !(value.prototype instanceof Error))
      .map(([name, value]) => [prefix + name, value]),
  ),
);

let warn;
beforeEach(() => {
  warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
});
afterEach(() => vi.restoreAllMocks());
const misspellings = () =>
  warn.mock.calls.filter(([, options]) => options?.code === 'POLLY_UNKNOWN_OPTION').map(([text]) => text);

function construct(Class, args) {
  const instance = new Class(...args);
  onTestFinished(() => instance.close?.());
  return instance;
}

/** Wraps every object that is read too, as a reactive store does. */
const deepProxy = (target) =>
  new Proxy(target, {
    get(object, key, receiver) {
      const value = Reflect.get(object, key, receiver);
      const isWrapped = Object.prototype.toString.call(value) === '[object Object]' && Object.isExtensible(value);
      return isWrapped ? deepProxy(value) : value;
    },
  });
const PROXIES = { 'a proxy': (target) => new Proxy(target, {}), 'a reactive store': deepProxy };

/** Uses each public getter and method, and gives the type of its answer or the message of its error. */
async function useEveryMember(instance) {
  const members = new Set();
  for (let owner = Object.getPrototypeOf(instance); owner !== Object.prototype; owner = Object.getPrototypeOf(owner)) {
    for (const key of Object.getOwnPropertyNames(owner)) members.add(key);
  }
  const answers = {};
  for (const key of members) {
    // `isObserved` is internal.
    if (/^(constructor|isObserved|deposit|withdraw|polly-native:.*)$/.test(key)) continue;
    try {
      const member = instance[key];
      answers[key] = typeof (typeof member === 'function'
        ? await instance[key](...(METHOD_ARGUMENTS[key] ?? []))
        : member);
    } catch (error) {
      answers[key] = error.message;
    }
  }
  return answers;
}

test('the tables have every class', () => {
  expect(Object.keys({ ...WITH_OPTIONS, ...WITH_ARGUMENTS }).sort()).toEqual([...CLASSES.keys()].sort());
});

describe.for([...CLASSES])('%s', ([name, Class]) => {
  const [required, numberList = '', misspelling, changed] = WITH_OPTIONS[name] ?? [];
  const numbers = numberList.split(' ').filter(Boolean);
  const [args, otherArgs] = WITH_ARGUMENTS[name] ?? [
    [required],
    [{ ...required, ...(changed ?? { [numbers[0]]: 2 }) }],
  ];
  const json = (given) => JSON.stringify(construct(Class, given));

  test.for(Object.keys(PROXIES))('works through %s', async (kind) => {
    const direct = await useEveryMember(construct(Class, args));
    expect(Object.keys(direct)).not.toEqual([]);
    expect(await useEveryMember(PROXIES[kind](construct(Class, args)))).toEqual(direct);
  });

  if (otherArgs) test('serialises differently with other settings', () => expect(json(otherArgs)).not.toBe(json(args)));

  test.for(numbers)('takes empty text for %s', async (option) => {
    const byDefault = await useEveryMember(construct(Class, args));
    for (const text of ['', ' ']) {
      expect(await useEveryMember(construct(Class, [{ ...required, [option]: text }]))).toEqual(byDefault);
    }
  });

  if (required) {
    test('warns once of a misspelt option, and never of a foreign one or for a subclass', () => {
      const [wrong, right] = misspelling?.split(' ') ?? [];
      construct(Class, [{ ...required, logger: console, tenantId: 7 }]);
      if (wrong === undefined) return expect(misspellings()).toEqual([]);
      construct(class extends Class {}, [{ ...required, [wrong]: 1 }]);
      expect(misspellings()).toEqual([]);
      for (const _ of [1, 2]) construct(Class, [{ ...required, [wrong]: 1 }]);
      expect(misspellings()).toEqual([
        `${Class.name} has no option '${wrong}', and ignores it. Did you mean '${right}'?`,
      ]);
    });
  }
});

test.for(Object.keys(PROXIES))('the parts of a policy work through %s', async (kind) => {
  const wrap = PROXIES[kind];
  const scope = wrap(new polly.ProcessScope({ name: kind }));
  onTestFinished(() => scope.remove());
  const layers = [
    new polly.CachePolicy({ provider: wrap(new polly.MemoryCacheProvider()) }),
    new polly.RetryPolicy({
      backoff: wrap(new polly.ConstantBackoff({ delay: 0 })),
      budget: wrap(new polly.RetryBudget()),
    }),
    new polly.KeyedPolicy({ create: (name) => wrap(new polly.CircuitBreakerPolicy({ name, scope })), maxKeys: 1 }),
    new polly.CircuitBreakerPolicy({ stateStore: wrap(new polly.MemoryStateStore(9, 1, 1)) }),
    new polly.RateLimiterPolicy({
      strategy: wrap(new polly.FixedWindowLimiter({ ...window, name: 'limiter', scope })),
    }),
  ];
  const policy = wrap(polly.pipeline(...layers.map(wrap)));
  onTestFinished(telemetry.instrument(policy));
  const failsOnce = ({ attemptNumber }) => (attemptNumber > 1 ? 'second' : Promise.reject(new Error('first')));
  for (const operationKey of ['a', 'b']) expect(await policy.execute(failsOnce, { operationKey })).toBe('second');
  expect((await http.checkHealth([policy])).status).toBe('up');
  expect(await wrap(polly.stream(wrap(retry), () => ['a'])).next()).toEqual({ done: false, value: 'a' });
});

test.for([
  ['execute', 'timeout', 'timeoutMs', (options) => retry.execute(fn, options)],
  ['stream', 'idleTimeoutMs', 'idleMs', (options) => polly.stream(retry, () => [], options).next()],
  ['instrument', 'meter', 'meterProvider', (options) => telemetry.instrument(retry, options)()],
  ['interval', 'imediate', 'immediate', (options) => helpers.interval(1, options)],
  ['sleep', 'abortSignal', 'signal', (options) => helpers.sleep(0, options)],
  [
    'configure',
    'limt',
    'limit',
    (options) => new polly.FixedWindowLimiter(window).configure({ windowMs: 5, ...options }),
  ],
  [
    'failureRate',
    'minCalls',
    'minimumCalls',
    (options) => new polly.CircuitBreakerPolicy({ failureRate: { threshold: 1, ...options } }),
  ],
  ['standardPipeline', 'timeout', 'timeoutMs', (options) => polly.standardPipeline(options)],
  ['createFetch', 'timeout', 'timeoutMs', (options) => http.createFetch(options)],
  ['createMiddleware', 'header', 'headers', (options) => http.createMiddleware({ limiter: strategy, ...options })],
])('%s warns of %s', async ([, wrong, right, use]) => {
  await use({ [wrong]: 5 });
  expect(misspellings()).toEqual([expect.stringMatching(`'${wrong}'.*'${right}'`)]);
});

test('a misspelling is silent beside the right option', () => {
  new polly.RetryPolicy({ retries: 5, maxAttempts: 5 });
  expect(misspellings()).toEqual([]);
});

test('empty text is the default, and turns nothing harmful on', async () => {
  expect(new polly.BulkheadPolicy({ maxConcurrent: '' }).executionSlots).toBe(10);
  expect(new polly.ExponentialBackoff({ initialDelay: '', multiplier: '' }).getDelay(3)).toBe(200);
  expect(await retry.execute(({ deadline }) => deadline, { timeoutMs: '' })).toBeUndefined();
  expect(new polly.ChaosPolicy({ injectionRate: 1, result: 1, enabled: '' }).enabled).toBe(false);
  expect(() => new polly.ChaosPolicy({ injectionRate: '', result: 1 })).toThrow(/injectionRate must be/);
});

test('JSON is the same for the same plain settings, and has no secret', () => {
  const make = () =>
    new polly.RetryPolicy({ maxDuration: Infinity, backoff: new polly.ConstantBackoff({ delay: 5n }) });
  expect(JSON.stringify(make())).toBe(JSON.stringify(make()));
  const scope = construct(polly.RedisScope, [{ url: `redis+unix://${directory}/none?pass=hunter2` }]);
  const holders = [
    new polly.CircuitBreakerPolicy({ name: 'breaker', scope }),
    new polly.FallbackPolicy({ fallback: { token: 'hunter2' } }),
    new polly.CachePolicy({ provider: { key: 'hunter2', get: fn, set: fn } }),
    new polly.RetryPolicy({ apiKey: 'hunter2', shouldRetryError: (error) => error.message === 'hunter2' }),
  ];
  expect(JSON.stringify([scope, holders])).not.toContain('hunter2');
});
