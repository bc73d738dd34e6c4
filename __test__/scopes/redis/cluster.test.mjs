import { CircuitBreakerPolicy, FixedWindowLimiter } from 'polly-native';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { startCluster, until } from '../../support/redis.mjs';
import {
  fail,
  granted,
  HOUR_MS,
  hasRedis,
  nameOf,
  openScope,
  ownServer,
  strictOptions,
} from '../../support/redis-scopes.mjs';

// Their slots are on the first, second and third primary.
const NAMES = ['b', 'c', 'a'];
const quota = (scope, name) => new FixedWindowLimiter({ limit: 10, windowMs: HOUR_MS, name, scope });

/** Resolves once the first primary's replica has all that was written before. */
async function replicate({ admin }) {
  await admin.set('{b}marker', 1);
  await admin.wait(1, 0);
}

describe.skipIf(!hasRedis)('a cluster of three primaries', () => {
  let nodes = [];
  beforeAll(async () => {
    nodes = await startCluster();
  });
  afterAll(() => Promise.all(nodes.map((node) => node.stop())));

  test('is found from any node, and keeps each name exact on one of them', async () => {
    const options = strictOptions(nodes[0]);
    const scopes = nodes.map(({ url }) => openScope({ ...options, url, maxStalenessMs: 0 }));
    const keys = ['x', '{y}', undefined];
    for (const [index, name] of NAMES.entries()) {
      const limiters = scopes.map((scope) => quota(scope, name));
      const totals = () =>
        Promise.all(
          keys.map(async (key) => {
            const counts = await Promise.all(limiters.map((limiter) => granted(limiter, 8, { key })));
            return counts.reduce((total, count) => total + count);
          }),
        );
      expect(await totals()).toEqual([10, 10, 10]);
      await limiters[1].reset();
      await limiters[2].configure({ limit: 12 });
      expect(await totals()).toEqual([12, 12, 12]);
      await limiters[3].reset();
      await limiters[0].pause(HOUR_MS);
      expect(await totals()).toEqual([0, 0, 0]);
      // The control key, three records and the description, which is written in the background.
      await expect.poll(() => nodes[index].admin.keys(`${options.prefix}*`), { timeout: 30_000 }).toHaveLength(5);
    }
    const breakers = scopes.map((scope) => new CircuitBreakerPolicy({ failureThreshold: 4, name: 'api', scope }));
    for (const breaker of breakers) await breaker.execute(fail).catch(nameOf);
    expect(await breakers[0].getState()).toBe('open');
    expect(scopes.flatMap(({ events }) => events)).toEqual([]);
  });

  test('is followed while a slot moves', async () => {
    const [, from, to] = nodes;
    const options = strictOptions(from);
    const scope = openScope(options);
    const limiter = quota(scope, 'g');
    const slot = await from.admin.cluster('KEYSLOT', 'g');
    const migrate = (key) => from.admin.migrate('127.0.0.1', to.port, `${options.prefix}v1:{g}${key}`, 0, 60_000);
    expect(await granted(limiter, 2)).toBe(2);
    await until(() => from.admin.exists(`${options.prefix}v1:{g}:note:description`));
    await to.admin.cluster('SETSLOT', slot, 'IMPORTING', from.id);
    await from.admin.cluster('SETSLOT', slot, 'MIGRATING', to.id);
    await migrate('');
    const split = granted(limiter, 2);
    await until(async () => (await from.admin.info('errorstats')).includes('TRYAGAIN'));
    await migrate(':keyless');
    await migrate(':note:description');
    expect(await split).toBe(2);
    expect(await granted(limiter, 2)).toBe(2);
    for (const { admin } of [to, from, nodes[0]]) await admin.cluster('SETSLOT', slot, 'NODE', to.id);
    expect(await granted(limiter, 10)).toBe(4);
    expect(scope.events).toEqual([]);
  });

  test('is followed through a failover while it is idle, and back, with no outage', async () => {
    const [primary, , , replica] = nodes;
    const scope = openScope(strictOptions(primary));
    const limiter = quota(scope, 'b');
    const connections = async ({ admin }) => /connections_received:(\d+)/.exec(await admin.info('stats'))[1];
    const follows = async ({ admin }) => (await admin.info('replication')).includes('master_link_status:up');
    for (const [from, to] of [
      [primary, replica],
      [replica, primary],
    ]) {
      expect(await granted(limiter, 3)).toBe(3);
      await until(() => follows(to));
      await replicate(from);
      const before = await connections(from);
      await to.admin.cluster('FAILOVER', 'TAKEOVER');
      // The scope's heartbeat finds a replica there, and connects again to learn why.
      await until(async () => (await follows(from)) && (await connections(from)) !== before);
    }
    expect(await granted(limiter, 10)).toBe(4);
    expect(scope.events).toEqual([]);
  });

  test("loses only a dead node's names, until its replica takes over", async () => {
    const [dead, , , replica] = nodes;
    const options = strictOptions(dead);
    const scope = openScope(options);
    const limiters = NAMES.map((name) => quota(scope, name));
    for (const limiter of limiters) await limiter.takeAsync();
    await replicate(dead);
    await dead.kill();
    const outcomes = () =>
      Promise.all(limiters.map((limiter) => limiter.takeAsync().then(({ remaining }) => remaining, nameOf)));
    expect(await outcomes()).toEqual(['ScopeUnavailableError', 8, 8]);

    await replica.admin.cluster('FAILOVER', 'TAKEOVER');
    await until(() => scope.available);
    expect(await outcomes()).toEqual([8, 7, 7]);
    expect(scope.events).toEqual([expect.stringContaining(`:${dead.port} is unavailable`), 'recovered']);
    const late = openScope({ ...options, url: [dead.url, replica.url] });
    expect(await granted(quota(late, 'b'), 10)).toBe(8);
  });

  test.each(['kill', 'pause'])('decides the first call after two seeds that had a %s', async (harm) => {
    const dead = await Promise.all([ownServer(), ownServer()]);
    for (const server of dead) await server[harm]();
    const url = [...dead, nodes[1]].map((seed) => seed.url);
    const scope = openScope({ ...strictOptions(nodes[1]), url, timeoutMs: 3000 });
    expect(await granted(quota(scope, 'a'), 15)).toBe(10);
    expect(scope.events).toEqual([]);
  });
});

describe.skipIf(!hasRedis)('a cluster that requires full coverage', () => {
  test('loses every name with a node that has no replica, in one outage, until that setting is off', async () => {
    const nodes = await startCluster(['--cluster-node-timeout', 1000]);
    onTestFinished(() => Promise.all(nodes.map((node) => node.stop())));
    const scope = openScope(strictOptions(nodes[0]));
    const limiters = NAMES.map((name) => quota(scope, name));
    const outcomes = () =>
      Promise.all(limiters.map((limiter) => limiter.takeAsync({ cost: 0 }).then(() => 'decided', nameOf)));
    await nodes[2].kill();
    for (const { admin } of nodes.slice(0, 2)) {
      await until(async () => (await admin.cluster('INFO')).includes('cluster_state:fail'));
    }
    expect(await outcomes()).toEqual(NAMES.map(() => 'ScopeUnavailableError'));

    for (const { admin } of nodes.slice(0, 2)) await admin.config('SET', 'cluster-require-full-coverage', 'no');
    await until(async () => String(await outcomes()) === 'decided,decided,ScopeUnavailableError');
    expect(scope.events).toHaveLength(1);
  });
});
