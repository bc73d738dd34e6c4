import { bulkhead, wrap } from 'cockatiel';
import pLimit from 'p-limit';
import pRetry from 'p-retry';
import { BulkheadPolicy, pipeline } from 'polly-native';
import { compare, inFlight, mapValues, sequential } from '../harness.mjs';
import { cockatiels, opossum, ours, returnsAtOnce, yields } from '../support/policies.mjs';

const SLOTS = 10;
const QUEUED = 1000;

const calling = (policy, operation) => () => policy.execute(operation);

async function compareRetryAndBreaker(suffix, operation, measure, hasTargets) {
  const row = (work, calls, targets) =>
    compare(work + suffix, mapValues(calls, measure), { targets: hasTargets ? targets : {} });
  const untimed = opossum(operation, { timeout: false });
  const withTimeout = opossum(operation);

  await row(
    'Retry',
    {
      ours: calling(ours.retry(), operation),
      cockatiel: calling(cockatiels.retry(), operation),
      'p-retry': () => pRetry(operation, { retries: 3 }),
    },
    { cockatiel: 1 },
  );
  await row(
    'Breaker',
    {
      ours: calling(ours.breaker(), operation),
      cockatiel: calling(cockatiels.breaker(), operation),
      opossum: () => untimed.fire(),
    },
    { cockatiel: 1 },
  );
  await row(
    'Breaker, timeout',
    {
      ours: calling(pipeline(ours.breaker(), ours.timeout()), operation),
      cockatiel: calling(wrap(cockatiels.breaker(), cockatiels.timeout()), operation),
      opossum: () => withTimeout.fire(),
    },
    { opossum: 1 },
  );
  untimed.shutdown();
  withTimeout.shutdown();
}

function compareBulkheads(work, operation, options) {
  const limit = pLimit(SLOTS);
  const calls = {
    ours: calling(new BulkheadPolicy({ maxConcurrent: SLOTS, maxQueue: 2 * QUEUED, ...options }), operation),
    cockatiel: calling(bulkhead(SLOTS, 2 * QUEUED), operation),
    'p-limit': () => limit(operation),
  };
  const contenders = mapValues(calls, (call) => inFlight(SLOTS + QUEUED, call));
  return compare(work, contenders, { targets: { cockatiel: 1, 'p-limit': 1 } });
}

export default async function run() {
  await compareRetryAndBreaker('', returnsAtOnce, (call) => sequential(call), true);
  await compareRetryAndBreaker(', 1,000 in flight', yields, (call) => inFlight(1000, call), false);

  await compareBulkheads('Bulkhead, 1,000 queued', returnsAtOnce);
  await compareBulkheads('Bulkhead, 1,000 queued, an operation that yields', yields);
  // Neither peer limits the wait in its queue, as ours does by default.
  await compareBulkheads('Bulkhead, 1,000 queued, `queueTimeout: Infinity`', returnsAtOnce, { queueTimeout: Infinity });
}
