// Real servers on free loopback ports, for the tests and the benchmark.
import { execFileSync, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { launcher, spawnRedis } from './redis-process.mjs';

const HOST = '127.0.0.1';

/** Whether `program` is installed. If not, that is an error in CI and a notice elsewhere. */
export function isInstalled(program, versionFlag = '--version') {
  if (launcher && program === 'redis-server') return true;
  if (spawnSync(program, [versionFlag]).status === 0) return true;
  if (process.env.CI === 'true') throw new Error(`${program} is not installed`);
  process.stderr.write(`${program} is not installed, so what needs it is skipped.\n`);
  return false;
}

async function freePort() {
  const server = createServer().listen(0, HOST);
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

/** Resolves to the process once it takes connections, or to its log if it ends first. */
function launch(program, args, directory) {
  const child = spawnRedis(program, args, directory);
  const kill = () => child.kill('SIGKILL');
  process.on('exit', kill);
  let log = '';
  return new Promise((resolve) => {
    child.stdout.on('data', (text) => {
      log += text;
      if (log.includes('Ready to accept connections')) resolve(child);
    });
    child.on('close', () => {
      process.off('exit', kill);
      resolve(log);
    });
  });
}

/**
 * Starts a server. `args` are its further settings, and `tls` is what `makeCertificates` returns.
 * `admin` is a plain client, which connects when it is first used.
 */
export async function startRedis({ program = 'redis-server', args = [], password, tls, cluster = false } = {}) {
  const directory = mkdtempSync(join(tmpdir(), 'polly-redis-'));
  let port;
  let busPort;
  let settings;
  let child;
  for (let attempt = 1; typeof child !== 'object'; attempt++) {
    // Another process may take a free port before the server binds it.
    if (attempt > 5) throw new Error(`${program} did not start:\n${child}`);
    [port, busPort] = await Promise.all([freePort(), freePort()]);
    settings = [
      ['--bind', HOST, '--save', '', ...args],
      tls ? ['--port', 0, '--tls-port', port, ...tls.serverArgs] : ['--port', port],
      password ? ['--requirepass', password] : [],
      cluster ? ['--cluster-enabled', 'yes', '--cluster-port', busPort] : [],
    ].flat();
    child = await launch(program, settings, directory);
  }
  const admin = new Redis({ host: HOST, port, password, tls: tls?.client, lazyConnect: true, retryStrategy: () => 20 });
  admin.on('error', () => {});

  async function kill() {
    if (child.kill('SIGKILL')) await once(child, 'close');
  }
  return {
    url: `${tls ? 'rediss' : 'redis'}://${HOST}:${port}`,
    port,
    busPort,
    admin,
    pause: () => child.kill('SIGSTOP'),
    resume: () => child.kill('SIGCONT'),
    kill,
    async restart() {
      await kill();
      const started = await launch(program, settings, directory);
      if (typeof started === 'string') throw new Error(`${program} did not restart:\n${started}`);
      child = started;
    },
    /** How many times the server has run `command`, and the microseconds that it took in all. */
    async usage(command) {
      const line = new RegExp(`cmdstat_${command}:calls=(\\d+),usec=(\\d+)`);
      const [, calls = 0, microseconds = 0] = line.exec(await admin.info('commandstats')) ?? [];
      return { calls: Number(calls), microseconds: Number(microseconds) };
    },
    async stop() {
      admin.disconnect();
      await kill();
      rmSync(directory, { recursive: true, force: true });
    },
  };
}

/** Resolves once `condition` holds. If it never does, the test's own time limit ends the wait. */
export async function until(condition) {
  while (!(await condition())) await sleep(10);
}

/** Starts three primaries, each with a third of the slots, and a replica of the first. */
export async function startCluster(args = ['--cluster-require-full-coverage', 'no']) {
  const nodes = await Promise.all(
    [0, 1, 2, 3].map(() => startRedis({ cluster: true, args: [...args, '--repl-diskless-sync-delay', 0] })),
  );
  const ids = await Promise.all(nodes.map(({ admin }) => admin.cluster('MYID')));
  for (const [index, { admin }] of nodes.entries()) {
    await admin.cluster('SET-CONFIG-EPOCH', index + 1);
    if (index < 3) await admin.cluster('ADDSLOTSRANGE', index * 5462, Math.min(16383, index * 5462 + 5461));
  }
  for (const [index, { admin }] of nodes.entries()) {
    for (const { port, busPort } of nodes.slice(0, index)) await admin.cluster('MEET', HOST, port, busPort);
  }
  for (const { admin } of nodes) {
    await until(async () => /cluster_state:ok.*slots_ok:16384/s.test(await admin.cluster('INFO')));
  }
  await nodes[3].admin.cluster('REPLICATE', ids[0]);
  await until(async () => (await nodes[3].admin.info('replication')).includes('master_link_status:up'));
  return nodes.map((node, index) => ({ ...node, id: ids[index] }));
}

/** Makes a certificate authority, and one certificate for the loopback address that server and client both use. */
export function makeCertificates(directory) {
  const path = (name) => join(directory, name);
  const create = (name, ...extra) => {
    const key = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:prime256v1', '-nodes', '-keyout', path(`${name}.key`)];
    const certificate = ['-x509', '-days', '2', '-subj', `/CN=${name}`, '-out', path(`${name}.crt`)];
    execFileSync('openssl', ['req', ...key, ...certificate, ...extra], { stdio: 'pipe' });
  };
  create('ca');
  const leaf = ['-addext', `subjectAltName=IP:${HOST}`, '-addext', 'basicConstraints=CA:FALSE'];
  create('leaf', '-CA', path('ca.crt'), '-CAkey', path('ca.key'), ...leaf);
  const [ca, cert, key] = ['ca.crt', 'leaf.crt', 'leaf.key'].map(path);
  return {
    serverArgs: ['--tls-ca-cert-file', ca, '--tls-cert-file', cert, '--tls-key-file', key],
    client: { ca: readFileSync(ca), cert: readFileSync(cert), key: readFileSync(key) },
  };
}
