// State that threads or processes share. With several sharers, a figure is the elapsed time over all their decisions.
import cluster from 'node:cluster';
import { fileURLToPath } from 'node:url';
import { Worker } from 'node:worker_threads';
import { loadOurs, loadPeer } from '../harness/libraries.mjs';
import { atEnd, check, sequential, temporaryDirectory, timed } from '../harness/measure.mjs';
import { ourPolicies, returnsAtOnce } from '../support/policies.mjs';

const SHARER_SCRIPT = fileURLToPath(new URL('../support/sharer.mjs', import.meta.url));

function startThread(keyPrefix, scopeName = 'bench') {
  const worker = new Worker(SHARER_SCRIPT, { argv: [JSON.stringify({ store: 'process', keyPrefix, scopeName })] });
  return { worker, send: (message) => worker.postMessage(message) };
}

function startProcess(options) {
  cluster.setupPrimary({ exec: SHARER_SCRIPT, args: [JSON.stringify(options)] });
  const worker = cluster.fork();
  worker.on('exit', () => check(false));
  return { worker, send: (message) => worker.send(message) };
}

/** RateLimiterCluster's own messages pass this listener too, so it does as little as it can for them. */
function untilIdle({ worker }) {
  return new Promise((resolve) => {
    worker.on('message', function onMessage({ idle }) {
      if (!idle) return;
      worker.off('message', onMessage);
      resolve();
    });
  });
}

/** Times decisions that are split evenly among `sharers`, which all work at once. */
async function together(sharers) {
  const untilAllIdle = () => Promise.all(sharers.map(untilIdle));
  await untilAllIdle();
  return timed((_first, size) => {
    for (const { send } of sharers) send({ decisions: size / sharers.length });
    return untilAllIdle();
  }, 1000 * sharers.length);
}

const twoProcesses = (options) => together([startProcess(options), startProcess(options)]);

function healthyBreaker(options) {
  const breaker = ourPolicies().breaker(options);
  return sequential(() => breaker.execute(returnsAtOnce));
}

export default [
  {
    name: 'two-threads',
    work: 'Keyed limiter in a `ProcessScope`; two threads on distinct keys',
    contenders: {
      ours: () => together([startThread('a'), startThread('b')]),
      'ours, one thread': () => together([startThread('a')]),
      // Two threads that share nothing show the most that this machine's cores can give.
      'ours, a scope for each thread': () => together([startThread('a', 'a'), startThread('b', 'b')]),
    },
    targets: { 'ours, one thread': 1.6 },
  },
  {
    name: 'two-processes',
    work: 'Keyed limiter in a `HostScope`; two processes on the same 1,000 keys',
    contenders: {
      ours: () => twoProcesses({ store: 'host', directory: temporaryDirectory() }),
      async '`RateLimiterCluster`'() {
        const { RateLimiterClusterMaster } = await loadPeer('rate-limiter-flexible');
        new RateLimiterClusterMaster();
        return twoProcesses({ store: 'cluster' });
      },
    },
  },
  {
    name: 'host-breaker',
    work: 'Healthy breaker in a `HostScope`',
    contenders: {
      ours() {
        const scope = new (loadOurs().HostScope)({ name: 'bench', directory: temporaryDirectory() });
        atEnd(() => scope.close());
        return healthyBreaker({ name: 'breaker', scope });
      },
      'ours, unshared': () => healthyBreaker(),
    },
    targets: { 'ours, unshared': 2 / 3 },
  },
];
