import { fork } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { CombinedLimiter, ConcurrencyLimiter, ScopeError, ScopeUnavailableError } from 'polly-native';
import { describe, expect, onTestFinished, test } from 'vitest';
import { until } from '../../support/redis.mjs';
import {
  fixture,
  HOUR_MS,
  hasRedis,
  openScope,
  ownProxy,
  ownServer,
  sharedServer,
  strictOptions,
} from '../../support/redis-scopes.mjs';
import { captureWarnings, ownCluster } from './support.mjs';

const LEASE_MS = 1000;
const now = () => Number(process.hrtime.bigint()) / 1e6;
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
const free = async (limiter, key) => (await limiter.peek({ key, cost: 0 })).remaining;
const untilFree = (limiter, count, key) => until(async () => (await free(limiter, key)) === count);
const aborted = ({ signal }) => until(() => signal.aborted).then(() => signal.reason);
const slots = (scope, options) =>
  new ConcurrencyLimiter({ limit: 2, leaseMs: HOUR_MS, name: 'slots', ...options, scope: openScope(scope) });
const metered = (scope, options) =>
  new CombinedLimiter({
    limits: {
      tokens: { algorithm: 'fixedWindow', limit: 1000, windowMs: HOUR_MS },
      streams: { algorithm: 'concurrency', limit: 2 },
    },
    name: 'metered',
    scope: openScope(scope),
    ...options,
  });
const leftOf = async (limiter) => {
  const { tokens, streams } = (await limiter.peek({ cost: { tokens: 0, streams: 0 } })).limits;
  return [tokens.remaining, streams.remaining];
};

async function startHolder(scope, limiter, kind = 'process') {
  const argv = [JSON.stringify({ scope, limiter: { limit: 2, leaseMs: LEASE_MS, name: 'slots', ...limiter } })];
  const isWorker = kind === 'worker';
  const child = isWorker ? new Worker(fixture('slot-holder'), { argv }) : fork(fixture('slot-holder'), argv);
  const kill = () => (isWorker ? child.terminate() : child.kill('SIGKILL'));
  onTestFinished(kill);
  await once(child, 'message');
  async function run(...message) {
    child[isWorker ? 'postMessage' : 'send'](message);
    return (await once(child, 'message'))[0].answer;
  }
  return { child, kill, run };
}

/** How long each of some slots took from its release by `holder` to its grant to `waiter`, on its own keys. */
async function handOvers(holder, waiter) {
  const times = [];
  for (const key of 'abcdefg') {
    const held = await holder.lease({ key, cost: 2 });
    const waiting = waiter.lease({ key });
    await sleep(50);
    const releasedAt = now();
    void held.release();
    const lease = await waiting;
    times.push(now() - releasedAt);
    await lease.release();
  }
  return times;
}

/** A server that closes every connection. */
async function ownRefuser() {
  const refuser = createServer((socket) => socket.destroy()).listen(0, '127.0.0.1');
  onTestFinished(() => void refuser.close());
  await once(refuser, 'listening');
  return refuser.address();
}

describe.skipIf(!hasRedis)('slots on Redis', { timeout: 60_000 }, () => {
  const server = sharedServer();

  /** Options for a scope behind a proxy, and for one that shares its state directly. */
  async function throughProxy(options, roundTripMs = 4) {
    const [proxy, direct] = [await ownProxy(server, { roundTripMs }), strictOptions(server)];
    return { proxy, direct, remote: { ...direct, url: proxy.url, ...options } };
  }

  test.each(['process', 'worker'])('stay with a live %s, and return when it is killed', async (kind) => {
    const { remote, direct } = await throughProxy();
    const [holder, limiter] = [await startHolder(remote, {}, kind), slots(direct)];
    await holder.run('lease', { cost: 2 });
    await sleep(1.5 * LEASE_MS);
    expect(await free(limiter)).toBe(0);
    await holder.kill();
    await limiter.lease({ cost: 2, timeoutMs: 3 * LEASE_MS });
  });

  test('stay with a holder that is blocked before it has read its grant', async () => {
    const { remote, direct } = await throughProxy();
    const [holder, limiter] = [await startHolder(remote), slots(direct)];
    const wasLost = holder.run('leaseAndBlock', 2 * LEASE_MS);
    expect([await wasLost, await free(limiter)]).toEqual([false, 1]);
    await holder.run('release');
    expect(await free(limiter)).toBe(2);
  });

  test('are lost by a partition, which the holder learns first, and its release frees no other', async () => {
    const { proxy, remote, direct } = await throughProxy();
    const [cutOff, other] = [slots(remote, { leaseMs: LEASE_MS }), slots(direct)];
    const lease = await cutOff.lease({ cost: 2 });
    proxy.blackHole();
    await other.lease({ cost: 2 });
    expect(lease.signal.reason).toBeInstanceOf(ScopeUnavailableError);
    proxy.blackHole(false);
    proxy.closeConnections();
    await until(() => cutOff.peek().catch(() => false));
    await lease.release();
    expect(await free(other)).toBe(0);
  });

  test('return when the reply that granted them is lost', async () => {
    const { proxy, remote, direct } = await throughProxy();
    const [limiter, other] = [slots(remote), slots(direct)];
    const kept = await limiter.lease();
    proxy.holdReplies(true);
    const asked = limiter.lease({ wait: false }).catch((error) => error);
    await untilFree(other, 0);
    proxy.closeConnections();
    expect(await asked).toBeInstanceOf(ScopeUnavailableError);
    await untilFree(other, 1);
    await sleep(300);
    expect([await free(other), kept.signal.aborted]).toEqual([1, false]);
  });

  test.each(['the release', 'its reply'])('are freed once when %s is lost', async (lost) => {
    const { proxy, remote, direct } = await throughProxy();
    const [limiter, other] = [slots(remote), slots(direct)];
    const [lease] = await Promise.all([limiter.lease(), limiter.lease()]);
    if (lost === 'its reply') proxy.holdReplies(true);
    else proxy.blackHole();
    const released = lease.release();
    await (lost === 'its reply' ? untilFree(other, 1) : sleep(50));
    proxy.blackHole(false);
    proxy.closeConnections();
    await released;
    await untilFree(other, 1);
    await sleep(400);
    expect(await free(other)).toBe(1);
  });

  test('outlast their record, and leave no key but the name and its description behind', async () => {
    const options = strictOptions(server);
    const limiter = slots(options, { leaseMs: LEASE_MS });
    const lease = await limiter.lease();
    await until(async () => (await server.admin.keys(`${options.prefix}*:keyless`)).length === 0);
    expect([await free(limiter), lease.signal.aborted]).toEqual([1, false]);
    await lease.release();
    await until(async () => (await server.admin.keys(`${options.prefix}*`)).length === 2);
  });

  test('are counted once between sharers whose windows differ', async () => {
    const options = strictOptions(server);
    const limitsOf = (windowMs) => ({
      tokens: { algorithm: 'fixedWindow', limit: 1000, windowMs },
      streams: { algorithm: 'concurrency', limit: 2 },
    });
    const [short, long] = [HOUR_MS, 2 * HOUR_MS].map((ms) => metered(options, { limits: limitsOf(ms) }));
    const first = await short.lease();
    await long.lease();
    await expect(short.lease({ wait: false })).rejects.toMatchObject({ limitName: 'streams' });
    await first.release();
    expect((await leftOf(long))[1]).toBe(1);
  });

  test('are lost in a flush, and their holder is told', async () => {
    const own = await ownServer();
    const limiter = slots(strictOptions(own), { leaseMs: LEASE_MS });
    const old = await limiter.lease();
    await own.admin.flushall();
    const next = await limiter.lease({ cost: 2, wait: false });
    expect((await aborted(old)).message).toContain('lost its slots');
    await old.release();
    expect([await free(limiter), next.signal.aborted]).toEqual([0, false]);
  });

  test('are freed by closing their scope, and their holder is told', async () => {
    const options = strictOptions(server);
    const scope = openScope(options);
    const limiter = new ConcurrencyLimiter({ limit: 2, name: 'slots', scope });
    const [held, released] = [await limiter.lease(), await limiter.lease()];
    await released.release();
    await scope.close();
    expect(held.signal.reason).toBeInstanceOf(ScopeError);
    await held.release();
    expect([released.signal.aborted, await free(slots(options))]).toEqual([false, 2]);
  });

  test.each([
    ['local', 1],
    ['reject', 0],
    ['allow', 3],
  ])('in an outage under %s, %i of 3 more are granted, and Redis counts only its own', async (mode, count) => {
    const { proxy, remote, direct } = await throughProxy({ whenUnavailable: mode });
    const [scope, other] = [openScope(remote), slots(direct, { limit: 4 })];
    const limiter = new ConcurrencyLimiter({ limit: 4, leaseMs: HOUR_MS, name: 'slots', scope });
    await other.lease();
    const [kept, released] = [await limiter.lease({ cost: 2 }), await limiter.lease()];
    proxy.set({ port: (await ownRefuser()).port });
    proxy.closeConnections();
    await until(() => !scope.available);
    await released.release();
    const asked = await Promise.allSettled([2, 1, 1].map((cost) => limiter.lease({ cost, wait: false })));
    const alone = asked.flatMap(({ value }) => value ?? []);
    expect([alone.length, await free(other)]).toEqual([count, 0]);
    proxy.set({ port: server.port });
    await until(() => scope.available);
    await untilFree(other, 1);
    await Promise.all(alone.map((lease) => lease.release()));
    expect([await free(other), ...[kept, ...alone].filter(({ signal }) => signal.aborted)]).toEqual([1]);
  });

  test('reach a waiter of another scope before its next ask, which listens only while it waits', async () => {
    const own = await ownServer();
    const options = strictOptions(own);
    const [holder, waiter] = [slots(options), slots(options)];
    await (await holder.lease()).release();
    expect(await own.admin.pubsub('CHANNELS')).toEqual([]);
    // Without a wake-up, each would take 250 ms.
    expect(median(await handOvers(holder, waiter))).toBeLessThan(150);
    await until(async () => (await own.admin.pubsub('CHANNELS')).length === 0);
  });

  test.each([
    ['SUBSCRIBE', ['+publish', '&*']],
    ['PUBLISH', ['+subscribe', '&*']],
  ])('still reach a waiter where %s is refused, with one warning', async (command, rights) => {
    const [own, warnings] = [await ownServer(), captureWarnings()];
    await own.admin.acl('SETUSER', 'app', 'on', '>pw', '~*', '+eval', '+evalsha', '+time', '+mget', '+set', ...rights);
    const options = { ...strictOptions(own), username: 'app', password: 'pw' };
    const [holder, waiter] = [slots(options), slots(options)];
    for (let round = 0; round < 2; round++) {
      const [held, waiting] = [await holder.lease({ cost: 2 }), waiter.lease()];
      await sleep(350);
      await held.release();
      await (await waiting).release();
    }
    const named = warnings.filter((text) => text.includes(`refused ${command}`) && text.includes('+subscribe'));
    // The waiter's scope may be refused a PUBLISH of its own.
    expect(named).toEqual(warnings);
    expect(command === 'PUBLISH' ? [1, 2] : [1]).toContain(named.length);
  });

  test('are renewed, handed over and freed on the shards of a cluster', async () => {
    const options = strictOptions((await ownCluster(3))[0]);
    const [holder, waiter] = [0, 1].map(() => slots(options, { shards: 6, leaseMs: LEASE_MS }));
    const keys = [...'stuvwxyz'];
    const held = await Promise.all(keys.map((key) => holder.lease({ key })));
    expect(median(await handOvers(holder, waiter))).toBeLessThan(150);
    await sleep(LEASE_MS);
    const left = () => Promise.all(keys.map((key) => free(waiter, key)));
    expect(await left()).toEqual(keys.map(() => 1));
    await Promise.all(held.map((lease) => lease.release()));
    expect(await left()).toEqual(keys.map(() => 2));
  });

  test('go to the higher priority first, across processes', async () => {
    const { remote, direct } = await throughProxy();
    const [low, high] = await Promise.all([0, 1].map(() => startHolder(remote)));
    const [held, order] = [await slots(direct).lease({ cost: 2 }), []];
    const use = async (holder, priority) => {
      await holder.run('lease', { cost: 2, priority });
      order.push(priority);
      await holder.run('release');
    };
    const first = use(low, 0);
    await sleep(300);
    const second = use(high, 1);
    await sleep(700);
    await held.release();
    await Promise.all([first, second]);
    expect(order).toEqual([1, 0]);
  });

  test('leave the reserved share to a priority above 0 in another scope', async () => {
    const { remote } = await throughProxy();
    const [batch, urgent] = [0, 1].map(() => metered(remote, { reservedShare: 0.2 }));
    await (await batch.lease({ cost: 800 })).release();
    await expect(batch.lease({ cost: 1, wait: false })).rejects.toMatchObject({ limitName: 'tokens' });
    await urgent.lease({ cost: 200, priority: 1, wait: false });
    expect(await leftOf(batch)).toEqual([0, 1]);
  });

  test("come with a refund that finds only the lease's own charge", async () => {
    const { remote } = await throughProxy();
    const limits = {
      tokens: { algorithm: 'fixedWindow', limit: 1000, windowMs: 2000 },
      streams: { algorithm: 'concurrency', limit: 2 },
    };
    const [first, second] = [0, 1].map(() => metered(remote, { limits }));
    const old = await first.lease({ cost: 1000 });
    const current = await second.lease({ cost: 900 });
    await old.release(0);
    expect(await leftOf(first)).toEqual([100, 1]);
    await current.release(300);
    expect(await leftOf(first)).toEqual([700, 2]);
  });

  test('are never over their limit while holders are killed, and all come back', async () => {
    const { remote, direct } = await throughProxy();
    const changes = [];
    async function startWorking() {
      const { child, kill } = await startHolder(remote, { limit: 4 });
      const own = [];
      child.on('message', (change) => own.push(change));
      child.send(['work', 6]);
      return async () => {
        await until(() => own.length >= 60);
        kill();
        const at = now();
        await once(child, 'close');
        const before = own.filter((change) => change.at <= at);
        changes.push(...before, { at, change: -before.reduce((sum, { change }) => sum + change, 0) });
      };
    }
    const lives = async () => {
      for (let life = 0; life < 2; life++) await (await startWorking())();
    };
    await Promise.all([lives(), lives(), lives()]);
    let [held, peak] = [0, 0];
    for (const { change } of changes.sort((a, b) => a.at - b.at)) {
      held += change;
      peak = Math.max(peak, held);
    }
    expect(peak).toBe(4);
    await untilFree(slots(direct, { limit: 4 }), 4);
  });
});
