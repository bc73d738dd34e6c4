// What goes wrong while Redis is healthy is no outage.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { CircuitBreakerPolicy, FixedWindowLimiter, ScopeError } from 'polly-native';
import { describe, expect, onTestFinished, test } from 'vitest';
import { startProxyProcess } from '../../support/delaying-proxy.mjs';
import { until } from '../../support/redis.mjs';
import {
  connectionsTo,
  fixture,
  granted,
  HOUR_MS,
  hasRedis,
  openScope,
  ownProxy,
  ownServer,
  strictOptions,
} from '../../support/redis-scopes.mjs';

const quota = (scope, limit = 10, name = 'quota') => new FixedWindowLimiter({ limit, windowMs: HOUR_MS, name, scope });
const clientCount = async ({ admin }) => Number(/connected_clients:(\d+)/.exec(await admin.info('clients'))[1]);

describe.skipIf(!hasRedis)('a long round trip', () => {
  test('of over half the timeout decides every call in Redis, from the first', async () => {
    const proxy = await startProxyProcess({ port: (await ownServer()).port, roundTripMs: 540 });
    onTestFinished(proxy.stop);
    const scope = openScope({ ...strictOptions(proxy), timeoutMs: 1000 });
    const limiter = quota(scope, 100);
    const calls = [];
    for (let call = 0; call < 200; call++) {
      calls.push(granted(limiter, 1));
      await sleep(10);
    }
    expect(await Promise.all(calls)).toEqual([...Array(100).fill(1), ...Array(100).fill(0)]);
    expect(scope.events).toEqual([]);
  });

  test('keeps no call waiting for the reply to another', async () => {
    const server = await ownServer();
    const proxy = await ownProxy(server);
    const limiter = quota(openScope(strictOptions(proxy)), 100);
    await limiter.takeAsync();
    // The server's replies pile up unread, while each call still reaches it.
    proxy.holdReplies(true);
    const calls = [];
    for (let sent = 1; sent <= 20; sent++) {
      calls.push(granted(limiter, 1));
      await until(async () => (await server.usage('evalsha')).calls > sent);
    }
    proxy.holdReplies(false);
    expect(await Promise.all(calls)).toEqual(Array(20).fill(1));
  });
});

describe.skipIf(!hasRedis)('a burst', () => {
  test('that takes Redis longer than the timeout only waits', async () => {
    const proxy = await startProxyProcess({ port: (await ownServer()).port, roundTripMs: 400 });
    onTestFinished(proxy.stop);
    const scope = openScope({ ...strictOptions(proxy), timeoutMs: 1000, maxStalenessMs: 0 });
    const limiter = quota(scope, 50_000);
    // Loading the script takes a second round trip, which would leave a busy server little of the timeout.
    await limiter.peek();
    expect(await granted(limiter, 70_000)).toBe(50_000);
    expect(scope.events).toEqual([]);
  });

  test('that never ends is an outage, so that memory is bounded', async () => {
    const server = await ownServer();
    server.pause();
    const scope = openScope({ ...strictOptions(server), whenUnavailable: 'allow' });
    expect(await granted(quota(scope), 250_001)).toBe(250_001);
    expect(scope.events).toEqual([expect.stringContaining('more than 250000 calls are waiting')]);
  });
});

describe.skipIf(!hasRedis || process.platform === 'win32')(
  'a process that is stopped for longer than the timeout',
  () => {
    async function startCaller(intervalMs, moreOptions) {
      const server = await ownServer();
      const proxy = await ownProxy(server, { roundTripMs: 100 });
      const options = { ...strictOptions(proxy), timeoutMs: 800, ...moreOptions };
      const child = fork(fixture('steady-caller'), [JSON.stringify({ options, intervalMs })], { execArgv: [] });
      onTestFinished(() => child.kill('SIGKILL'));
      await once(child, 'message');
      return {
        server,
        proxy,
        async stop(meanwhile) {
          child.kill('SIGSTOP');
          await sleep(1000);
          await meanwhile?.();
          child.kill('SIGCONT');
        },
        async expectExactCharges() {
          child.send('finish');
          const [{ problems, calls, charged }] = await once(child, 'message');
          expect({ problems, charged }).toEqual({ problems: [], charged: calls });
        },
      };
    }

    test('goes on with Redis, whether it was connecting or had calls on their way', async () => {
      const { server, stop, expectExactCharges } = await startCaller(10);
      await stop();
      await until(async () => (await server.admin.keys('*')).filter((key) => !key.includes(':note:')).length === 3);
      await stop();
      await expectExactCharges();
    });

    test('goes on with Redis if a heartbeat was on its way', async () => {
      const { server, stop, expectExactCharges } = await startCaller(0, { heartbeatMs: 1 });
      await until(async () => (await server.usage('eval')).calls > 2);
      await stop();
      await expectExactCharges();
    });

    test('connects again if its connection was closed meanwhile', async () => {
      const { server, proxy, stop, expectExactCharges } = await startCaller(0, { heartbeatMs: 0 });
      await until(async () => (await server.usage('eval')).calls > 0);
      await sleep(200);
      await stop(() => {
        proxy.closeConnections();
      });
      await expectExactCharges();
    });
  },
);

describe.skipIf(!hasRedis)('an idle connection', () => {
  test.each([0, 1000])('that the server closes is replaced, with a heartbeatMs of %d', async (heartbeatMs) => {
    const server = await ownServer();
    const scope = openScope({ ...strictOptions(server), heartbeatMs });
    const limiter = quota(scope);
    for (let left = 9; left > 5; left--) {
      expect((await limiter.takeAsync()).remaining).toBe(left);
      await server.admin.client('KILL', 'TYPE', 'normal');
      await sleep(50);
    }
    expect(scope.events).toEqual([]);
  });

  test('with no heartbeat sends nothing, and is not replaced before the next call', async () => {
    const server = await ownServer();
    const scope = openScope({ ...strictOptions(server), heartbeatMs: 0 });
    await quota(scope).takeAsync();
    // This waits until the limiter's description is stored.
    await scope.status();
    const monitor = await server.admin.monitor();
    const commands = [];
    monitor.on('monitor', (_, command) => commands.push(command));
    await sleep(1200);
    monitor.disconnect();
    expect(commands).toEqual([]);
    const before = await connectionsTo(server);
    await server.admin.client('KILL', 'TYPE', 'normal');
    await sleep(300);
    expect([await connectionsTo(server), await clientCount(server)]).toEqual([before, 1]);
  });

  test('that a gateway has silently dropped is replaced by the heartbeat', async () => {
    const server = await ownServer();
    const proxy = await ownProxy(server);
    const scope = openScope({ ...strictOptions(proxy), timeoutMs: 1000, heartbeatMs: 10 });
    const limiter = quota(scope);
    await limiter.takeAsync();
    const before = await connectionsTo(server);
    proxy.blackHole(true);
    await sleep(200);
    proxy.blackHole(false);
    await until(async () => (await connectionsTo(server)) > before);
    expect(await granted(limiter, 15)).toBe(9);
    expect(scope.events).toEqual([]);
  });

  test('to a server that has become a replica is replaced, and the refused call is sent again', async () => {
    const [old, promoted] = await Promise.all([ownServer(), ownServer()]);
    const proxy = await ownProxy(old);
    const scope = openScope({ ...strictOptions(proxy), heartbeatMs: 0 });
    const limiter = quota(scope);
    await limiter.takeAsync();
    await old.admin.replicaof('127.0.0.1', promoted.port);
    proxy.set({ port: promoted.port });
    expect(await granted(limiter, 15)).toBe(10);
    expect(scope.events).toEqual([]);
  });
});

describe.skipIf(!hasRedis)('an error in one name', () => {
  const asLimiter = (scope) => quota(scope, 10, 'bad').takeAsync();
  const asBreaker = (scope) => new CircuitBreakerPolicy({ name: 'bad', scope }).getState();
  const overwrite = (value) => (admin) => admin.set('polly:v1:{bad}', value);

  test.each([
    ["a limiter's key is cut short", overwrite('fixedWindow\0abc'), asLimiter],
    ["a breaker's key is cut short", overwrite('circuitBreaker\0abc'), asBreaker],
    ["a breaker's key is too long", overwrite(`circuitBreaker\0${'x'.repeat(2000)}`), asBreaker],
    ['its key holds another text', overwrite('x'.repeat(100_000)), asLimiter],
    ['its keys are denied', (admin) => admin.acl('SETUSER', 'default', 'resetkeys', '~polly:v1:{quota}*'), asLimiter],
  ])("is that name's alone if %s", async (_, harm, use) => {
    const server = await ownServer();
    await harm(server.admin);
    const scope = openScope({ ...strictOptions(server), prefix: undefined, whenUnavailable: 'local' });
    for (let left = 9; left > 5; left--) {
      expect((await quota(scope).takeAsync()).remaining).toBe(left);
      const error = await use(scope).catch((thrown) => thrown);
      expect(error).toBeInstanceOf(ScopeError);
      expect(error.message).toMatch(/^.*"bad".{1,1200}$/);
    }
    expect(scope.events).toEqual([]);
  });
});
