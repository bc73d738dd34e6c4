// A worker thread or a cluster worker of groups/shared.mjs. It makes as many decisions as it is asked for.
import { isMainThread, parentPort } from 'node:worker_threads';
import { loadOurs, loadPeer } from '../harness/libraries.mjs';
import { check, keepInFlight } from '../harness/measure.mjs';
import { flexibleOptions, makeKeys, ourLimiter } from './limiters.mjs';

const { store, keyPrefix, scopeName, directory } = JSON.parse(process.argv[2]);
const keys = makeKeys(1000, keyPrefix);

function decideIn(scope) {
  const limiter = ourLimiter({ name: 'limiter', scope });
  return (count) => {
    for (let index = 0; index < count; index++) check(limiter.take({ key: keys[index % keys.length] }).allowed);
  };
}

const STORES = {
  process: () => decideIn(new (loadOurs().ProcessScope)({ name: scopeName })),
  host: () => decideIn(new (loadOurs().HostScope)({ name: 'bench', directory })),
  async cluster() {
    const { RateLimiterCluster } = await loadPeer('rate-limiter-flexible');
    const limiter = new RateLimiterCluster({ ...flexibleOptions(), keyPrefix: 'bench', timeoutMs: 60_000 });
    // Each decision is a message to the primary and back, so the peer is at its best with many in flight.
    return (count) => keepInFlight(100, 0, count, (index) => limiter.consume(keys[index % keys.length]));
  },
};

const decide = await STORES[store]();
const reportIdle = () => (isMainThread ? process.send({ idle: true }) : parentPort.postMessage({ idle: true }));
(isMainThread ? process : parentPort).on('message', async ({ decisions }) => {
  // RateLimiterCluster's own messages arrive here too.
  if (decisions === undefined) return;
  await decide(decisions);
  reportIdle();
});
await decide(keys.length);
reportIdle();
