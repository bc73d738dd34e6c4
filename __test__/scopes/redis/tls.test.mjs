import { execFile } from 'node:child_process';
import { createPrivateKey } from 'node:crypto';
import { once } from 'node:events';
import { connect as connectTcp, createServer } from 'node:net';
import { devNull } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'node:tls';
import { promisify } from 'node:util';
import { RedisScope } from 'polly-native';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { AUTHORITY, certificateMaker, hasOpenssl, LOCALHOST, serving } from '../../support/certificates.mjs';
import {
  fixture,
  granted,
  hasRedis,
  openScope,
  ownServer,
  runNode,
  strictOptions,
} from '../../support/redis-scopes.mjs';
import { captureWarnings, ownCluster, quota, refusalOf } from './support.mjs';

const open = ({ port }, tls, host = 'localhost') =>
  openScope({ ...strictOptions({ url: `rediss://${host}:${port}` }), tls });

/** Waits for a reply, since in TLS 1.3 a server refuses a client's certificate only after the handshake. */
async function nodeConnects({ port }, tls, host = 'localhost') {
  const socket = connect({ host, port, family: 4, ...tls }, () => socket.write('PING\r\n'));
  const isAnswered = await new Promise((resolve) => {
    socket.on('data', () => resolve(true));
    socket.on('error', () => resolve(false));
    socket.on('close', () => resolve(false));
  });
  socket.destroy();
  return isAnswered;
}

describe.skipIf(!hasRedis || !hasOpenssl)('TLS', () => {
  const issue = certificateMaker();
  let root;
  let other;
  let expired;
  beforeAll(async () => {
    // The two have one name, so only the signature tells them apart.
    [root, other] = [0, 1].map(() => issue('root', { stock: true }));
    expired = {
      leaf: issue('localhost', { issuer: root, extensions: LOCALHOST, days: 0 }),
      bare: issue('localhost', { issuer: root, days: 0 }),
      selfSigned: issue('localhost', { extensions: AUTHORITY, days: 0 }),
      root: issue('old root', { extensions: AUTHORITY, days: 0 }),
      intermediate: issue('old intermediate', { issuer: root, extensions: AUTHORITY, days: 0 }),
    };
    await sleep(1100);
  });

  const leaf = (extensions = LOCALHOST, issuer = root) => issue('leaf', { issuer, extensions });
  /** Has no extensions, and so only a common name. */
  const bare = (name = 'localhost', issuer = root) => issue(name, { issuer });
  const intermediate = (extensions = AUTHORITY, issuer = root) =>
    issue(issuer === root ? 'first' : 'second', { issuer, extensions });
  const stock = (name, ...extensions) => issue(name, { stock: true, extensions });
  const asItsOwnCa = (server, more) => ({ server, tls: { ca: server.cert }, ...more });
  const underCa = (authority, make) => ({ server: make(authority), tls: { ca: authority.cert } });
  const withClient = (client, tls) => ({
    server: leaf(),
    clientAuthority: root,
    tls: { ca: root.cert, cert: client.cert, key: client.key, ...tls },
  });
  const encrypted = ({ cert, key }) => ({
    cert,
    key: createPrivateKey(key).export({ type: 'pkcs8', format: 'pem', cipher: 'aes-256-cbc', passphrase: 'open' }),
  });
  const TLS_12 = ['--tls-protocols', 'TLSv1.2'];
  const ONLY_EXAMPLE = [...AUTHORITY, 'nameConstraints=permitted;DNS:example.test'];
  const ip = '127.0.0.1';

  /** Each gives the server's certificate, and whatever differs from a connection to localhost that trusts `root`. */
  const ACCEPTED = {
    'ca as a string': () => ({ server: leaf() }),
    'ca as a buffer': () => ({ server: leaf(), tls: { ca: Buffer.from(root.cert) } }),
    'ca as an array': () => ({ server: leaf(), tls: { ca: [other.cert, Buffer.from(root.cert)] } }),
    'ca as a bundle with an expired authority': () => ({
      server: leaf(),
      tls: { ca: `${expired.root.cert}# A comment\n${root.cert}` },
    }),
    'an IP address': () => ({ server: leaf([`subjectAltName=IP:${ip}`]), host: ip }),
    'a servername': () => ({
      server: leaf(['subjectAltName=DNS:*.cache.test']),
      tls: { ca: root.cert, servername: 'a.cache.test' },
    }),
    'an intermediate authority': () => ({ server: leaf(LOCALHOST, intermediate()) }),
    'a stock certificate as ca': () => asItsOwnCa(stock('localhost')),
    'a stock RSA certificate as ca': () => asItsOwnCa(issue('localhost', { stock: true, keyType: 'rsa' })),
    'a stock certificate for an IP address as ca': () =>
      asItsOwnCa(stock('redis', `subjectAltName=IP:${ip}`), { host: ip }),
    'a self-signed leaf as ca': () => asItsOwnCa(issue('redis', { extensions: LOCALHOST })),
    'a stock certificate from an authority': () => ({ server: issue('localhost', { stock: true, issuer: root }) }),
    'a bare certificate': () => ({ server: bare('LocalHost') }),
    'a bare certificate in TLS 1.2': () => ({ server: bare(), args: TLS_12 }),
    'a bare RSA certificate in TLS 1.2': () => ({
      server: issue('localhost', { issuer: root, keyType: 'rsa' }),
      args: TLS_12,
    }),
    'a bare Ed25519 certificate': () => ({ server: issue('localhost', { issuer: root, keyType: 'ed25519' }) }),
    'a bare certificate below two intermediates': () => ({
      server: bare('localhost', intermediate(AUTHORITY, intermediate())),
    }),
    'a wildcard common name': () => ({
      server: bare('*.cache.test'),
      tls: { ca: root.cert, servername: 'a.cache.test' },
    }),
    'a common name, in a certificate with extensions': () => ({
      server: issue('localhost', { issuer: root, extensions: ['extendedKeyUsage=serverAuth'] }),
    }),
    'anything, with rejectUnauthorized: false': () => ({
      server: issue('elsewhere'),
      tls: { rejectUnauthorized: false },
    }),
    'a client certificate': () => withClient(leaf()),
    'a bare client certificate': () => withClient(bare('client')),
    'a client key with a passphrase': () => withClient(encrypted(leaf()), { passphrase: 'open' }),
  };

  const REFUSED = {
    'an unknown authority': () => ({ server: leaf(), tls: {} }),
    'a stock certificate that is not trusted': () => ({ server: stock('localhost'), tls: {} }),
    'another authority of the same name': () => ({ server: leaf(LOCALHOST, other) }),
    'a bare certificate from another authority of the same name': () => ({ server: bare('localhost', other) }),
    'another stock certificate of the same name': () => ({
      server: stock('localhost'),
      tls: { ca: stock('localhost').cert },
    }),
    'a leaf as ca, without its issuer': () => asItsOwnCa(bare()),
    'another host': () => ({ server: leaf(['subjectAltName=DNS:elsewhere']) }),
    'a stock certificate for another host': () => asItsOwnCa(stock('elsewhere')),
    'a bare certificate for another host': () => ({ server: bare('elsewhere') }),
    'a host name, for an IP address': () => ({ server: leaf(), host: ip }),
    'an IP address as the common name': () => ({ server: bare(ip), host: ip }),
    'a common name beside another alternative name': () =>
      asItsOwnCa(stock('localhost', 'subjectAltName=DNS:elsewhere')),
    'the host, where a servername is given': () => ({
      server: leaf(),
      tls: { ca: root.cert, servername: 'elsewhere' },
    }),
    'a wildcard for two labels': () => ({
      server: bare('*.cache.test'),
      tls: { ca: root.cert, servername: 'a.b.cache.test' },
    }),
    'a wildcard for a top-level domain': () => ({
      server: bare('*.test'),
      tls: { ca: root.cert, servername: 'a.test' },
    }),
    'an expired certificate': () => ({ server: expired.leaf }),
    'an expired bare certificate': () => ({ server: expired.bare }),
    'an expired certificate as ca': () => asItsOwnCa(expired.selfSigned),
    'an expired authority': () => underCa(expired.root, (authority) => leaf(LOCALHOST, authority)),
    'a bare certificate from an expired authority': () =>
      underCa(expired.root, (authority) => bare('localhost', authority)),
    'a bare certificate from an expired intermediate': () => ({ server: bare('localhost', expired.intermediate) }),
    'a certificate from a trusted leaf': () =>
      underCa(issue('redis', { extensions: LOCALHOST }), (authority) => leaf(LOCALHOST, authority)),
    'a bare certificate from a leaf': () => ({ server: bare('localhost', leaf()) }),
    'a bare certificate from a bare one': () => ({ server: bare('localhost', bare('client')) }),
    'a bare certificate from an intermediate that may not sign': () => ({
      server: bare('localhost', intermediate([...AUTHORITY, 'keyUsage=digitalSignature'])),
    }),
    'a bare certificate past a path length': () => ({
      server: bare('localhost', intermediate(AUTHORITY, intermediate([`${AUTHORITY},pathlen:0`]))),
    }),
    'a common name outside a name constraint': () => ({
      server: bare('cache.other.test', intermediate(ONLY_EXAMPLE)),
      tls: { ca: root.cert, servername: 'cache.other.test' },
    }),
    'a certificate that is only for clients': () => ({
      server: issue('localhost', { issuer: root, extensions: ['extendedKeyUsage=clientAuth'] }),
    }),
    'an unknown critical extension': () => asItsOwnCa(stock('localhost', '1.2.3.4=critical,ASN1:NULL')),
    'anything, with an empty rejectUnauthorized': () => ({
      server: stock('localhost'),
      tls: { rejectUnauthorized: '' },
    }),
    'anything, with rejectUnauthorized: 0': () => ({ server: stock('localhost'), tls: { rejectUnauthorized: 0 } }),
  };

  async function connectBothWays({ server: certificate, clientAuthority, args, host, tls = { ca: root.cert } }) {
    const server = await ownServer({ tls: serving(certificate, clientAuthority), args });
    const refusal = await refusalOf(open(server, tls, host));
    return { node: await nodeConnects(server, tls, host), refusal: refusal?.message };
  }

  test.each(Object.keys(ACCEPTED))('accepts %s, as node:tls does', async (name) => {
    expect(await connectBothWays(ACCEPTED[name]())).toEqual({ node: true, refusal: undefined });
  });

  test.each(Object.keys(REFUSED))('refuses %s, as node:tls does', async (name) => {
    const refusal = expect.stringContaining('invalid peer certificate');
    expect(await connectBothWays(REFUSED[name]())).toEqual({ node: false, refusal });
  });

  test('is refused with a client certificate from another authority, as node:tls is', async () => {
    const refusal = expect.stringContaining('unavailable');
    expect(await connectBothWays(withClient(leaf(LOCALHOST, other)))).toEqual({ node: false, refusal });
  });

  test('differs from node:tls where docs/reference/redis-connecting.md says so', async () => {
    const outcome = (node, isRefused) => ({
      node,
      refusal: isRefused ? expect.stringContaining('unavailable') : undefined,
    });
    expect(await connectBothWays(underCa(intermediate(), (ca) => leaf(LOCALHOST, ca)))).toEqual(outcome(false, false));
    const p521 = issue('localhost', { stock: true, keyType: 'p521' });
    expect(await connectBothWays(asItsOwnCa(p521))).toEqual(outcome(true, true));
  });

  test('refuses a server whose handshake is not signed with the key of its certificate', async () => {
    const server = await ownServer({ tls: serving(bare()), args: TLS_12 });
    const [HANDSHAKE, SERVER_KEY_EXCHANGE, HEADER_BYTES] = [22, 12, 5];
    const proxy = createServer((client) => {
      const upstream = connectTcp(server.port, ip).on('error', () => {});
      client.on('error', () => {}).pipe(upstream);
      let unread = Buffer.alloc(0);
      upstream.on('data', (chunk) => {
        unread = Buffer.concat([unread, chunk]);
        while (unread.length >= HEADER_BYTES && unread.length >= HEADER_BYTES + unread.readUInt16BE(3)) {
          const record = unread.subarray(0, HEADER_BYTES + unread.readUInt16BE(3));
          unread = unread.subarray(record.length);
          // The signature ends the message.
          if (record[0] === HANDSHAKE && record[HEADER_BYTES] === SERVER_KEY_EXCHANGE) record[record.length - 1] ^= 1;
          client.write(record);
        }
      });
    }).listen(0, ip);
    onTestFinished(() => void proxy.close());
    await once(proxy, 'listening');
    expect((await refusalOf(open(proxy.address(), { ca: root.cert }))).message).toContain('BadSignature');
  });

  test('trusts the authorities of Node, of NODE_EXTRA_CA_CERTS and of the system, unless it is given ca', async () => {
    const { port } = await ownServer({ tls: serving(leaf()) });
    const noSystemStore = { SSL_CERT_FILE: devNull, SSL_CERT_DIR: '', NODE_EXTRA_CA_CERTS: '' };
    async function connects(variables, settings) {
      const env = { ...process.env, ...noSystemStore, ...variables };
      const args = [fixture('connect-with-tls'), JSON.stringify({ port, ...settings })];
      const { stdout, stderr } = await promisify(execFile)(process.execPath, args, { env });
      return stdout.trim() + (stderr.includes('POLLY_TLS_UNVERIFIED') ? ', with a warning' : '');
    }
    const refused = expect.stringContaining('invalid peer certificate');
    expect(await connects({})).toEqual(refused);
    expect(await connects({}, { bundled: root.cert })).toBe('connected');
    expect(await connects({ NODE_EXTRA_CA_CERTS: root.certFile })).toBe('connected');
    expect(await connects({ SSL_CERT_FILE: root.certFile })).toBe('connected');
    const both = { NODE_EXTRA_CA_CERTS: root.certFile, SSL_CERT_FILE: root.certFile };
    expect(await connects(both, { tls: { ca: other.cert } })).toEqual(refused);
    const unverified = { NODE_TLS_REJECT_UNAUTHORIZED: '0' };
    expect(await connects(unverified)).toBe('connected, with a warning');
    expect(await connects(unverified, { tls: { rejectUnauthorized: true } })).toEqual(refused);
  });

  test('checks the nodes of a cluster that announces IP addresses against the name that was given', async () => {
    const nodes = await ownCluster(2, { tls: serving(leaf(), root) });
    const client = leaf();
    const tls = { ca: root.cert, cert: client.cert, key: client.key };
    const scope = open(nodes[0], tls);
    for (const name of 'abcdef') expect(await granted(quota(scope, name), 5)).toBe(3);
    for (const { admin } of nodes) expect(await admin.dbsize()).toBeGreaterThan(0);
    expect((await refusalOf(open(nodes[0], tls, ip))).message).toContain('not valid for name');
  });

  test('is turned on by the query of a URL', async () => {
    const { port } = await ownServer({ tls: serving(leaf()) });
    for (const query of ['tls=true', 'ssl=1']) {
      const options = strictOptions({ url: `redis://localhost:${port}?${query}` });
      expect(await granted(quota(openScope({ ...options, tls: { ca: root.cert } })), 5)).toBe(3);
      expect((await refusalOf(openScope(options))).message).toContain('invalid peer certificate');
    }
  });

  test('names each option that it cannot use', async () => {
    const server = await ownServer({ tls: serving(leaf()) });
    const warnings = captureWarnings();
    const tls = { ca: root.cert, checkServerIdentity() {}, minVersion: 'TLSv1.3', pfx: undefined };
    expect(await refusalOf(open(server, tls))).toBeUndefined();
    expect(warnings).toEqual([
      expect.stringContaining('tls.checkServerIdentity'),
      expect.stringContaining('tls.minVersion'),
    ]);
    for (const [wrong, message] of [
      [{ ca: [] }, 'tls.ca must be the text'],
      [{ servername: 'not a name' }, 'tls.servername must be'],
      [{ cert: root.cert, key: other.key }, 'key does not belong to cert'],
      [encrypted(root), 'needs a passphrase'],
      [{ ...encrypted(root), passphrase: 'wrong' }, 'passphrase does not decrypt key'],
    ]) {
      expect(() => new RedisScope({ url: server.url, tls: wrong })).toThrow(message);
    }
  });

  test('loads node:tls only for a scope that needs it', async () => {
    const { port } = await ownServer();
    const program = `
      const isLoaded = () => process.moduleLoadList.includes('NativeModule tls');
      const { RedisScope } = require('polly-native');
      const loaded = [isLoaded()];
      for (const scheme of ['redis', 'rediss']) {
        new RedisScope({ url: scheme + '://${ip}:${port}' }).close();
        loaded.push(isLoaded());
      }
      console.log(loaded.join());`;
    expect((await runNode('-e', program)).stdout).toBe('false,false,true\n');
  });
});
