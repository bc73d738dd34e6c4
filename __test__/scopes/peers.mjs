import { fork } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { HostScope, ProcessScope } from 'polly-native';
import { inject, onTestFinished } from 'vitest';

const PEER = new URL('peer.mjs', import.meta.url);

export function newDirectory() {
  return join(inject('runDirectory'), randomUUID());
}

/** A scope with a name of its own, which is removed when the test ends. */
export function newScope(Scope) {
  const scope = new Scope({ name: randomUUID(), directory: Scope === HostScope ? newDirectory() : undefined });
  if (Scope === HostScope) mkdirSync(scope.directory);
  onTestFinished(() => scope.remove());
  return scope;
}

function connect(peer, send, end) {
  const exited = once(peer, 'exit');
  const kill = async () => {
    end();
    await exited;
  };
  onTestFinished(kill);
  const died = exited.then(([code]) => [{ error: `The peer exited with ${code}` }]);
  /** Runs one of `peer.mjs`'s commands. */
  const run = async (command, ...args) => {
    send({ command, args });
    const [{ result, error }] = await Promise.race([once(peer, 'message'), died]);
    if (error !== undefined) throw new Error(error);
    return result;
  };
  return { run, kill };
}

export function startProcess() {
  const child = fork(PEER, { execArgv: [], serialization: 'advanced' });
  return connect(
    child,
    (message) => child.send(message),
    () => child.kill('SIGKILL'),
  );
}

function startThread() {
  const worker = new Worker(PEER, { execArgv: [] });
  return connect(
    worker,
    (message) => worker.postMessage(message),
    () => worker.terminate(),
  );
}

/** Real processes or threads, each with the scope open. */
export async function startPeers(start, count, { name, directory, redis }) {
  const peers = Array.from({ length: count }, start);
  await all(peers, 'openScope', { name, directory, redis });
  return peers;
}

export function all(peers, ...command) {
  return Promise.all(peers.map((peer) => peer.run(...command)));
}

export const PROCESSES = { label: 'processes', Scope: HostScope, start: startPeers.bind(null, startProcess) };
export const THREADS = { label: 'threads', Scope: ProcessScope, start: startPeers.bind(null, startThread) };
export const HOST_THREADS = { ...THREADS, label: 'threads on a host file', Scope: HostScope };
