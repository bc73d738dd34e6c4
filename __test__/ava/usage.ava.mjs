// Tests as users write them with ava: concurrent, on real timers, and with its own assertions.
import test from 'ava';
import {
  BulkheadPolicy,
  BulkheadRejectedError,
  CachePolicy,
  ChaosPolicy,
  CircuitBreakerPolicy,
  CircuitOpenError,
  ConstantBackoff,
  FallbackPolicy,
  HedgingPolicy,
  KeyedPolicy,
  pipeline,
  RetryPolicy,
  TimeoutError,
  TimeoutPolicy,
} from 'polly-native';

const never = () => new Promise(() => {});
const retry = () => new RetryPolicy({ maxAttempts: 2, backoff: new ConstantBackoff({ delay: 1 }) });

test('t.deepEqual and t.like see a context as a plain object', async (t) => {
  const context = await retry().execute((given) => given, { operationKey: 'read', correlationId: 'id' });
  t.like(context, { operationKey: 'read', correlationId: 'id', attemptNumber: 1 });
  t.deepEqual(context, { ...context });
});

test('a hung operation is timed out, retried and replaced', async (t) => {
  const attempts = [];
  const policy = pipeline(
    new FallbackPolicy({ fallback: (error) => error }),
    retry(),
    new TimeoutPolicy({ timeoutMs: 1 }),
  );
  t.true((await policy.execute(({ attemptNumber }) => never(attempts.push(attemptNumber)))) instanceof TimeoutError);
  t.deepEqual(attempts, [1, 2, 3]);
});

test("a waiter is rejected with its caller's own reason, and frees its place", async (t) => {
  const bulkhead = new BulkheadPolicy({ maxConcurrent: 0, maxQueue: 1 });
  const controller = new AbortController();
  const waiter = bulkhead.execute(t.fail, controller.signal);
  await t.throwsAsync(bulkhead.execute(t.fail), { instanceOf: BulkheadRejectedError });
  controller.abort(new Error('left'));
  await t.throwsAsync(waiter, { is: controller.signal.reason });
  t.is(bulkhead.queueSlots, 1);
});

test('a losing hedge that rejects later is no unhandled rejection', async (t) => {
  const lose = (signal) => new Promise((_, reject) => signal.addEventListener('abort', () => reject(signal.reason)));
  t.is(await new HedgingPolicy().execute(({ attemptNumber, signal }) => (attemptNumber === 1 ? lose(signal) : 2)), 2);
});

test('concurrent misses share one load', async (t) => {
  const cache = new CachePolicy({ coalesce: true });
  let loads = 0;
  const read = () => cache.execute(async () => ++loads, { operationKey: 'key' });
  t.deepEqual(await Promise.all([read(), read(), read()]), [1, 1, 1]);
});

test("injected faults open one key's breaker and no other", async (t) => {
  const chaos = new ChaosPolicy({ injectionRate: 1, fault: new Error('injected') });
  const hosts = new KeyedPolicy({ create: () => new CircuitBreakerPolicy({ failureThreshold: 2 }) });
  const policy = pipeline(retry(), hosts, chaos);
  await t.throwsAsync(policy.execute(t.fail, { operationKey: 'a' }), { instanceOf: CircuitOpenError });
  chaos.enabled = false;
  t.is(await policy.execute(() => 'ran', { operationKey: 'b' }), 'ran');
});
