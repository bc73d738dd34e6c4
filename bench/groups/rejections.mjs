import * as cockatiel from 'cockatiel';
import pRetry from 'p-retry';
import { BulkheadPolicy, ConstantBackoff, FallbackPolicy } from 'polly-native';
import { compare, inFlight, sequential } from '../harness.mjs';
import { cockatiels, opossum, ours, returnsAtOnce } from '../support/policies.mjs';

const failure = new Error('failed');
const fails = () => Promise.reject(failure);
const hangs = () => new Promise(() => {});
const ignore = () => {};

function notRejected() {
  throw new Error('The call was not rejected');
}

const rejected = (policy, operation) => () => policy.execute(operation).then(notRejected, ignore);

async function compareOpenCircuits() {
  const breakers = { ours: ours.breaker(), cockatiel: cockatiels.breaker() };
  for (let call = 0; call < 5; call++) {
    await Promise.all(Object.values(breakers).map((breaker) => rejected(breaker, fails)()));
  }
  const opened = opossum(returnsAtOnce);
  opened.open();
  await compare(
    'An open circuit',
    {
      ours: sequential(rejected(breakers.ours, returnsAtOnce)),
      cockatiel: sequential(rejected(breakers.cockatiel, returnsAtOnce)),
      opossum: sequential(() => opened.fire().then(notRejected, ignore)),
    },
    { targets: { cockatiel: 1, opossum: 1 } },
  );
  opened.shutdown();
}

function whenFull(bulkhead) {
  bulkhead.execute(hangs);
  return sequential(rejected(bulkhead, returnsAtOnce));
}

const fallingBack = (policy) => sequential(() => policy.execute(fails));

export default async function run() {
  await compareOpenCircuits();
  await compare('A full bulkhead', {
    ours: whenFull(new BulkheadPolicy({ maxConcurrent: 1 })),
    cockatiel: whenFull(cockatiel.bulkhead(1)),
  });
  await compare('A fallback for a failure', {
    ours: fallingBack(new FallbackPolicy({ fallback: 0 })),
    cockatiel: fallingBack(cockatiel.fallback(cockatiel.handleAll, 0)),
  });
  await compare('A timeout of 1 ms that fires, 1,000 in flight', {
    ours: inFlight(1000, rejected(ours.timeout(1), hangs)),
    cockatiel: inFlight(1000, rejected(cockatiels.timeout(1), hangs)),
  });
  await compare('Three retries that all fail, with no delay, 1,000 in flight', {
    ours: inFlight(1000, rejected(ours.retry(new ConstantBackoff({ delay: 0 })), fails)),
    cockatiel: inFlight(1000, rejected(cockatiels.retry(new cockatiel.ConstantBackoff(0)), fails)),
    'p-retry': inFlight(1000, () => pRetry(fails, { retries: 3, minTimeout: 0 }).then(notRejected, ignore)),
  });
}
