import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as polly from 'polly-native';
import { createFetch } from 'polly-native/http';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { inEveryScope } from '../../scopes/fleet.mjs';
import { all, newScope } from '../../scopes/peers.mjs';
import { fail, T0 } from '../../support/calls.mjs';
import * as redis from '../../support/redis-scopes.mjs';
import { stateFiles } from '../../support/state-files.mjs';

const { CircuitBreakerPolicy, HostScope, ProcessScope } = polly;
const { HOUR_MS, TEST_CLOCK, openScope, strictOptions } = redis;
const PATIENT = { timeout: 30_000 };

inEveryScope((start) => {
  /** One sharer has a local fault. In each of ten rounds, it makes three calls, and three healthy ones make one each. */
  async function refusedOfThirty(options) {
    const [faulty, ...healthy] = await start(4);
    const rules = { name: 'api', failureThreshold: 3, breakDuration: HOUR_MS, ...options };
    await all([faulty, ...healthy], 'create', 'CircuitBreakerPolicy', rules);
    const ends = [];
    for (let round = 0; round < 10; round++) {
      ends.push(...(await all(healthy, 'succeed')));
      for (let call = 0; call < 3; call++) await faulty.run('fail');
      // Reading the state makes a sharer's copy fresh.
      await all(healthy, 'call', 'getState');
    }
    expect(await faulty.run('fail')).toBe('CircuitOpenError');
    return { refused: ends.filter((end) => end !== 'passed').length, faulty, healthy };
  }

  test('without a quorum, one local fault cuts off 27 of the healthy sharers’ 30 calls', async () => {
    expect((await refusedOfThirty({})).refused).toBe(27);
  });

  test('with a quorum of 2 it cuts off none, and a second failing sharer opens the circuit for all', async () => {
    const { refused, faulty, healthy } = await refusedOfThirty({ quorum: 2 });
    expect(refused).toBe(0);
    await faulty.kill();
    for (let call = 0; call < 3; call++) await healthy[0].run('fail');
    await expect.poll(() => all(healthy, 'succeed'), PATIENT).toEqual(Array(3).fill('CircuitOpenError'));
    expect(await all(healthy, 'changes')).toEqual(Array(3).fill(['open']));
  });
});

const RULES = { name: 'api', quorum: 2, failureThreshold: 1, breakDuration: 1000, halfOpenMaxCalls: 1 };

/** Each scope object is a sharer. `Date.now()` is the clock of the scopes too. */
function suite(newOpener) {
  const clock = { [TEST_CLOCK]: () => Date.now() };
  const wait = (ms) => vi.setSystemTime(Date.now() + ms);

  function sharers(...options) {
    vi.useFakeTimers({ toFake: ['Date'], now: T0 });
    const open = newOpener();
    return options.map((own) => new CircuitBreakerPolicy({ ...RULES, ...own, scope: open(clock) }));
  }

  /** A vote, a trip and the setting of its break follow the call, each within one round trip. */
  async function run(breaker, operation) {
    const end = await breaker.execute(operation).then(() => 'passed', redis.nameOf);
    for (let step = 0; step < 4; step++) await breaker.getState();
    return end;
  }
  const fails = (breaker) => run(breaker, fail);
  const passes = (breaker) => run(breaker, () => {});
  const states = async (...breakers) => (await Promise.all(breakers.map((it) => it.getState()))).join(' ');

  afterEach(() => void vi.useRealTimers());

  test('a sharer votes once, however often it opens and however many breakers it has', async () => {
    vi.useFakeTimers({ toFake: ['Date'], now: T0 });
    const open = newOpener();
    const scope = open(clock);
    for (let round = 0; round < 3; round++) await fails(new CircuitBreakerPolicy({ ...RULES, scope }));
    expect(await passes(new CircuitBreakerPolicy({ ...RULES, scope: open(clock) }))).toBe('passed');
  });

  test.for([
    [1999, 'open'],
    [2000, 'closed'],
  ])('a silent sharer’s vote of %i ms ago leaves the circuit %s', async ([ms, state]) => {
    const [a, b, c] = sharers({}, {}, {});
    await fails(a);
    wait(ms);
    await fails(b);
    expect(await states(c)).toBe(state);
  });

  test('a failed probe renews a vote, and a good one takes it back', async () => {
    const [a, b, c] = sharers({}, {}, {});
    await fails(a);
    wait(1000);
    expect(await passes(a)).toBe('passed');
    await fails(b);
    expect(await states(a, b, c)).toBe('closed open closed');
    wait(1500);
    await fails(b);
    wait(1500);
    await fails(a);
    expect(await states(a, b, c)).toBe('open open open');
  });

  test('a local fault does not hold up recovery, and a quorum of failed probes reopens', async () => {
    const [a, b, c] = sharers({}, {}, {});
    for (let round = 0; round < 2; round++) {
      expect([await fails(a), await fails(b), await passes(c)]).toEqual(['Error', 'Error', 'CircuitOpenError']);
      wait(1000);
    }
    expect([await fails(a), await fails(a)]).toEqual(['Error', 'CircuitOpenError']);
    expect(await states(a, b, c)).toBe('open halfOpen halfOpen');
    expect(await passes(b)).toBe('passed');
    expect(await states(a, b, c)).toBe('closed closed closed');
    await fails(b);
    expect(await states(a, b, c)).toBe('closed open closed');
  });

  test('isolate and reset reach every sharer, and void the votes', async () => {
    const [a, b, c] = sharers({}, {}, {});
    await fails(a);
    await c.reset();
    expect(await passes(a)).toBe('passed');
    await fails(b);
    expect(await states(a, b, c)).toBe('closed open closed');
    let end;
    const late = run(a, () => new Promise((_, reject) => (end = reject)));
    await expect.poll(() => end, PATIENT).toBeDefined();
    await c.isolate();
    end(new Error('down'));
    await late;
    expect(await states(a, b, c)).toBe('isolated isolated isolated');
    await b.reset();
    expect(await states(a, b, c)).toBe('closed closed closed');
  });

  test('a sharer with no quorum obeys a quorum, and opens the circuit alone', async () => {
    const [a, b, plain] = sharers({}, {}, { quorum: undefined });
    await fails(a);
    expect(await passes(plain)).toBe('passed');
    await fails(b);
    expect(await passes(plain)).toBe('CircuitOpenError');
    await plain.reset();
    await fails(plain);
    expect(await states(a, b)).toBe('open open');
  });

  test('each change is announced once with its cause, and a backoff grows across shared breaks', async () => {
    const breakBackoff = new polly.ExponentialBackoff({ initialDelay: 3000 });
    const [a, b, c] = sharers({ breakBackoff }, { breakBackoff }, {});
    const changes = [];
    b.onStateChange(({ toState, cause, breakMs }) => changes.push([toState, cause?.message, breakMs]));
    for (const breakMs of [3000, 6000]) {
      await fails(a);
      await Promise.all([fails(b), fails(b), fails(b)]);
      await expect(c.execute(() => {})).rejects.toMatchObject({ retryAfterMs: breakMs });
      wait(breakMs);
    }
    expect(changes).toEqual([
      ['open', 'boom', 3000],
      ['halfOpen', undefined, undefined],
      ['open', 'boom', 6000],
    ]);
  });
}

describe.for([ProcessScope, HostScope])('in a $name', (Scope) => {
  suite(() => {
    const { name, directory } = newScope(Scope);
    return (clock) => new Scope({ name, ...(directory && { directory }), ...clock });
  });
});

describe.skipIf(!redis.hasRedis)('on Redis', () => {
  const server = redis.sharedServer();
  suite(() => {
    const options = { ...strictOptions(server), maxStalenessMs: 0 };
    return (clock) => openScope({ ...options, ...clock });
  });

  test.for([
    ['local', ['Error', 'CircuitOpenError']],
    ['allow', ['Error', 'CircuitOpenError']],
    ['reject', ['ScopeUnavailableError', 'ScopeUnavailableError']],
  ])('in an outage under %s, failing calls end as %j', async ([whenUnavailable, ends]) => {
    const proxy = await redis.ownProxy(server);
    await proxy.stop();
    const scope = openScope({ ...strictOptions(proxy), timeoutMs: 1000, whenUnavailable });
    const breaker = new CircuitBreakerPolicy({ ...RULES, breakDuration: HOUR_MS, scope });
    const call = () => breaker.execute(fail).catch(redis.nameOf);
    expect([await call(), await call()]).toEqual(ends);
  });
});

test('votes lie in a host file of their own, which a breaker with no quorum does not make', async () => {
  const { name, directory } = newScope(HostScope);
  const scope = new HostScope({ name, directory, [TEST_CLOCK]: () => 5000 });
  new CircuitBreakerPolicy({ name: 'api', scope });
  const [circuits, ...others] = stateFiles(directory);
  expect(others).toEqual([]);
  await new CircuitBreakerPolicy({ ...RULES, scope }).execute(fail).catch(() => {});
  const file = readFileSync(
    join(
      directory,
      stateFiles(directory).find((entry) => entry !== circuits),
    ),
  );
  expect([1, 2].map((n) => file.toString('utf8', 96 + 1024 * n).split('\0')[0])).toEqual(['votes', 'circuitVotes']);
  const at = file.indexOf(Buffer.from(Float64Array.of(7000).buffer)) - 8;
  expect(file.subarray(at, at + 95 * 8)).toEqual(Buffer.from(Float64Array.of(0, 7000, ...Array(93).fill(0)).buffer));
  expect(file.readDoubleLE(at - 8)).toBeGreaterThanOrEqual(1);
  expect(scope.list()).toEqual([{ name: 'api', kind: 'circuitBreaker' }]);
});

test('a quorum is checked, and with no scope the breaker stops only itself', async () => {
  for (const quorum of [0, 33, 'many']) expect(() => new CircuitBreakerPolicy({ quorum })).toThrow(/quorum/);
  const stateStore = new polly.MemoryStateStore(1, 1, 1);
  expect(() => new CircuitBreakerPolicy({ quorum: 2, stateStore })).toThrow(/cannot be combined with quorum/);
  const breaker = new CircuitBreakerPolicy({ quorum: '2', failureThreshold: 1 });
  await breaker.execute(fail).catch(() => {});
  expect(await breaker.getState()).toBe('open');
});

const unavailable = async () => new Response(null, { status: 503 });

test.for([
  ['standardPipeline', (options) => polly.standardPipeline(options).execute(unavailable)],
  ['createFetch', (options) => createFetch({ ...options, fetch: unavailable })('http://127.0.0.1/')],
])('%s takes a quorum', async ([, call]) => {
  const { name } = newScope(ProcessScope);
  const breaker = { quorum: 2, failureThreshold: 1, breakDuration: HOUR_MS };
  const bySharer = () => call({ name: 'api', scope: new ProcessScope({ name }), retry: false, breaker });
  expect([(await bySharer()).status, (await bySharer()).status]).toEqual([503, 503]);
  await expect(bySharer()).rejects.toBeInstanceOf(polly.CircuitOpenError);
});
