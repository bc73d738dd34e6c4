// Real Sentinel processes on free loopback ports, which end with their test.
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { onTestFinished } from 'vitest';
import { until } from './redis.mjs';
import { spawnRedis } from './redis-process.mjs';
import { ownServer } from './redis-scopes.mjs';

const HOST = '127.0.0.1';
export const PRIMARY_NAME = 'main';

/** A primary, and a replica that has caught up with it. */
export async function ownReplicatedPair({ password } = {}) {
  const args = ['--repl-diskless-sync-delay', 0, ...(password ? ['--masterauth', password] : [])];
  const primary = await ownServer({ password, args });
  const replica = await ownServer({ password, args: [...args, '--replicaof', HOST, primary.port] });
  await until(async () => (await replica.admin.info('replication')).includes('master_link_status:up'));
  return { primary, replica };
}

/** Resolves to whether the process has begun to monitor. If not, it has ended. */
function hasStarted(child) {
  let log = '';
  return new Promise((resolve) => {
    child.stdout.on('data', (text) => {
      log += text;
      if (log.includes('+monitor')) resolve(true);
    });
    child.on('close', () => resolve(false));
  });
}

/**
 * A sentinel that monitors `primary`. Each of `settings` is a name and a value, such as `['auth-pass', 'word']`. The
 * other options are as for `startRedis`.
 */
export async function ownSentinel(primary, { quorum = 1, settings = [], args = [], password, tls } = {}) {
  const directory = mkdtempSync(join(tmpdir(), 'polly-sentinel-'));
  onTestFinished(() => rmSync(directory, { recursive: true, force: true }));
  const file = join(directory, 'sentinel.conf');
  const lines = [['monitor', `${HOST} ${primary.port} ${quorum}`], ...settings];
  writeFileSync(file, lines.map(([name, value]) => `sentinel ${name} ${PRIMARY_NAME} ${value}\n`).join(''));
  // Another process may take a free port before the sentinel binds it.
  for (let attempt = 0; attempt < 5; attempt++) {
    const listener = createServer().listen(0, HOST);
    await once(listener, 'listening');
    const { port } = listener.address();
    await once(listener.close(), 'close');
    const ports = tls ? ['--port', 0, '--tls-port', port, ...tls.serverArgs] : ['--port', port];
    const all = [
      file,
      '--sentinel',
      '--bind',
      HOST,
      ...ports,
      ...args,
      ...(password ? ['--requirepass', password] : []),
    ];
    const child = spawnRedis('redis-server', all, directory);
    const kill = async () => void (child.kill('SIGKILL') && (await once(child, 'close')));
    onTestFinished(kill);
    if (!(await hasStarted(child))) continue;
    const admin = new Redis({ host: HOST, port, password, tls: tls?.client, lazyConnect: true }).on('error', () => {});
    onTestFinished(() => admin.disconnect());
    return { url: `redis://${HOST}:${port}`, port, admin, kill, pause: () => child.kill('SIGSTOP') };
  }
  throw new Error('The sentinel did not start');
}

/** Resolves once `sentinel` has a replica to promote, and knows `otherSentinels` others. */
export async function untilReadyToFailOver({ admin }, otherSentinels = 0) {
  const list = (subject) => admin.call('SENTINEL', subject, PRIMARY_NAME);
  await until(async () => (await list('REPLICAS')).flat().includes('ok'));
  await until(async () => (await list('SENTINELS')).length === otherSentinels);
}
