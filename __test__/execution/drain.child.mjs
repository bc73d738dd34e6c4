// A service with two slots, three calls and a SIGTERM handler. Its argument is JSON: { scope, name, layer, isStuck }.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import * as polly from 'polly-native';

const options = JSON.parse(process.argv[2]);
const scope = options.scope.url ? new polly.RedisScope(options.scope) : new polly.HostScope(options.scope);
const slots = { scope, name: options.name, maxQueue: 3 };
const policy = polly.pipeline(
  new polly.RetryPolicy({ shouldRetryError: (error) => !(error instanceof polly.PolicyError) }),
  options.layer === 'bulkhead'
    ? new polly.BulkheadPolicy({ ...slots, maxConcurrent: 2 })
    : new polly.RateLimiterPolicy({
        strategy: new polly.ConcurrencyLimiter({ ...slots, limit: 2, leaseMs: 600_000 }),
        waitForPermit: true,
      }),
);
const terminated = once(process, 'SIGTERM');
const outcomes = [];
let started = 0;

async function work({ attemptNumber }) {
  if (++started === 2) process.send('busy');
  await terminated;
  await sleep(options.isStuck ? 600_000 : 10);
  if (attemptNumber === 1) throw new Error('flaky');
  return 'done';
}

const call = () =>
  policy.execute(work).then(
    (result) => outcomes.push(result),
    ({ code, name }) => outcomes.push(code ?? name),
  );

for (let count = 0; count < 3; count++) call();
process.on('disconnect', () => process.exit(1));
await terminated;
const draining = polly.drain(policy, { timeoutMs: options.isStuck ? 200 : 60_000 });
call();
const isDrained = await draining;
// The process stays, with its scope open, so that only the drain can have freed the slots.
setImmediate(() => process.send({ isDrained, outcomes }));
