import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { describe, expect, onTestFinished, test } from 'vitest';
import { readUrls } from '../../../js/scopes/redis/url.ts';
import { granted, hasRedis, openScope, ownServer, strictOptions } from '../../support/redis-scopes.mjs';
import { captureWarnings, everything, quota, refusalOf, SECRET } from './support.mjs';

const ENCODED = encodeURIComponent(SECRET);
/** Only parses, so nothing connects to the hosts and default ports that these URLs name. */
const read = (url) => readUrls('url', url, 6379)[0];

describe('a URL', () => {
  test.each([
    '6380',
    'cache.test',
    'cache.test:6380',
    'app:word@cache.test:6380',
    '//cache.test/2',
    'redis://',
    'REDIS://cache.test',
    'redis://[::1]:6380/1',
    `rediss://app:${ENCODED}@cache.test:6380/15`,
    'redis://:a:b@cache.test',
    'redis://cache.test/2?username=app&password=a@b&family=6',
    'redis://app:word@cache.test:1/3?db=2&username=other&password=other&port=2&host=other',
    'redis://cache.test?tls=true&port=6380',
    'redis://?host=cache.test',
    'redis://localhost?path=/run/redis.sock',
    '/run/redis.sock?db=2',
  ])('%s means what it does to ioredis', (url) => {
    const { host, port, path, family, username, password, db, tls } = new Redis(url, { lazyConnect: true }).options;
    const login = { username: username || undefined, password: password || undefined };
    expect(read(url)).toEqual({ host, port, path, family, ...login, database: db, usesTls: Boolean(tls) });
  });

  test.each([
    [
      `unix://app:${ENCODED}@/run/my%20redis.sock?db=2`,
      { path: '/run/my redis.sock', username: 'app', password: SECRET, database: 2 },
    ],
    ['redis+unix:///run/redis.sock?user=app&pass=word', { path: '/run/redis.sock', username: 'app', password: 'word' }],
    ['unix:/run/redis@1.sock', { path: '/run/redis@1.sock' }],
    ['valkey://cache.test/1/?protocol=resp3', { host: 'cache.test', usesTls: false, database: 1 }],
    ['valkeys://cache.test', { usesTls: true }],
    ['redis://:100%sure@cache.test', { password: '100%sure' }],
    ['redis://cache.test?tls=false&db=', { usesTls: false, database: 0 }],
  ])('%s is read with no warning', (url, parts) => {
    const warnings = captureWarnings();
    expect(read(url)).toMatchObject(parts);
    expect(warnings).toEqual([]);
  });

  test.each([
    `redis://:${SECRET}@cache.test`,
    'redis://s3cr:1#t@cache.test',
    'redis://s3cr:1?t@cache.test',
    'redis://s3cr:1?t=x@cache.test',
    'redis://s3cr:1/t@cache.test',
    'redis://cache.test/s3cr',
    '/run/redis.sock?db=s3cr',
    'redis://cache.test?family=5',
    'redis://cache.test?port=65536',
    'https://:s3cr@cache.test',
    'cache.test,password=s3cr,ssl=True',
    'cache.test:6380,password=s3cr,ssl=True',
  ])('%s is refused without being quoted', (url) => {
    expect(() => read(url)).toThrow(/^url must look like/);
    expect(() => read(url)).toThrow(expect.toSatisfy((error) => !everything(error).includes('s3cr')));
  });

  test.each([
    ['redis://cache.test?enableOfflineQueue=s3cr', "ignores 'enableOfflineQueue' in the query of url."],
    ['redis://cache.test?keyPrefix=s3cr', 'Use the option prefix.'],
    ['redis://cache.test?password=a&s3cr=t', 'ignores an unknown option in the query of url.'],
    ['rediss://cache.test?tls=false', 'A rediss:// URL always uses TLS.'],
  ])('%s causes one warning', (url, message) => {
    const warnings = captureWarnings();
    for (const _ of [0, 1]) expect(read(url).usesTls).toBe(url.startsWith('rediss'));
    expect(warnings).toEqual([expect.stringContaining(message)]);
    expect(warnings[0]).not.toContain('s3cr');
  });

  test('with db in a TCP query keeps the database that the first release stored its keys in, and says so', () => {
    const warnings = captureWarnings();
    expect(read('redis://cache.test?db=2').database).toBe(0);
    expect(warnings).toEqual([expect.stringContaining('Name another in the path')]);
  });
});

describe.skipIf(!hasRedis)('a scope', () => {
  test('reaches the server and the database that its URL names', async () => {
    const directory = mkdtempSync(join(tmpdir(), 'polly-'));
    onTestFinished(() => rmSync(directory, { recursive: true }));
    const socket = join(directory, 'redis.sock');
    const hasSockets = process.platform !== 'win32';
    const socketUrls = [`${socket}?db=2&password=${ENCODED}`, `unix://default:${ENCODED}@${socket}?db=3`];
    const { port, admin } = await ownServer({ password: SECRET, args: hasSockets ? ['--unixsocket', socket] : [] });
    for (const [database, url] of [
      `:${ENCODED}@127.0.0.1:${port}`,
      `redis://localhost/1?port=${port}&password=${ENCODED}&family=4`,
      ...(hasSockets ? socketUrls : []),
    ].entries()) {
      expect(await granted(quota(openScope(strictOptions({ url }))), 5)).toBe(3);
      // The description is written in the background.
      await expect.poll(() => admin.info('keyspace'), { timeout: 30_000 }).toContain(`db${database}:keys=3`);
    }
    const refusal = await refusalOf(openScope(strictOptions({ url: `127.0.0.1:${port}?family=6` })));
    expect(refusal.message).toContain('no address of the IP family');
  });
});
