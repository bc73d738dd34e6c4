import { readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  CircuitBreakerPolicy,
  CombinedLimiter,
  FixedWindowLimiter,
  GcraLimiter,
  HostScope,
  PolicyError,
  ProcessScope,
  RateLimiterPolicy,
  ScopeError,
} from 'polly-native';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { stateFiles } from '../support/state-files.mjs';
import { TEST_CLOCK } from '../support/suites/world.mjs';
import { newDirectory, newScope, PROCESSES } from './peers.mjs';

const HOUR = 3_600_000;
const DOWN = new Error('down');

const once = (scope, name = 'quota') => new FixedWindowLimiter({ limit: 1, windowMs: HOUR, maxKeys: 4, name, scope });
const breakerIn = (scope, name = 'circuit') => new CircuitBreakerPolicy({ failureThreshold: 1, name, scope });
const trip = (breaker) => expect(breaker.execute(() => Promise.reject(DOWN))).rejects.toBe(DOWN);
const reopen = (scope, options) => new scope.constructor({ name: scope.name, directory: scope.directory, ...options });

const ODD_NAMES = ['..', '../up', '/etc/x', 'a\\b', 'a\\\\b', 'a"b', 'a\0b', 'a\nb', 'a\\nb', ' ', 'CON', 'A', 'a'];
ODD_NAMES.push('\ud800', '\ud801', '\ufffd', '\\ud800', '支付😀', 'breakers', 'limiter:a', '__proto__');

describe.for([ProcessScope, HostScope].map((Scope) => [Scope.name, Scope]))('%s', ([, Scope]) => {
  test('a scope needs a name, and must be a scope', () => {
    const scope = newScope(Scope);
    for (const name of [undefined, null, '', 7]) {
      expect(() => new GcraLimiter({ limit: 1, periodMs: 1, name, scope })).toThrow(/With a scope, name must be/);
      expect(() => new CircuitBreakerPolicy({ name, scope })).toThrow(/With a scope, name must be/);
    }
    expect(() => once('host')).toThrow(/scope must be a ProcessScope/);
    expect(() => breakerIn({ name: 'host' })).toThrow(/scope must be a ProcessScope/);
  });

  test('a URL in the place of a scope is not quoted, since it may hold a password', () => {
    const url = 'redis://:hunter2@127.0.0.1';
    expect(() => once(url)).toThrow(/RedisScope, but is of type string$/);
    expect(() => breakerIn({ url })).toThrow(/RedisScope, but is of type object$/);
  });

  test('a name has one meaning', () => {
    const scope = newScope(Scope);
    const limits = (name) => ({ [name]: { algorithm: 'gcra', limit: 1, periodMs: 1 } });
    once(scope).acquire();
    breakerIn(scope);
    new CombinedLimiter({ limits: limits('a'), name: 'both', scope });
    for (const [misuse, message] of [
      [() => new GcraLimiter({ limit: 1, periodMs: 1, name: 'quota', scope }), /"quota".*fixedWindow.*gcra/],
      [() => breakerIn(scope, 'quota'), /"quota".*fixedWindow.*circuitBreaker/],
      [() => once(scope, 'circuit'), /"circuit".*circuitBreaker.*fixedWindow/],
      [() => new CombinedLimiter({ limits: limits('b'), name: 'both', scope }), /a:gcra.*b:gcra/],
    ]) {
      expect(misuse).toThrow(message);
      expect(misuse).toThrow(ScopeError);
    }
    expect(once(scope).acquire()).toBe(false);
  });

  test('sharers may list a combined limiter’s limits in any order', () => {
    const scope = newScope(Scope);
    const a = { algorithm: 'fixedWindow', limit: 10, windowMs: HOUR };
    const b = { algorithm: 'slidingWindow', limit: 20, windowMs: HOUR };
    new CombinedLimiter({ limits: { a, b }, name: 'both', scope }).acquire({ cost: { a: 3, b: 5 } });
    const { limits } = new CombinedLimiter({ limits: { b, a }, name: 'both', scope }).take({ cost: 0 });
    expect([limits.a.remaining, limits.b.remaining]).toEqual([7, 15]);
  });

  test('list shows what any sharer has put there, and nothing of another scope', () => {
    const scope = newScope(Scope);
    const neighbour = reopen(scope, { name: `${scope.name}2` });
    onTestFinished(() => neighbour.remove());
    expect(scope.list()).toEqual([]);
    once(scope, 'b').acquire();
    breakerIn(scope, 'a');
    expect(once(neighbour, 'b').acquire()).toBe(true);
    once(neighbour, 'c');
    expect(reopen(scope).list()).toEqual([
      { name: 'a', kind: 'circuitBreaker' },
      { name: 'b', kind: 'fixedWindow' },
    ]);
  });

  test('odd names stay apart, and are listed as given', async () => {
    const [limiters, breakers] = [newScope(Scope), newScope(Scope)];
    for (const name of ODD_NAMES) {
      expect([once(limiters, name).acquire(), once(limiters, name).acquire()]).toEqual([true, false]);
      await trip(breakerIn(breakers, name));
    }
    for (const scope of [limiters, breakers])
      expect(
        scope
          .list()
          .map(({ name }) => name)
          .sort(),
      ).toEqual(ODD_NAMES.toSorted());
  });

  test('long names that differ only at the end stay apart', async () => {
    const scope = newScope(Scope);
    for (const end of 'ab') {
      expect(once(scope, 'x'.repeat(999) + end).acquire()).toBe(true);
      await trip(breakerIn(scope, 'y'.repeat(999) + end));
    }
  });

  test('close fails its own users loudly, waiters too, and keeps the state for others', async () => {
    const scope = newScope(Scope);
    const [limiter, breaker, other] = [once(scope), breakerIn(scope), once(reopen(scope))];
    limiter.acquire();
    await breaker.execute(() => {});
    const waiter = limiter.waitForPermit().catch((error) => error);
    await scope.close();
    await scope.close();
    for (const use of [() => limiter.acquire(), () => breaker.snapshot(), () => once(scope), () => scope.list()]) {
      expect(use).toThrow(ScopeError);
    }
    const operation = vi.fn();
    for (const policy of [breaker, new RateLimiterPolicy({ strategy: limiter })]) {
      await expect(policy.execute(operation)).rejects.toThrow('the scope is closed');
    }
    expect(operation).not.toHaveBeenCalled();
    await expect(limiter.reset()).rejects.toBeInstanceOf(PolicyError);
    expect(await waiter).toBeInstanceOf(ScopeError);
    expect(other.acquire()).toBe(false);
  });

  test('remove deletes the state, and those who go on share a new one', async () => {
    const scope = newScope(Scope);
    const [first, second, breaker] = [once(reopen(scope)), once(reopen(scope)), breakerIn(reopen(scope))];
    first.acquire();
    await trip(breaker);
    await scope.remove();
    expect(reopen(scope).list()).toEqual([]);
    expect([first.acquire(), second.acquire(), await breaker.getState()]).toEqual([true, false, 'closed']);
  });

  test('with 4,096 circuits open, another warns once, goes on unshared, and rejoins when there is room', async () => {
    const scope = reopen(newScope(Scope), { [TEST_CLOCK]: () => 1000 });
    const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
    onTestFinished(() => warn.mockRestore());
    const crowd = Array.from({ length: 4096 }, (_, index) => breakerIn(scope, `${index}`));
    for (const breaker of crowd) await breaker.isolate();
    expect(warn).not.toHaveBeenCalled();
    const late = breakerIn(scope, 'late');
    await trip(late);
    expect(await late.getState()).toBe('open');
    expect(warn.mock.calls).toEqual([[expect.stringContaining('"late"'), { code: 'POLLY_SCOPE_FULL' }]]);
    expect([await breakerIn(scope, 'late').getState(), await crowd[0].getState()]).toEqual(['closed', 'isolated']);
    await crowd[0].reset();
    expect([await late.getState(), await breakerIn(scope, 'late').getState()]).toEqual(['open', 'open']);
  });

  test('a live change survives a restart, until a deployment with other numbers makes one', async () => {
    const scope = newScope(Scope);
    const start = (limit) => new FixedWindowLimiter({ limit, windowMs: HOUR, name: 'quota', scope: reopen(scope) });
    const inForce = () => [10, 20].map((limit) => start(limit).take({ cost: 0 }).limit);
    await start(10).configure({ limit: 11 });
    expect(inForce()).toEqual([11, 20]);
    await start(20).configure({ limit: 21 });
    expect(inForce()).toEqual([10, 21]);
  });

  test('shared state ignores fake timers', () => {
    const limiter = once(newScope(Scope));
    vi.useFakeTimers();
    onTestFinished(() => vi.useRealTimers());
    limiter.acquire();
    vi.advanceTimersByTime(2 * HOUR);
    expect(limiter.acquire()).toBe(false);
  });
});

test('a ProcessScope with no name is the one named default', () => {
  onTestFinished(() => new ProcessScope().remove());
  once(new ProcessScope()).acquire();
  expect(once(new ProcessScope({ name: 'default' })).acquire()).toBe(false);
});

describe('host files', () => {
  test('a scope’s name is never a path', () => {
    const directory = newDirectory();
    for (const name of ODD_NAMES)
      expect(once(new HostScope({ name, directory: join(directory, 'in') })).acquire()).toBe(true);
    expect(readdirSync(directory)).toEqual(['in']);
    expect(stateFiles(join(directory, 'in')).filter((file) => /^[\da-f-]+\.polly$/.test(file))).toHaveLength(
      ODD_NAMES.length,
    );
  });

  test('a relative directory is resolved, and one that is a file is an error', () => {
    const scope = newScope(HostScope);
    expect(reopen(scope, { directory: relative('.', scope.directory) }).directory).toBe(scope.directory);
    const file = join(scope.directory, 'file');
    writeFileSync(file, '');
    expect(() => reopen(scope, { directory: file })).toThrow(ScopeError);
    expect(() => reopen(scope, { directory: file })).toThrow(file);
  });

  test.skipIf(process.platform === 'win32')('a file is private, and has its space reserved', () => {
    const scope = newScope(HostScope);
    once(scope);
    const { mode, blocks, size } = statSync(join(scope.directory, readdirSync(scope.directory)[0]));
    expect(mode & 0o777).toBe(0o600);
    expect(blocks * 512).toBeGreaterThanOrEqual(size);
  });

  test.skipIf(process.platform === 'win32')('users of a deleted directory rejoin whoever comes next', async () => {
    const scope = newScope(HostScope);
    const limiter = new FixedWindowLimiter({ limit: 5, windowMs: HOUR, name: 'quota', scope });
    const healthy = breakerIn(scope);
    await healthy.execute(() => {});
    rmSync(scope.directory, { recursive: true });
    const [peer] = await PROCESSES.start(1, scope);
    await peer.run('create', 'FixedWindowLimiter', { limit: 5, windowMs: HOUR, name: 'quota' });
    expect(await peer.run('drain')).toBe(5);
    await peer.run('create', 'CircuitBreakerPolicy', { name: 'circuit' });
    await peer.run('call', 'isolate');
    await sleep(1000);
    expect([limiter.acquire(), await healthy.getState()]).toEqual([false, 'isolated']);
  });
});
