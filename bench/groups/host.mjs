import cluster from 'node:cluster';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { HostScope } from 'polly-native';
import { RateLimiterClusterMaster, RateLimiterMemory } from 'rate-limiter-flexible';
import { check, compare, interleave, mapValues, report, sequential, timed } from '../harness.mjs';
import { ours, returnsAtOnce } from '../support/policies.mjs';
import { roomyLimiters } from '../support/warm-up.mjs';

const CLUSTER = '`RateLimiterCluster`, 100 in flight';
const MEMORY = '`RateLimiterMemory`, unshared';

async function startClusterWorker() {
  new RateLimiterClusterMaster();
  cluster.setupPrimary({ exec: fileURLToPath(new URL('../support/cluster-worker.mjs', import.meta.url)) });
  const worker = cluster.fork();
  let onIdle;
  const untilIdle = () =>
    new Promise((resolve) => {
      onIdle = resolve;
    });
  worker.on('message', ({ idle }) => idle && onIdle());
  worker.on('exit', () => check(worker.exitedAfterDisconnect));
  await untilIdle();
  return {
    makeCalls(calls) {
      worker.send({ calls });
      return untilIdle();
    },
    stop: () => worker.disconnect(),
  };
}

async function compareLimiters(scope) {
  const worker = await startClusterWorker();
  const memory = new RateLimiterMemory({ points: 1e9, duration: 1 });
  const samples = await interleave({
    ...mapValues(roomyLimiters, (create, name) => {
      const limiter = create({ name, scope });
      return timed((count) => {
        for (let call = 0; call < count; call++) check(limiter.acquire());
      });
    }),
    [CLUSTER]: timed(worker.makeCalls, 200),
    [MEMORY]: sequential(() => memory.consume('key')),
  });
  worker.stop();

  const peers = { [CLUSTER]: samples[CLUSTER], [MEMORY]: samples[MEMORY] };
  for (const name of Object.keys(roomyLimiters)) {
    const targets = { [CLUSTER]: 100, [MEMORY]: 1 };
    report(`Host-shared \`${name}.acquire()\``, { ours: samples[name], ...peers }, { targets });
  }
}

function compareBreakers(scope) {
  const breakers = { ours: ours.breaker({ name: 'breaker', scope }), 'ours, unshared': ours.breaker() };
  const contenders = mapValues(breakers, (breaker) => sequential(() => breaker.execute(returnsAtOnce)));
  return compare('A healthy host-shared breaker', contenders, { targets: { 'ours, unshared': 1 / 1.5 } });
}

export default async function run() {
  const directory = mkdtempSync(join(tmpdir(), 'polly-bench-'));
  try {
    const scope = new HostScope({ name: 'bench', directory });
    await compareLimiters(scope);
    await compareBreakers(scope);
    await scope.close();
  } finally {
    rmSync(directory, { recursive: true });
  }
}
