// Each hosted service of docs/reference/redis.md, as a local server with the restrictions that the page lists for it.
import { createHash } from 'node:crypto';
import { CircuitBreakerPolicy } from 'polly-native';
import { beforeAll, describe, expect, test } from 'vitest';
import { AUTHORITY, certificateMaker, hasOpenssl, LOCALHOST, serving } from '../../support/certificates.mjs';
import { ownCommandProxy, refusing, replying } from '../../support/command-proxy.mjs';
import { until } from '../../support/redis.mjs';
import { fail, granted, hasRedis, nameOf, openScope, ownServer, strictOptions } from '../../support/redis-scopes.mjs';
import { captureWarnings, clientCount, ownCluster, quota, refusalOf, SECRET } from './support.mjs';

const without = (...commands) => commands.flatMap((command) => ['--rename-command', command, '']);
const EVICTING = ['--maxmemory', '100mb', '--maxmemory-policy', 'volatile-lru'];
const CLOSING_IDLE_CONNECTIONS = ['--timeout', 1];
const isScript = (name) => name === 'EVAL' || name === 'EVALSHA';

/** Two scopes hold one limit under several names, and one circuit, with no outage. */
async function expectSharing(url, options) {
  const settings = { ...strictOptions({ url }), ...options };
  const scopes = [openScope(settings), openScope(settings)];
  for (const name of 'abcdef') {
    const [first, second] = scopes.map((scope) => quota(scope, name));
    expect([await granted(first, 2, { key: 'ada' }), await granted(second, 5, { key: 'ada' })]).toEqual([2, 1]);
  }
  const breakers = scopes.map((scope) => new CircuitBreakerPolicy({ failureThreshold: 1, name: 'api', scope }));
  await breakers[0].execute(fail).catch(nameOf);
  expect(await breakers[1].execute(fail).catch(nameOf)).toBe('CircuitOpenError');
  expect(scopes.flatMap(({ events }) => events)).toEqual([]);
  return scopes;
}

/** Once the servers have closed the scopes' idle connections, Redis still decides their next calls. */
async function expectToOutlastIdleness(servers, scopes) {
  for (const server of servers) await until(async () => (await clientCount(server)) === 1);
  for (const scope of scopes) {
    expect([await granted(quota(scope, 'a'), 1, { key: 'ada' }), scope.events]).toEqual([0, []]);
  }
}

/** One address that claims every slot, and runs no script without a key. With `refusesTime`, no script reads the clock. */
function likeServerless({ refusesTime }) {
  const scripts = new Map();
  return ([name, first, ...rest], port) => {
    if (name === 'CLUSTER' && first === 'SLOTS') return replying(`{ { 0, 16383, { 'localhost', ${port}, 'id' } } }`);
    if (!isScript(name)) return undefined;
    if (rest[0] === '0') return refusing('ERR Lua scripts without any input keys are not supported.');
    if (!refusesTime) return undefined;
    if (name === 'EVAL') scripts.set(createHash('sha1').update(first, 'latin1').digest('hex'), first);
    const source = name === 'EVAL' ? first : scripts.get(first);
    // No script may call UNWATCH, so the server itself gives the error that was reported for TIME.
    return source
      ? ['EVAL', source.replaceAll("'TIME'", "'UNWATCH'"), ...rest]
      : refusing('NOSCRIPT No matching script.');
  };
}

describe.skipIf(!hasRedis || !hasOpenssl)('a stand-in for', () => {
  const issue = certificateMaker();
  let root;
  let certificate;
  let tls;
  beforeAll(() => {
    root = issue('root', { stock: true });
    certificate = issue('leaf', {
      issuer: issue('intermediate', { issuer: root, extensions: AUTHORITY }),
      extensions: LOCALHOST,
    });
    tls = { ca: root.cert };
  });
  const named = ({ port }) => `rediss://localhost:${port}`;
  const credentials = async () => ({ username: 'default', password: SECRET });
  const secureCluster = (leaf, args) =>
    ownCluster(2, { tls: serving(leaf), password: SECRET, args: ['--tls-ca-cert-file', root.certFile, ...args] });

  test('ElastiCache and MemoryDB: nodes with host names, no CONFIG, and connections that end with their token', async () => {
    const hostNames = ['--cluster-announce-hostname', 'localhost', '--cluster-preferred-endpoint-type', 'hostname'];
    const nodes = await secureCluster(certificate, [...hostNames, ...without('CONFIG', 'DEBUG', 'SAVE')]);
    const scopes = await expectSharing(named(nodes[0]), { tls, credentials, heartbeatMs: 0 });
    for (const { admin } of nodes) expect(await admin.client('KILL', 'TYPE', 'normal')).toBeGreaterThanOrEqual(2);
    await expectToOutlastIdleness(nodes, scopes);
  });

  test.each([false, true])(
    'ElastiCache Serverless: no script without a key (TIME refused in scripts: %s)',
    async (refusesTime) => {
      const [{ port }] = await ownCluster(1, { password: SECRET, args: without('CONFIG') });
      const proxy = await ownCommandProxy({ port, certificate, rewrite: likeServerless({ refusesTime }) });
      await expectSharing(named(proxy), { tls, credentials, heartbeatMs: 10 });
    },
  );

  test('Azure: nodes with IP addresses and one certificate, no CONFIG, eviction, and an idle timeout', async () => {
    const warnings = captureWarnings();
    const nodes = await secureCluster(certificate, [...without('CONFIG'), ...EVICTING, ...CLOSING_IDLE_CONNECTIONS]);
    const scopes = await expectSharing(named(nodes[0]), { tls, credentials, heartbeatMs: 0 });
    await expectToOutlastIdleness(nodes, scopes);
    expect(warnings).toContainEqual(expect.stringContaining('volatile-lru'));
  });

  test('Memorystore: an IP address, authorities of its own, and no CLUSTER, CLIENT, COMMAND, ACL or CONFIG', async () => {
    const leaf = issue('127.0.0.1', { issuer: root, extensions: ['subjectAltName=IP:127.0.0.1'] });
    const args = without('CLUSTER', 'CLIENT', 'COMMAND', 'ACL', 'CONFIG');
    const { url } = await ownServer({ tls: serving(leaf), password: SECRET, args });
    await expectSharing(url, { password: SECRET, tls: { ca: [issue('next root', { stock: true }).cert, root.cert] } });
  });

  test('Upstash: only database 0, and a charge for each command', async () => {
    const { port } = await ownServer({ password: SECRET, args: ['--databases', 1] });
    let commands = 0;
    const proxy = await ownCommandProxy({ port, certificate, rewrite: () => void commands++ });
    const url = `rediss://default:${encodeURIComponent(SECRET)}@localhost:${proxy.port}`;
    const [scope] = await expectSharing(url, { tls, heartbeatMs: 0 });
    const limiter = quota(scope);
    // This waits until the limiter's description is stored, which costs one command for each name.
    await scope.status();
    const before = commands;
    await limiter.takeAsync();
    expect(commands - before).toBe(1);
    const refusal = await refusalOf(openScope({ ...strictOptions({ url: `${url}/1` }), tls }));
    expect(refusal.message).toContain('refused to switch database');
  });

  test('Heroku: a chain that ends in an unknown authority, for no host, and an idle timeout', async () => {
    const server = await ownServer({
      tls: serving(issue('heroku', { issuer: root })),
      password: SECRET,
      args: CLOSING_IDLE_CONNECTIONS,
    });
    const url = `rediss://:${encodeURIComponent(SECRET)}@localhost:${server.port}`;
    expect((await refusalOf(openScope(strictOptions({ url })))).message).toContain('invalid peer certificate');
    const scopes = await expectSharing(url, { tls: { rejectUnauthorized: false }, heartbeatMs: 0 });
    await expectToOutlastIdleness([server], scopes);
  });

  test('Redis Cloud: a proxy that hides the shards, and refuses CLUSTER and ASKING', async () => {
    const [{ port }] = await ownCluster(1, { password: SECRET });
    const rewrite = ([name]) =>
      ['CLUSTER', 'ASKING'].includes(name) ? refusing('ERR command is not allowed') : undefined;
    const proxy = await ownCommandProxy({ port, certificate, rewrite });
    const bundle = issue('older root', { stock: true }).cert + root.cert;
    await expectSharing(named(proxy), { password: SECRET, tls: { ca: bundle } });
  });
});
