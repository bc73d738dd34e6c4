import { FixedWindowLimiter, GcraLimiter } from 'polly-native';
import { describe, expect, test } from 'vitest';
import { until } from '../support/suites/world.mjs';
import { all, HOST_THREADS, newScope, PROCESSES, THREADS } from './peers.mjs';

const HOUR = 3_600_000;
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

describe.for([PROCESSES, THREADS, HOST_THREADS])('$label', ({ Scope, start }) => {
  test('four are granted exactly 1,000,000 of 1,000,000', async () => {
    const peers = await start(4, newScope(Scope));
    await all(peers, 'create', 'TokenBucketStrategy', { name: 'budget', capacity: 1_000_000, refillRate: 0 });
    expect(sum(await all(peers, 'drain'))).toBe(1_000_000);
  });

  test('eight that create a name at once have one state, which a ninth finds drained', async () => {
    const [ninth, ...peers] = await start(9, newScope(Scope));
    const limits = {
      calls: { algorithm: 'slidingWindow', limit: 5000, windowMs: HOUR },
      bytes: { algorithm: 'fixedWindow', limit: 9000, windowMs: HOUR },
    };
    const request = { key: 'tenant', cost: { bytes: 3 } };
    await all(peers, 'create', 'CombinedLimiter', { name: 'quota', limits });
    expect(sum(await all(peers, 'drain', request))).toBe(3000);
    await Promise.all(peers.map((peer) => peer.kill()));
    await ninth.run('create', 'CombinedLimiter', { name: 'quota', limits });
    expect(await ninth.run('call', 'take', request)).toMatchObject({
      allowed: false,
      limits: { calls: { remaining: 2000 }, bytes: { remaining: 0 } },
    });
  });
});

describe.for([PROCESSES, THREADS])('waiters in $label', ({ Scope, start }) => {
  test('a costly waiter is served amid others that wait or take without end', async () => {
    const scope = newScope(Scope);
    const [waiting, taking] = await start(2, scope);
    const options = { name: 'quota', limit: 200, periodMs: 1000, burst: 8 };
    await all([waiting, taking], 'create', 'GcraLimiter', options);
    await waiting.run('keepWaiting', 20);
    await taking.run('keepTaking');
    const limiter = new GcraLimiter({ ...options, scope });
    for (let round = 0; round < 5; round++) expect(await limiter.waitForPermit(20_000, { cost: 8 })).toBe(true);
    const before = await waiting.run('served');
    await until(async () => expect(await waiting.run('served')).toBeGreaterThan(before + 20));
  });

  test('a waiter that dies holding the turn holds nobody up for long', async () => {
    const scope = newScope(Scope);
    const [peer] = await start(1, scope);
    const options = { name: 'quota', limit: 10, windowMs: HOUR };
    const limiter = new FixedWindowLimiter({ ...options, scope });
    limiter.acquire();
    await peer.run('create', 'FixedWindowLimiter', options);
    await peer.run('keepWaiting', 1, { cost: 10 });
    await peer.kill();
    expect(await limiter.waitForPermit(20_000)).toBe(true);
  });

  test('a reset reaches a waiter elsewhere', async () => {
    const scope = newScope(Scope);
    const [peer] = await start(1, scope);
    const options = { name: 'quota', limit: 1, windowMs: HOUR };
    const limiter = new FixedWindowLimiter({ ...options, scope });
    limiter.acquire();
    await peer.run('create', 'FixedWindowLimiter', options);
    await peer.run('keepWaiting', 1);
    await limiter.reset();
    await until(async () => expect(await peer.run('served')).toBe(1));
  });
});

describe.for([PROCESSES, THREADS])('a breaker in $label', ({ Scope, start }) => {
  const options = { name: 'payments', failureThreshold: 4, breakDuration: HOUR, probeTimeoutMs: 5000 };
  const startOpen = async (count, rules) => {
    const scope = newScope(Scope);
    const peers = await start(count, scope);
    await all(peers, 'setClock', 1000);
    await all(peers, 'create', 'CircuitBreakerPolicy', { ...options, ...rules });
    for (let call = 0; call < 4; call++) expect(await peers[call % count].run('fail')).toBe('RangeError');
    return { scope, peers };
  };

  test('one trip stops all, and 200 callers then send exactly the configured probes', async () => {
    const { peers } = await startOpen(4, { halfOpenMaxCalls: 3 });
    expect(sum(await all(peers, 'hang', 50))).toBe(0);
    expect(await all(peers, 'changes')).toEqual(Array(4).fill(['open']));
    await all(peers, 'setClock', 1000 + HOUR);
    expect(sum(await all(peers, 'hang', 50))).toBe(3);
  });

  test('a killed probe is replaced after probeTimeoutMs', async () => {
    const { peers } = await startOpen(2, { halfOpenMaxCalls: 1 });
    const [victim, survivor] = peers;
    await all(peers, 'setClock', 1000 + HOUR);
    expect(await victim.run('hang', 1)).toBe(1);
    await victim.kill();
    expect(await survivor.run('hang', 10)).toBe(0);
    await survivor.run('setClock', 6000 + HOUR);
    expect(await survivor.run('hang', 10)).toBe(1);
  });

  test('a newcomer finds it open with the same end, though its opener is gone', async () => {
    const { scope, peers } = await startOpen(1);
    await peers[0].kill();
    const [newcomer] = await start(1, scope);
    await newcomer.run('setClock', 1500);
    await newcomer.run('create', 'CircuitBreakerPolicy', options);
    expect(await newcomer.run('fail')).toBe('CircuitOpenError');
    expect(await newcomer.run('call', 'snapshot')).toMatchObject({ state: 'open', retryAfterMs: HOUR - 500 });
  });

  test('on the machine’s clock, isolate and reset reach all, and a break ends', async () => {
    const peers = await start(3, newScope(Scope));
    await all(peers, 'create', 'CircuitBreakerPolicy', { name: 'payments', failureThreshold: 1, breakDuration: 50 });
    expect(await all(peers, 'hang', 1)).toEqual([1, 1, 1]);
    await peers[0].run('call', 'isolate');
    expect(await all(peers, 'hang', 1)).toEqual([0, 0, 0]);
    await peers[1].run('call', 'reset');
    expect(await all(peers, 'hang', 1)).toEqual([1, 1, 1]);
    expect(await all(peers, 'changes')).toEqual(Array(3).fill(['isolated', 'closed']));
    await peers[2].run('fail');
    await until(async () => expect(await peers[0].run('call', 'getState')).toBe('halfOpen'));
  });
});
