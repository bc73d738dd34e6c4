import { Sema } from 'async-sema';
import pLimit from 'p-limit';
import { Semaphore } from 'polly-native/async';
import { check, compare, inFlight, mapValues, scaled, sequential } from '../harness.mjs';

const PERMITS = 10;
const work = async () => 1;

/** Each makes a function that runs `work` under a permit. A closure each, so that V8 can inline either class. */
const GUARDS = {
  ours() {
    const semaphore = new Semaphore(PERMITS);
    return async () => {
      await semaphore.acquire();
      try {
        return await work();
      } finally {
        semaphore.release();
      }
    };
  },
  'async-sema'() {
    const semaphore = new Sema(PERMITS);
    return async () => {
      await semaphore.acquire();
      try {
        return await work();
      } finally {
        semaphore.release();
      }
    };
  },
  'p-limit'() {
    const limit = pLimit(PERMITS);
    return () => limit(work);
  },
};

/** Its figure is the milliseconds from the first release until the last of `waiters` has had the permit. */
function draining(waiters) {
  return async () => {
    const semaphore = new Semaphore(1);
    const passOn = () => semaphore.release();
    let last = semaphore.acquire();
    for (let waiter = 0; waiter < waiters; waiter++) last = semaphore.acquire().then(passOn);
    check(semaphore.waiting === waiters);
    // Filling the queue leaves the collector work that is no part of draining it.
    globalThis.gc();
    const start = performance.now();
    passOn();
    await last;
    const elapsedMs = performance.now() - start;
    check(semaphore.available === 1);
    return elapsedMs;
  };
}

export default async function run() {
  await compare(
    '`Semaphore`, a permit is free',
    mapValues(GUARDS, (create) => sequential(create())),
  );
  await compare(
    `\`Semaphore\`, 1,000 callers for ${PERMITS} permits`,
    mapValues(GUARDS, (create) => inFlight(1000, create())),
  );

  // A ratio of 1 is linear, and a queue that shifts an array would come to about 0.1.
  const LINEAR = 'ten times a queue of 100,000';
  const small = draining(scaled(100_000));
  await compare(
    '`Semaphore`, draining 1,000,000 waiters',
    { ours: draining(scaled(1_000_000)), [LINEAR]: async () => 10 * (await small()) },
    { unit: 'ms', rounds: 5, targets: { [LINEAR]: 2 / 3 } },
  );
}
