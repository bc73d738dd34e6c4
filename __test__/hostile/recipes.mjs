// Sound arguments for each export and each method, which `arguments.child.mjs` then spoils.
import * as polly from 'polly-native';
import { ALGORITHMS } from '../support/suites/algorithms.mjs';

const yes = () => true;
const no = () => false;
const key = () => 'key';
const signal = () => new AbortController().signal;

/** `pick` chooses one of several sound forms. `place()` gives a new name, and perhaps a scope. */
export function createRecipes({ pick, place }) {
  const retry = () => new polly.RetryPolicy({ backoff: new polly.ConstantBackoff({ delay: 1 }) });
  const budget = () => pick([undefined, new polly.RetryBudget()]);
  const flag = () => pick([true, false]);
  const growth = { initialDelay: 1, maxDelay: 50, multiplier: 2 };
  const predicates = { shouldHandle: yes, shouldHandleResult: no };
  const cause = { cause: 1 };
  const limiters = ALGORITHMS.map(({ Limiter, settings }) => [
    Limiter.name,
    () => [{ ...settings(2, 10), initialTokens: 1, maxKeys: 2, maxQueue: 2, reservedShare: 0.1, ...place() }],
  ]);
  const breakerRules = () =>
    pick([
      {},
      { failureWindow: { durationMs: 10, type: pick(['rolling', 'fixed']) }, breakBackoff: new polly.LinearBackoff() },
      { failureRate: { threshold: 0.5, minimumCalls: 1, windowCalls: 4 }, halfOpenMaxCalls: 1, probeTimeoutMs: 5 },
      { failureRate: { threshold: 0.5, windowMs: 10 }, slowCallRate: { threshold: 0.5, slowerThanMs: 1 } },
    ]);

  const constructors = {
    ...Object.fromEntries(limiters),
    AdaptiveThrottlePolicy: () => [{ name: 'name', ratio: 2, windowMs: 5, ...predicates }],
    BulkheadPolicy: () => [
      { name: 'name', maxConcurrent: 1, maxQueue: 1, queueTimeout: 5, adaptive: flag(), maxEventLoopDelayMs: 50 },
    ],
    CachePolicy: () => [
      {
        provider: new polly.MemoryCacheProvider(),
        ttlMs: 5,
        keyGenerator: key,
        coalesce: flag(),
        staleWhileRevalidateMs: 5,
        staleIfErrorMs: 5,
        shouldCache: yes,
        ignoreProviderErrors: false,
      },
    ],
    ChaosPolicy: () => [
      { injectionRate: 0.5, ...pick([{ fault: new Error() }, { result: 1 }]), latencyMs: 1, seed: 1, enabled: true },
    ],
    CircuitBreakerPolicy: () => [
      {
        failureThreshold: 1,
        breakDuration: 5,
        successThreshold: 2,
        ...predicates,
        ...pick([
          { stateStore: new polly.MemoryStateStore(1, 5, 1) },
          breakerRules(),
          { ...breakerRules(), ...place() },
        ]),
      },
    ],
    ConcurrencyLimiter: () => [{ limit: 2, leaseMs: 1000, maxKeys: 2, maxQueue: 2, ...place() }],
    FallbackPolicy: () => [{ fallback: 1, ...predicates }],
    HedgingPolicy: () => [
      { delayMs: pick([0, 1]), maxHedges: 2, ...predicates, hedgeOnFailure: flag(), budget: budget(), onDiscard: no },
    ],
    KeyedPolicy: () => [{ create: retry, keyGenerator: pick([key, undefined]), maxKeys: 1 }],
    RateLimiterPolicy: () => [
      {
        strategy: new polly.GcraLimiter({ limit: 1, periodMs: 5 }),
        waitForPermit: flag(),
        maxWaitMs: 9,
        keyGenerator: key,
      },
    ],
    RetryPolicy: () => [
      {
        maxAttempts: 2,
        maxDuration: 50,
        backoff: new polly.ExponentialBackoffWithJitter(growth),
        shouldRetryError: yes,
        shouldRetryResult: no,
        delayFn: undefined,
        budget: budget(),
        delayHint: pick([undefined, () => 1]),
        maxHintMs: 5,
        onDiscard: no,
      },
    ],
    TimeoutPolicy: () => [
      { timeoutMs: 5, timeoutGenerator: undefined, strategy: pick(['optimistic', 'pessimistic']), budget: true },
    ],
    PolicyWrap: () => [retry(), retry()],
    pipeline: () => [retry(), retry(), retry()],
    standardPipeline: () => [
      {
        timeoutMs: 50,
        attemptTimeoutMs: 5,
        retry: { maxAttempts: 1 },
        breaker: { breakDuration: 5 },
        bulkhead: flag(),
      },
    ],
    drain: () => [retry(), { timeoutMs: 5 }],
    protect: () => [retry(), yes],
    observe: () => [retry(), yes],
    stream: () => [retry(), () => [1], { idleMs: 5, timeoutMs: 20 }],
    createExecutionContext: () => [{ signal: signal(), correlationId: 'id', attemptNumber: 1, operationKey: 'key' }],
    ConstantBackoff: () => [{ delay: 1 }],
    LinearBackoff: () => [growth],
    ExponentialBackoff: () => [growth],
    ExponentialBackoffWithJitter: () => [
      { ...growth, jitter: pick(['full', 'equal', 'decorrelated', 'decorrelatedV2']) },
    ],
    CustomBackoff: () => [() => 1],
    RetryBudget: () => [{ ratio: 0.5, minPerSecond: 1, windowMs: 10 }],
    MemoryCacheProvider: () => [{ maxEntries: 2 }],
    MemoryStateStore: () => [1, 5, 1],
    PolicyEventEmitter: () => [],
    ProcessScope: () => [{ name: 'hostile' }],
    HostScope: () => [{ name: 'hostile' }],
    RedisScope: () => [
      {
        prefix: 'p',
        username: 'u',
        password: 'p',
        timeoutMs: 5,
        whenUnavailable: 'local',
        localShare: 1,
        maxStalenessMs: 1,
      },
    ],
    PolicyError: () => ['message', 'name', cause],
    ScopeError: () => ['message', 'name', cause],
    ScopeUnavailableError: () => ['message', 'name', cause],
    TimeoutError: () => ['name', 1, 2, cause],
    CircuitOpenError: () => ['name', 1, cause],
    BulkheadRejectedError: () => ['name', 1, 2, cause],
    RateLimitRejectedError: () => ['message', 1],
    KeyLimitError: () => ['name', 1],
  };

  const someKey = () => pick([undefined, 'a', 'b', 'c']);
  const cost = (subject) => (subject instanceof polly.CombinedLimiter ? pick([1, { tight: 1, loose: 2 }]) : 1);
  const request = (subject) => [{ key: someKey(), cost: cost(subject), priority: 1, tenant: 'a', signal: signal() }];
  const operation = () => {
    // It fails twice at most, so that unlimited retries end.
    let failures = pick([0, 1, 2]);
    return () => (failures-- > 0 ? Promise.reject(new Error('down')) : 'ok');
  };
  const bare = ['getState', 'getOpenedAt', 'snapshot', 'isolate', 'list', 'status', 'close', 'remove'];
  const methods = {
    ...Object.fromEntries(bare.map((name) => [name, () => []])),
    execute: () => [
      operation(),
      pick([signal(), { signal: signal(), operationKey: 'a', correlationId: 'id', timeoutMs: 20, cost: 1 }]),
    ],
    acquire: request,
    take: request,
    takeAsync: request,
    peek: request,
    lease: (subject) => [{ ...request(subject)[0], wait: flag(), timeoutMs: 20 }],
    waitForPermit: (subject) => [pick([0, 20]), ...request(subject)],
    adjust: (subject) => [pick([-1, cost(subject)]), someKey()],
    control: () => [pick(['name', place().name])],
    pause: () => [5, someKey()],
    reset: () => [someKey()],
    configure: (subject) => [
      ALGORITHMS.find(({ Limiter }) => subject instanceof Limiter)?.settings(3, 20) ?? { limit: 3 },
    ],
    get: () => [pick(['a', 'b', 'c'])],
    set: () => [pick(['a', 'b', 'c']), 'value', 5],
    delete: () => ['a'],
    invalidate: () => ['key'],
    getDelay: () => [pick([2, 3, 2000])],
    recordSuccess: () => ['id'],
    recordFailure: () => ['id'],
    setState: () => [pick(['closed', 'open', 'halfOpen', 'isolated']), 'id'],
    subscribe: () => [no],
    emit: () => [{}],
  };
  return { constructors, argumentsOf: (name, subject) => (/^on[A-Z]/.test(name) ? [no] : methods[name]?.(subject)) };
}
