import * as polly from 'polly-native';
import { checkHealth, createFetch } from 'polly-native/http';
import { describe, expect, test, vi } from 'vitest';
import { after, boom, failAfter, manual, never, ownPolicy, tick, track, useFakeClock } from '../support/calls.mjs';
import { KINDS, passing } from '../support/policy-kinds.mjs';

const { BulkheadPolicy, ConcurrencyLimiter, RateLimiterPolicy, RetryPolicy, drain, pipeline, protect, stream } = polly;

useFakeClock();

const REFUSED = { name: 'PolicyError', code: 'POLLY_DRAINING' };
const own = () => ownPolicy(async (fn, signal) => fn(polly.createExecutionContext({ signal })));
const retryAfter = (delay) => new RetryPolicy({ backoff: new polly.ConstantBackoff({ delay }) });
const limitedBy = (strategy) => new RateLimiterPolicy({ strategy, waitForPermit: true });
const freeSlots = async (limiter) => (await limiter.peek()).remaining;

describe.each(KINDS)('%s', (kind) => {
  test.each([
    ['alone', (policy) => policy],
    ['as a layer', (policy) => pipeline(passing('TimeoutPolicy'), policy)],
  ])('%s, waits for earlier calls however they end, and refuses later ones', async (_, compose) => {
    const policy = passing(kind);
    const entry = compose(policy);
    await entry.execute(() => 1);
    await entry.execute(never, AbortSignal.abort()).catch(() => {});
    const calls = [
      entry.execute(() => after(10, 'done')),
      entry.execute(() => failAfter(20)),
      entry.execute(() => after(30, 'in budget'), { timeoutMs: 100 }),
    ].map(track);
    const drained = track(drain(policy, { timeoutMs: 1000 }));
    const late = vi.fn();
    await expect(entry.execute(late)).rejects.toMatchObject({ ...REFUSED, policyName: policy.name });
    await tick(30);
    expect(calls).toEqual([
      { value: 'done', at: 10 },
      { error: boom, at: 20 },
      { value: 'in budget', at: 30 },
    ]);
    expect(drained).toEqual({ value: true, at: 30 });
    expect(late).not.toHaveBeenCalled();
    expect(vi.getTimerCount()).toBe(0);
  });

  test('resolves false when time runs out, and a second drain can wait longer', async () => {
    const policy = passing(kind);
    const call = track(policy.execute(() => after(80, 'late')));
    const drains = [drain(policy, { timeoutMs: '50' }), drain(policy)].map(track);
    await tick(80);
    expect([...drains, call]).toEqual([
      { value: false, at: 50 },
      { value: true, at: 80 },
      { value: 'late', at: 80 },
    ]);
  });
});

test('an idle policy drains at once, through a proxy too, and reports each refusal', async () => {
  const policy = retryAfter(0);
  const failures = [];
  policy.onFailure((args) => failures.push(args));
  expect(await drain(new Proxy(policy, {}), { timeoutMs: 0 })).toBe(true);
  await expect(policy.execute(never)).rejects.toBeInstanceOf(polly.PolicyError);
  expect(failures).toMatchObject([{ error: REFUSED, attempts: 0 }]);
});

test.each([
  ['a retry', () => retryAfter(100), 110 + 10],
  ['a pipeline', () => pipeline(new BulkheadPolicy({ maxConcurrent: 1, maxQueue: 1 }), retryAfter(100)), 240],
])('%s finishes queued calls and their retries', async (_, create, at) => {
  const policy = create();
  const flaky = ({ attemptNumber }) => (attemptNumber === 1 ? failAfter(10) : after(10, 'second try'));
  const calls = [policy.execute(flaky), policy.execute(flaky)].map(track);
  const drained = track(drain(policy));
  await tick(at);
  expect(calls.map(({ value }) => value)).toEqual(['second try', 'second try']);
  expect(drained).toEqual({ value: true, at });
});

test('a breaker waits until an outcome has been judged', async () => {
  const policy = new polly.CircuitBreakerPolicy({ shouldHandle: () => after(10, true) });
  track(policy.execute(() => failAfter(10)));
  const drained = track(drain(policy));
  await tick(20);
  expect(drained).toEqual({ value: true, at: 20 });
});

test('a call ends at its timeout, and is counted once', async () => {
  const policy = new polly.TimeoutPolicy({ timeoutGenerator: () => after(5, 10) });
  track(policy.execute(() => after(20)));
  await tick(12);
  track(policy.execute(never));
  const drained = track(drain(policy));
  await tick(20);
  expect(drained).toEqual({ value: true, at: 27 });
});

test('an operation that starts the drain is waited for', async () => {
  const policy = passing('TimeoutPolicy');
  let drained;
  policy.execute(() => {
    drained = track(drain(policy));
    return after(10);
  });
  await tick(10);
  expect(drained).toEqual({ value: true, at: 10 });
});

test('a breaker outside does not count a refusal', async () => {
  const [breaker, inner] = [new polly.CircuitBreakerPolicy({ failureThreshold: 1 }), retryAfter(0)];
  await drain(inner);
  await expect(pipeline(breaker, inner).execute(never)).rejects.toMatchObject(REFUSED);
  expect(await breaker.getState()).toBe('closed');
});

describe('when time runs out', () => {
  test('slots are given back once, waiters are refused, and no retry takes a slot', async () => {
    const limiter = new ConcurrencyLimiter({ limit: 2 });
    const policy = pipeline(retryAfter(10), own(), limitedBy(limiter));
    const operation = manual();
    const calls = [1, 2, 3].map(() => track(policy.execute(operation)));
    const drained = track(drain(policy, { timeoutMs: 50 }));
    await tick(50);
    expect([drained, await freeSlots(limiter)]).toEqual([{ value: false, at: 50 }, 2]);
    await limiter.lease();
    operation.runs[0].resolve('late');
    operation.runs[1].reject(boom);
    await tick(100);
    expect(calls).toMatchObject([{ value: 'late' }, { error: REFUSED }, { error: REFUSED }]);
    expect([operation.runs.length, await freeSlots(limiter)]).toEqual([2, 1]);
  });

  test('another pipeline with the same layer keeps its slots and its waiters', async () => {
    const limiter = new ConcurrencyLimiter({ limit: 2 });
    const layer = limitedBy(limiter);
    const [leaving, staying] = [pipeline(retryAfter(0), layer), pipeline(retryAfter(0), layer)];
    const operation = manual();
    for (const policy of [leaving, staying, staying, staying]) policy.execute(operation);
    drain(leaving, { timeoutMs: 0 });
    await tick(1);
    expect([operation.runs.length, await freeSlots(limiter)]).toEqual([3, 0]);
  });
});

test('a keyed policy waits for every key, and makes no new member', async () => {
  const create = vi.fn(() => after(5, retryAfter(0)));
  const policy = new polly.KeyedPolicy({ create });
  policy.execute(() => after(10), { operationKey: 'a' });
  policy.execute(() => after(20), { operationKey: 'b' });
  const drained = track(drain(policy));
  await expect(policy.execute(never, { operationKey: 'c' })).rejects.toMatchObject(REFUSED);
  await tick(25);
  expect([drained, create.mock.calls.length]).toEqual([{ value: true, at: 25 }, 2]);
});

describe.each([
  ['a built-in policy', () => retryAfter(0)],
  ["a user's own policy", own],
])('%s', (_, create) => {
  test('drains the calls of a protected function', async () => {
    const policy = create();
    const wait = protect(policy, (_context, ms) => after(ms));
    wait(10);
    const drained = track(drain(policy));
    await expect(wait(1)).rejects.toMatchObject(REFUSED);
    await tick(10);
    expect(drained).toEqual({ value: true, at: 10 });
  });

  test('waits for a stream to end, and refuses a new one', async () => {
    const policy = create();
    async function* source() {
      yield 1;
      yield await after(10, 2);
    }
    const items = stream(policy, source);
    await items.next();
    const drained = track(drain(policy));
    await expect(stream(policy, source).next()).rejects.toMatchObject(REFUSED);
    const rest = [items.next(), items.next()].map(track);
    await tick(10);
    expect(rest).toMatchObject([{ value: { value: 2 } }, { value: { done: true } }]);
    expect(drained).toEqual({ value: true, at: 10 });
  });
});

test("a user's own policy that is only called directly causes a warning", async () => {
  const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  const [direct, wrapped] = [own(), own()];
  await protect(wrapped, () => 1)();
  await Promise.all([drain(direct), drain(wrapped)]);
  expect(warn.mock.calls).toEqual([[expect.stringContaining('"Own"'), { code: 'POLLY_DRAIN_UNSEEN_CALLS' }]]);
});

test('a client waits for its requests, and for a body that holds a slot', async () => {
  const limiter = new ConcurrencyLimiter({ limit: 1 });
  const client = createFetch({ limiter, fetch: () => after(10, new Response('body')) });
  const response = track(client('http://127.0.0.1/'));
  const draining = drain(client);
  const drained = track(draining);
  await expect(client('http://127.0.0.1/')).rejects.toMatchObject(REFUSED);
  await tick(20);
  expect(drained).toEqual({});
  expect(await response.value.text()).toBe('body');
  expect([await draining, await freeSlots(limiter)]).toEqual([true, 1]);
});

test('bad input is refused, and drains nothing', async () => {
  const policy = retryAfter(0);
  await expect(drain(() => {})).rejects.toThrow(/policy/);
  await expect(drain(policy, { timeoutMs: -1 })).rejects.toThrow(/timeoutMs/);
  await expect(drain(policy, 5000)).rejects.toThrow(/options/i);
  expect(await policy.execute(() => 1)).toBe(1);
});

test('drain and checkHealth take any object with a policy, as their types say', async () => {
  const client = { policy: new RetryPolicy() };
  expect(await checkHealth({ required: { client } })).toMatchObject({ status: 'up' });
  expect(await drain(client)).toBe(true);
  await expect(client.policy.execute(() => 1)).rejects.toMatchObject(REFUSED);
});
