import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { CircuitBreakerPolicy, RedisScope, ScopeError } from 'polly-native';
import { describe, expect, onTestFinished, test } from 'vitest';
import { isInstalled, makeCertificates, until } from '../../support/redis.mjs';
import {
  granted,
  hasRedis,
  openScope,
  ownServer,
  runNode,
  sharedServer,
  strictOptions,
} from '../../support/redis-scopes.mjs';
import { captureWarnings, clientCount, everything, quota, SECRET } from './support.mjs';

describe.skipIf(!hasRedis)('options', () => {
  const server = sharedServer();

  test('that are wrong are refused by name, with no secret', () => {
    const { url, port } = server;
    const secure = url.replace('redis:', 'rediss:');
    for (const [options, message] of [
      [undefined, /options must be an object/],
      [`redis://:${SECRET}@127.0.0.1:${port}`, /such as \{ url \}/],
      [{}, /url must be .* missing/],
      [{ url: [] }, /url must name a server/],
      [{ url: `${url}#${SECRET}` }, /url must look like/],
      [{ url: `http://:${encodeURIComponent(SECRET)}@127.0.0.1:${port}` }, /url must look like/],
      [{ url, password: [SECRET] }, /password must be a string/],
      [{ url, timeoutMs: 0 }, /timeoutMs must be/],
      [{ url, timeoutMs: Number.POSITIVE_INFINITY }, /timeoutMs must be/],
      [{ url, localShare: 2 }, /localShare must be/],
      [{ url, maxStalenessMs: Number.NaN }, /maxStalenessMs must be/],
      [{ url, whenUnavailable: 'open' }, /whenUnavailable must be one of/],
      [{ url, heartbeatMs: -1 }, /heartbeatMs must be/],
      [{ url, credentials: SECRET }, /credentials must be a function/],
      [{ url, sentinel: { name: 'main', urls: url } }, /url and sentinel cannot/],
      [{ sentinel: `redis://:${SECRET}@127.0.0.1:${port}` }, /sentinel must be an object/],
      [{ sentinel: { urls: url, password: SECRET } }, /sentinel.name must be/],
      [{ sentinel: { name: 'main', urls: [] } }, /sentinel.urls must name a server/],
      [{ url, tls: {} }, /rediss:/],
      [{ url: secure, tls: SECRET }, /tls must be an object/],
      [{ url: secure, tls: { ca: 'ca.pem' } }, /tls.ca must be the text/],
      [{ url: secure, tls: { key: SECRET } }, /given together/],
      [{ url: secure, tls: { cert: 'x', key: SECRET } }, /tls cannot be used/],
    ]) {
      expect(() => new RedisScope(options)).toThrow(message);
      expect(() => new RedisScope(options)).toThrow(
        expect.objectContaining({ stack: expect.not.stringContaining('s3cr') }),
      );
    }
  });

  test('that are empty text take their defaults, but an empty prefix is a prefix', async () => {
    const names = ['username', 'password', 'credentials', 'sentinel', 'tls', 'heartbeatMs', 'maxStalenessMs'];
    const empty = [...names, 'localShare', 'whenUnavailable', 'prefix'].map((name) => [name, '']);
    const scope = openScope({ ...strictOptions(server), ...Object.fromEntries(empty) });
    expect(await granted(quota(scope, 'unprefixed'), 5)).toBe(3);
    expect(await server.admin.exists('v1:{unprefixed}')).toBe(1);
    expect(openScope({ url: server.url, timeoutMs: '' }).available).toBe(true);
  });

  test.each([
    [{ keyPrefix: 'app:' }, "Did you mean 'prefix'?"],
    [{ commandTimeout: 5 }, "Did you mean 'timeoutMs'?"],
    [{ heartbeat: 0 }, "Did you mean 'heartbeatMs'?"],
    [{ passwrod: SECRET }, "Did you mean 'password'?"],
    [{ credentialsProvider() {} }, "Did you mean 'credentials'?"],
    [{ sentinels: [] }, "Did you mean 'sentinel'?"],
    [{ db: 2 }, "'db'. Write it in the URL."],
  ])('warn once of %o', (misspelt, advice) => {
    const warnings = captureWarnings();
    for (const _ of [0, 1]) openScope({ url: server.url, ...misspelt, ofTheApplication: 1 });
    expect(warnings).toEqual([expect.stringContaining(advice)]);
    expect(warnings[0]).not.toContain('s3cr');
  });

  test('stay out of JSON, and the scope works through a proxy', async () => {
    const password = encodeURIComponent(SECRET);
    const secretive = openScope({ url: `redis://:${password}@127.0.0.1:${server.port}`, password: SECRET });
    expect(JSON.stringify(secretive)).not.toContain('s3cr');
    const scope = new Proxy(openScope(strictOptions(server)), {});
    expect([await granted(quota(scope), 5), scope.available]).toEqual([3, true]);
  });
});

describe.skipIf(!hasRedis)('an idle scope', () => {
  const commandCount = async ({ admin }) => Number(/total_commands_processed:(\d+)/.exec(await admin.info('stats'))[1]);

  test('sends nothing with heartbeatMs: 0, and otherwise a heartbeat that often', async () => {
    const [silent, beating] = await Promise.all([ownServer(), ownServer()]);
    for (const [server, heartbeatMs] of [
      [silent, '0'],
      [beating, 10],
    ]) {
      await quota(openScope({ ...strictOptions(server), heartbeatMs })).takeAsync();
    }
    const before = await Promise.all([silent, beating].map(commandCount));
    await sleep(1300);
    const after = await Promise.all([silent, beating].map(commandCount));
    // The first count is itself a command.
    expect(after[0] - before[0]).toBe(1);
    expect(after[1] - before[1]).toBeGreaterThan(20);
  });
});

describe.skipIf(!hasRedis)('a connection', () => {
  test('takes a password, a user and a database', async () => {
    const server = await ownServer({ password: SECRET });
    const rights = ['~app:*', '+eval', '+evalsha', '+time', '+mget', '+set', '+select'];
    await server.admin.acl('SETUSER', 'app', 'on', `>${SECRET}`, ...rights);
    const at = `127.0.0.1:${server.port}`;
    for (const [database, options] of [
      { url: ` redis://:${encodeURIComponent(SECRET)}@${at}\n` },
      { url: new URL(`redis://app:${encodeURIComponent(SECRET)}@${at}/1`) },
      { url: `redis://${at}/2`, username: 'app', password: SECRET, timeoutMs: '60000' },
    ].entries()) {
      const scope = openScope({ ...strictOptions(server), prefix: 'app:', ...options });
      expect(await granted(quota(scope), 5)).toBe(3);
      // The description is written in the background.
      await expect
        .poll(() => server.admin.info('keyspace'), { timeout: 30_000 })
        .toContain(`db${database}:keys=3,expires=3`);
      expect(everything([scope, quota(scope)])).not.toContain('s3cr');
    }
  });

  test.each([
    ['a wrong password', { password: 'another' }, 'WRONGPASS'],
    ['a server with no AUTH', { args: ['--rename-command', 'AUTH', ''] }, "unknown command 'AUTH'"],
  ])('reports %s without showing the password', async (_, settings, cause) => {
    const server = await ownServer(settings);
    const url = `redis://:${encodeURIComponent(SECRET)}@127.0.0.1:${server.port}`;
    const scope = openScope({ ...strictOptions(server), url });
    const error = await quota(scope)
      .takeAsync()
      .catch((thrown) => thrown);
    expect(error.message).toContain(cause);
    expect(everything([error, scope])).not.toContain('s3cr');
  });

  test.skipIf(!isInstalled('openssl', 'version'))('uses TLS, and trusts only the given authority', async () => {
    const [tls, foreign] = [0, 1].map(() => {
      const directory = mkdtempSync(join(tmpdir(), 'polly-tls-'));
      onTestFinished(() => rmSync(directory, { recursive: true }));
      return makeCertificates(directory);
    });
    const server = await ownServer({ tls, password: SECRET });
    const open = (certificates) => quota(openScope({ ...strictOptions(server), password: SECRET, tls: certificates }));
    expect(await granted(open(tls.client), 5)).toBe(3);
    await expect(open({ ...tls.client, ca: foreign.client.ca }).takeAsync()).rejects.toThrow(/certificate/);
    await expect(open(undefined).takeAsync()).rejects.toThrow(/certificate/);
    await server.admin.config('SET', 'tls-auth-clients', 'no');
    expect(await granted(open({ ca: String(tls.client.ca) }), 5)).toBe(3);
  });

  test('closes after the calls on their way, and then refuses more', async () => {
    const server = await ownServer();
    const scope = openScope(strictOptions(server));
    const [limiter, breaker] = [quota(scope), new CircuitBreakerPolicy({ name: 'api', scope })];
    const calls = [];
    const running = breaker.execute(() => {
      calls.push(granted(limiter, 200));
      return scope.close().then(() => 'done');
    });
    expect([await running, await calls[0], scope.available]).toEqual(['done', 3, false]);
    await expect(limiter.takeAsync()).rejects.toThrow(ScopeError);
    await expect(breaker.execute(() => {})).rejects.toThrow('the scope is closed');
    expect(() => quota(scope)).toThrow(ScopeError);
    await until(async () => (await clientCount(server)) === 1);
    expect(scope.events).toEqual([]);
  });

  test('ends when its scope is collected, but not before its calls are answered', async () => {
    const server = await ownServer();
    server.pause();
    const call = quota(new RedisScope(strictOptions(server))).takeAsync();
    await new Promise(setImmediate);
    globalThis.gc();
    server.resume();
    expect((await call).allowed).toBe(true);
    await until(async () => {
      globalThis.gc();
      return (await clientCount(server)) === 1;
    });
  });

  test('keeps the process alive for a call and no longer, and starts its thread with the first scope', async () => {
    const server = await ownServer();
    const program = `
      const { readdirSync } = require('node:fs');
      const threads = () => (process.platform === 'linux' ? readdirSync('/proc/self/task').length : NaN);
      const before = threads();
      const { GcraLimiter, RedisScope } = require('polly-native');
      const imported = threads();
      const [scope] = [0, 1].map(() => new RedisScope(${JSON.stringify(strictOptions(server))}));
      const started = [imported - before, threads() - before];
      const limiter = new GcraLimiter({ limit: 1, periodMs: 1, name: 'quota', scope });
      limiter.takeAsync().then(({ allowed }) => console.log(allowed, ...started));`;
    const { stdout } = await runNode('-e', program);
    expect(stdout).toBe(process.platform === 'linux' ? 'true 0 1\n' : 'true NaN NaN\n');
  });
});
