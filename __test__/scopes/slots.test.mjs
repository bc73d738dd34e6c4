import { execFile } from 'node:child_process';
import { mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { CombinedLimiter, ConcurrencyLimiter, HostScope } from 'polly-native';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { collect } from '../support/collect-garbage.mjs';
import { all, HOST_THREADS, newDirectory, newScope, PROCESSES, THREADS } from './peers.mjs';

const NOW = { wait: false };
const eventually = (check) => vi.waitFor(check, { timeout: 15_000, interval: 10 });
const free = async (limiter, key) => (await limiter.peek({ key })).remaining;

describe.for([PROCESSES, THREADS, HOST_THREADS])('slots among $label', ({ Scope, start }) => {
  async function share(count, limit) {
    const [scope, options] = [newScope(Scope), { name: 'streams', limit }];
    const peers = await start(count, scope);
    await all(peers, 'create', 'ConcurrencyLimiter', options);
    return { scope, options, peers, limiter: new ConcurrencyLimiter({ ...options, scope }) };
  }

  test('a blocked holder keeps its slots, and they return when it is killed', async () => {
    const { peers, limiter } = await share(1, 2);
    await limiter.lease();
    await peers[0].run('lease');
    await peers[0].run('lease', { key: 'tenant', cost: 2 });
    await peers[0].run('block');
    await expect(limiter.lease({ timeoutMs: 700 })).rejects.toMatchObject({ reason: 'limit' });
    const waiting = limiter.lease();
    await peers[0].kill();
    await waiting;
    await eventually(() => limiter.lease({ key: 'tenant', cost: 2, ...NOW }));
    expect([await free(limiter), await free(limiter, 'tenant')]).toEqual([0, 0]);
  });

  test('a release wakes a waiter elsewhere, with no timer', async () => {
    const { peers, limiter } = await share(1, 1);
    await peers[0].run('lease');
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    onTestFinished(() => vi.useRealTimers());
    const waiting = limiter.lease();
    await peers[0].run('release');
    await waiting;
    expect(await free(limiter)).toBe(0);
  });

  test('a higher priority elsewhere goes before an earlier waiter', async () => {
    const { scope, peers, limiter } = await share(2, 1);
    const [batch, interactive] = peers;
    // With the clocks stopped, a peer that the machine holds up cannot lose its turn.
    await all(peers, 'setClock', 1e12);
    const held = await limiter.lease();
    await batch.run('queueForLease');
    await interactive.run('queueForLease', { priority: 1 });
    await held.release();
    await eventually(async () => expect(await all(peers, 'leases')).toEqual([0, 1]));
    await interactive.run('release');
    await eventually(async () => expect(await all(peers, 'leases')).toEqual([1, 0]));
    expect(scope.list()).toEqual([{ name: 'streams', kind: 'concurrency' }]);
  });

  test('under load and kills the peak is the limit, and no slot is lost', async () => {
    const { peers, limiter } = await share(4, 3);
    const directory = newDirectory();
    mkdirSync(directory, { recursive: true });
    // Each peer has a log of its own, since simultaneous appends to one file overwrite each other under Wine.
    const log = (id) => join(directory, `${id}`);
    await Promise.all(peers.map((peer, id) => peer.run('keepLeasing', 4, log(id))));
    const changes = [];
    for (const [id, peer] of peers.entries()) {
      const served = await peer.run('served');
      await eventually(async () => expect(await peer.run('served')).toBeGreaterThan(served + 30));
      changes.push([Number(process.hrtime.bigint()), -Infinity, id]);
      await peer.kill();
      const lines = readFileSync(log(id), 'utf8').trim().split('\n');
      changes.push(...lines.map((line) => [...line.split(' ').map(Number), id]));
    }
    const held = peers.map(() => 0);
    let peak = 0;
    for (const [, change, id] of changes.sort(([a], [b]) => a - b)) {
      held[id] += change;
      peak = Math.max(
        peak,
        held.reduce((sum, slots) => sum + Math.max(slots, 0), 0),
      );
    }
    expect(peak).toBe(3);
    await eventually(() => limiter.lease({ cost: 3, ...NOW }));
  });
});

describe.for([THREADS, PROCESSES])('slots in a $Scope.name', ({ Scope }) => {
  /** Two limiters of one name, each from a scope object of its own. */
  function pair(limit = 1) {
    const scope = newScope(Scope);
    const twin = new Scope({ name: scope.name, ...(Scope === HostScope && { directory: scope.directory }) });
    const [own, other] = [twin, scope].map((scope) => new ConcurrencyLimiter({ name: 'streams', limit, scope }));
    return { scope, twin, own, other };
  }

  test('a lease outlasts the closing of its scope, until it is released', async () => {
    const { twin, own, other } = pair();
    const lease = await own.lease();
    await twin.close();
    await expect(own.lease({ key: 'new' })).rejects.toThrow('closed');
    expect(await free(other)).toBe(0);
    await lease.release();
    expect(await free(other)).toBe(1);
  });

  test('a lease from before a removal frees no slot of a later one', async () => {
    const { twin, own, other } = pair(2);
    const earlier = [await own.lease(), await other.lease()];
    await twin.remove();
    const later = [await other.lease(NOW), await other.lease(NOW)];
    for (const lease of earlier) await lease.release();
    expect(await free(other)).toBe(0);
    for (const lease of later) await lease.release();
    expect(await free(other)).toBe(2);
  });

  test('a release does not bring a removed scope back', async () => {
    const { scope, twin, own } = pair();
    const lease = await own.lease();
    await twin.remove();
    await lease.release();
    expect(scope.list()).toEqual([]);
  });

  test('a waiter is still woken after a removal', async () => {
    const { scope, twin, other } = pair();
    await other.lease();
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    onTestFinished(() => vi.useRealTimers());
    const [first, second] = [other.lease(), other.lease()];
    await twin.remove();
    const third = new ConcurrencyLimiter({ name: 'streams', limit: 1, scope });
    await other.peek();
    await first;
    await third.configure({ limit: 2 });
    await second;
    expect(await free(third)).toBe(0);
  });

  test('a reset keeps the slots, and their release still frees them', async () => {
    const { own, other } = pair();
    const leases = [await own.lease(), await own.lease({ key: 'a' })];
    await other.reset();
    await other.reset('a');
    expect([await free(other), await free(other, 'a')]).toEqual([0, 0]);
    for (const lease of leases) await lease.release();
    expect([await free(other), await free(other, 'a')]).toEqual([1, 1]);
  });

  test('a collected limiter returns its slots, but not while a lease can still be released', async () => {
    const { scope, other } = pair();
    const leaseOnce = (key) => new ConcurrencyLimiter({ name: 'streams', limit: 1, scope }).lease({ key });
    const kept = await leaseOnce('kept');
    await leaseOnce('lost').then(() => {});
    await eventually(async () => {
      await collect();
      expect(await free(other, 'lost')).toBe(1);
    });
    expect(await free(other, 'kept')).toBe(0);
    await kept.release();
    expect(await free(other, 'kept')).toBe(1);
  });

  test('a limiter that a longer window sets apart leaves no slot behind', async () => {
    const scope = newScope(Scope);
    const [short, long] = [60_000, 3_600_000].map((windowMs) => {
      const calls = { algorithm: 'fixedWindow', limit: 100, windowMs };
      const limits = { calls, streams: { algorithm: 'concurrency', limit: 2 } };
      return new CombinedLimiter({ name: 'model', limits, scope });
    });
    const earlier = await short.lease();
    await (await long.lease()).release();
    await short.lease(NOW);
    await earlier.release();
    const streams = async (limiter) => (await limiter.peek()).limits.streams.remaining;
    expect([await streams(short), await streams(long)]).toEqual([1, 2]);
  });

  test('one thread may hold slots through any number of limiter objects', async () => {
    const { scope, other } = pair(300);
    const leaseOnce = () => new ConcurrencyLimiter({ name: 'streams', limit: 300, scope }).lease(NOW);
    const leases = await Promise.all(Array.from({ length: 300 }, leaseOnce));
    expect(await free(other)).toBe(0);
    for (const lease of leases) await lease.release();
    expect(await free(other)).toBe(300);
  });
});

test("a killed process returns each limit's slots, and none of its permits", async () => {
  const scope = newScope(HostScope);
  const limits = {
    calls: { algorithm: 'fixedWindow', limit: 10, windowMs: 3_600_000 },
    gpus: { algorithm: 'concurrency', limit: 8 },
    streams: { algorithm: 'concurrency', limit: 4 },
  };
  const [peer] = await PROCESSES.start(1, scope);
  await peer.run('create', 'CombinedLimiter', { name: 'model', limits });
  await peer.run('lease', { cost: { gpus: 5 } });
  const limiter = new CombinedLimiter({ name: 'model', limits, scope });
  await limiter.lease({ cost: { gpus: 2 } });
  const left = async () => Object.values((await limiter.peek()).limits).map(({ remaining }) => remaining);
  expect(await left()).toEqual([8, 1, 2]);
  await peer.kill();
  await sleep(200);
  expect(await left()).toEqual([8, 6, 3]);
});

test('a process that has waited for a slot ends by itself', async () => {
  const { name, directory } = newScope(HostScope);
  const program = `
    const { ConcurrencyLimiter, HostScope } = require('polly-native');
    const scope = new HostScope(JSON.parse(process.argv[1]));
    const limiter = new ConcurrencyLimiter({ name: 'streams', limit: 1, scope });
    const setTimer = setTimeout;
    // A background timer that never fires leaves the watch open.
    globalThis.setTimeout = (callback, ms) => setTimer(callback, ms === 1000 ? 1e9 : ms);
    limiter.lease().then((lease) => {
      limiter.lease().then(() => console.log('served'));
      lease.release();
    });`;
  const { stdout } = await promisify(execFile)(process.execPath, ['-e', program, JSON.stringify({ name, directory })]);
  expect(stdout).toBe('served\n');
});
