// The jobs of bench/scale.mjs. Each has its usual size, and a function that prepares it and returns the work to measure.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import * as polly from 'polly-native';
import { Semaphore } from 'polly-native/async';
import { PolicyRegistry } from 'polly-native/config';
import { atEnd, check, temporaryDirectory } from '../harness/measure.mjs';

const DAY_MS = 86_400_000;
const ONE_A_DAY = { limit: 1, windowMs: DAY_MS };
/** Work comes and ends in batches, as in a server, so that a long stall is the library's and not the job's. */
const BATCH = 250;

async function inBatches(size, step, batch = BATCH) {
  for (let index = 0; index < size; index++) {
    step(index);
    if ((index + 1) % batch === 0) await nextTurn();
  }
}

/** Starts `size` calls, and then ends them by `endBatch`, one batch in each turn. Every call must resolve to `true`. */
async function buildUpAndEnd(size, start, endBatch, batch = BATCH) {
  let ended = 0;
  const count = (answer) => {
    check(answer === true);
    ended++;
  };
  await inBatches(size, (index) => start(index).then(count), batch);
  check(ended === 0);
  await inBatches(Math.ceil(size / batch), endBatch, 1);
  while (ended < size) await nextTurn();
}

/** `execute` is given an operation that lasts until its batch is ended. */
function holdCalls(size, execute, { batch = BATCH, whenAllHeld } = {}) {
  const opens = [];
  const operations = Array.from({ length: Math.ceil(size / batch) }, () => {
    const gate = new Promise((open) => opens.push(open));
    return () => gate;
  });
  const endBatch = (index) => {
    if (index === 0) whenAllHeld?.();
    opens[index](true);
  };
  return buildUpAndEnd(size, (index) => execute(operations[Math.floor(index / batch)], index), endBatch, batch);
}

const callsThrough = (policy, size) => () => holdCalls(size, (operation) => policy.execute(operation));

const fullPipeline = () =>
  polly.pipeline(
    new polly.RetryPolicy({ maxAttempts: 3 }),
    new polly.CircuitBreakerPolicy(),
    new polly.TimeoutPolicy({ timeoutMs: DAY_MS }),
  );

function newScope(Scope = polly.HostScope) {
  const scope = new Scope({ name: randomUUID() });
  atEnd(() => scope.remove());
  return scope;
}

const limiterIn = (scope, options) => new polly.SlidingWindowLimiter({ ...ONE_A_DAY, name: 'api', scope, ...options });
const manyLimiters = (scope, size) =>
  Array.from({ length: size }, (_, index) => limiterIn(scope, { name: `api-${index}`, maxKeys: 8 }));
const fillKeys = (limiter, size) => inBatches(size, (index) => check(limiter.acquire({ key: `user:${index}` })));

const waiters = (requestOf) => (size) => () => {
  const settings = { capacity: size, initialTokens: 0, refillRate: 1, refillIntervalMs: DAY_MS };
  const limiter = new polly.TokenBucketStrategy(settings);
  return buildUpAndEnd(
    size,
    (index) => limiter.waitForPermit(0, requestOf(index)),
    () => limiter.adjust(-BATCH),
  );
};

const cacheEntries = (optionsOf) => (size) => async () => {
  const cache = new polly.MemoryCacheProvider(optionsOf(size));
  await inBatches(size, (index) => cache.set(`item:${index}`, true, DAY_MS));
  await inBatches(size, (index) => check(cache.get(`item:${index}`)));
};

const keysUnderStatus = (Scope) => async (size) => {
  const scope = newScope(Scope);
  await fillKeys(limiterIn(scope), size);
  return async () => check((await scope.status())[0].keys === size);
};

const pipelinesOf = (size, limit) => {
  const settings = { bulkhead: { maxConcurrent: limit }, limiter: { algorithm: 'gcra', limit, periodMs: 1000 } };
  return Object.fromEntries(Array.from({ length: size }, (_, index) => [`service-${index}`, settings]));
};

const update = (changesOf) => (size) => {
  const registry = new PolicyRegistry({ config: pipelinesOf(size, 10) });
  const config = { ...pipelinesOf(size, 10), ...pipelinesOf(changesOf(size), 20) };
  let changed = [];
  registry.onReload((event) => ({ changed } = event));
  return () => {
    registry.update(config);
    check(changed.length === changesOf(size));
  };
};

function fileReload(size) {
  const file = join(temporaryDirectory(), 'policies.json');
  const save = (limit) => writeFileSync(file, JSON.stringify(pipelinesOf(size, limit)));
  save(10);
  const registry = new PolicyRegistry({ file });
  atEnd(() => registry.close());
  return async () => {
    save(20);
    const { changed } = await new Promise((resolve) => registry.onReload(resolve));
    check(changed.length === size);
  };
}

export const mapJob = (size) => async () => {
  const map = new Map();
  await inBatches(size, (index) => map.set(`item:${index}`, { index }));
  await inBatches(size, (index) => check(map.get(`item:${index}`).index === index));
};

export const jobs = {
  'Limiter keys': [100_000, (size) => () => fillKeys(new polly.SlidingWindowLimiter(ONE_A_DAY), size)],
  'Limiter waiters': [100_000, waiters(() => undefined)],
  'Limiter waiters with tenants and priorities': [
    10_000,
    waiters((index) => ({ tenant: `tenant:${Math.floor(index / 10)}`, priority: index % 7 })),
  ],
  'Bulkhead waiters': [
    100_000,
    (size) => callsThrough(new polly.BulkheadPolicy({ maxQueue: size, queueTimeout: DAY_MS }), size),
  ],
  'Semaphore waiters': [
    100_000,
    (size) => {
      const semaphore = new Semaphore(1);
      return () => holdCalls(size, (operation) => semaphore.run(operation));
    },
  ],
  'Cache entries, unbounded': [100_000, cacheEntries(() => ({}))],
  'Cache entries, with `maxEntries`': [100_000, cacheEntries((maxEntries) => ({ maxEntries }))],
  'Coalesced loads with keys of 20,000 characters': [
    100,
    (size) => {
      const [cache, prefix] = [new polly.CachePolicy({ coalesce: true }), 'k'.repeat(20_000)];
      const load = (operation, index) => cache.execute(operation, { operationKey: prefix + (1e6 + index) });
      return () => holdCalls(size, load, { batch: 10 });
    },
  ],
  'Calls in flight': [100_000, (size) => callsThrough(fullPipeline(), size)],
  'Calls in flight, under `observe` and `drain`': [
    10_000,
    (size) => async () => {
      const policy = fullPipeline();
      let [events, drained] = [0, undefined];
      polly.observe(policy, () => events++);
      const whenAllHeld = () => {
        drained = polly.drain(policy);
      };
      await holdCalls(size, (operation) => policy.execute(operation), { whenAllHeld });
      check((await drained) && events >= size);
    },
  ],
  'Leases held, on a host': [
    10_000,
    (size) => {
      const limiter = new polly.ConcurrencyLimiter({ limit: 10, name: 'slots', scope: newScope() });
      return () =>
        holdCalls(size, async (operation, index) => {
          const lease = await limiter.lease({ key: Math.floor(index / 10), wait: false });
          return operation().finally(() => lease.release());
        });
    },
  ],
  'Refused keys, with `trackKeys`': [
    100_000,
    (size) => async () => {
      const scope = newScope();
      const limiter = limiterIn(scope, { limit: 0, trackKeys: true });
      await inBatches(size, (index) => check(!limiter.acquire({ key: index % 10 === 0 ? 'often' : index })));
      check((await scope.status())[0].refusedKeys[0].key === 'often');
    },
  ],
  'Overrides by key: set, obeyed and listed': [
    1000,
    (size) => async () => {
      const scope = newScope();
      const limiter = limiterIn(scope, { limit: 0 });
      const control = await scope.control('api');
      for (let index = 0; index < size; index++) {
        await control.override({ limit: 1 }, { key: `user:${index}` });
        await nextTurn();
      }
      await fillKeys(limiter, size);
      check((await control.status()).keyOverrides.length === size);
    },
  ],
  'Names in `status()`, on a host': [
    300,
    (size) => {
      const scope = newScope();
      manyLimiters(scope, size);
      return async () => check((await scope.status()).filter(({ state }) => state === 'active').length === size);
    },
  ],
  'Keys under `status()`, in a process': [100_000, keysUnderStatus(polly.ProcessScope)],
  'Keys under `status()`, on a host': [100_000, keysUnderStatus(polly.HostScope)],
  'Limiters closed with their scope, on a host': [
    200,
    (size) => {
      const scope = newScope();
      const limiters = manyLimiters(scope, size);
      return async () => {
        await scope.close();
        assert.throws(() => limiters.at(-1).acquire(), /closed/);
      };
    },
  ],
  'Pipelines in a new registry': [
    100,
    (size) => () => {
      const registry = new PolicyRegistry({ config: pipelinesOf(size, 10) });
      check(registry.get(`service-${size - 1}`) !== undefined);
    },
  ],
  'Pipelines under an `update` that changes one': [100, update(() => 1)],
  'Pipelines under an `update` that changes all': [100, update((size) => size)],
  'Pipelines under a saved file that changes all': [100, fileReload],
  'Calls queued for Redis, aborted newest first': [
    5000,
    async (size) => {
      const server = await (await import('../../__test__/support/redis.mjs')).startRedis();
      const scope = new polly.RedisScope({ url: server.url, timeoutMs: 60_000, whenUnavailable: 'reject' });
      atEnd(() => server.stop());
      atEnd(() => scope.close());
      atEnd(() => server.resume());
      const limiter = limiterIn(scope);
      await limiter.takeAsync();
      server.pause();
      const controllers = Array.from({ length: size }, () => new AbortController());
      const call = (key) => limiter.takeAsync({ key, signal: controllers[key].signal }).catch((reason) => reason);
      const abortBatch = () => {
        for (let count = 0; count < BATCH; count++) controllers.pop().abort(true);
      };
      return () => buildUpAndEnd(size, call, abortBatch);
    },
  ],
};
