// A process or a worker thread that runs the commands that `peers.mjs` sends it.
import { appendFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { parentPort } from 'node:worker_threads';
import * as polly from 'polly-native';

let scope;
let subject;
let clock = Number.NaN;
let served = 0;
const changes = [];
const leases = [];

const commands = {
  openScope({ redis, ...options }) {
    const Scope = redis ? polly.RedisScope : options.directory ? polly.HostScope : polly.ProcessScope;
    scope = new Scope({ ...(redis ?? options), [Symbol.for('polly-native.testClock')]: () => clock });
  },
  /** Stops the scope's clock at `now`. Before the first call, the scope follows the machine's clock. */
  setClock(now) {
    clock = now;
  },
  create(className, options) {
    subject = new polly[className]({ ...options, scope });
    subject.onStateChange?.(({ toState }) => changes.push(toState));
  },
  call: (method, ...args) => subject[method](...args),
  changes: () => changes,
  drain(request) {
    let granted = 0;
    while (subject.acquire(request)) granted++;
    return granted;
  },
  /** Starts `callers` loops that each wait for one permit after another, without end. */
  keepWaiting(callers, request) {
    for (let caller = 0; caller < callers; caller++) {
      (async () => {
        while (await subject.waitForPermit(0, request)) served++;
      })();
    }
  },
  /** Takes every free permit each millisecond, without end, and never waits in the queue. */
  keepTaking() {
    served += commands.drain();
    setTimeout(commands.keepTaking, 1);
  },
  served: () => served,
  async lease(request) {
    leases.push(await subject.lease(request));
  },
  /** Returns as soon as the caller has joined the queue. */
  queueForLease(request) {
    void commands.lease(request);
  },
  leases: () => leases.length,
  release: () => leases.pop().release(),
  /** Blocks the event loop for good, once it has replied. */
  block() {
    setTimeout(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0));
  },
  /** Starts `callers` loops that each hold one lease after another, and note in a file when they do. */
  keepLeasing(callers, log) {
    const note = (change) => appendFileSync(log, `${process.hrtime.bigint()} ${change}\n`);
    for (let caller = 0; caller < callers; caller++) {
      (async () => {
        for (;;) {
          const lease = await subject.lease();
          note(1);
          await sleep(5);
          note(-1);
          served++;
          await lease.release();
        }
      })();
    }
  },
  /** Gives the name of the error that the call ends with. */
  fail: () => subject.execute(() => Promise.reject(new RangeError('down'))).catch((error) => error.name),
  /** Gives `'passed'`, or the name of the error that the call ends with. */
  succeed: () => subject.execute(() => 'passed').catch((error) => error.name),
  /** Makes simultaneous calls through a retry whose budget is the subject, and counts their retries. */
  async retry(calls, fails) {
    const policy = new polly.RetryPolicy({ maxAttempts: 10, budget: subject, delayFn: async () => {} });
    let retries = 0;
    policy.onRetry(() => retries++);
    const operation = () => fails && Promise.reject(new RangeError('down'));
    await Promise.allSettled(Array.from({ length: calls }, () => policy.execute(operation)));
    return retries;
  },
  /** Makes calls that never end, and counts those admitted. */
  async hang(callers) {
    const hang = () =>
      new Promise((resolve) => subject.execute(() => new Promise(() => resolve(1))).catch(() => resolve(0)));
    return (await Promise.all(Array.from({ length: callers }, hang))).filter(Boolean).length;
  },
};

const reply = (message) => (parentPort ? parentPort.postMessage(message) : process.send(message));

(parentPort ?? process).on('message', async ({ command, args }) => {
  try {
    reply({ result: await commands[command](...args) });
  } catch (error) {
    reply({ error: error.stack });
  }
});
process.on('disconnect', () => process.exit());
