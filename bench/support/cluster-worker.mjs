// Makes as many RateLimiterCluster calls as the primary asks for, with 100 in flight.
import { RateLimiterCluster } from 'rate-limiter-flexible';
import { keepInFlight } from '../harness.mjs';

const limiter = new RateLimiterCluster({ keyPrefix: 'bench', points: 1e9, duration: 1, timeoutMs: 60_000 });
await limiter.consume('key');

process.on('message', async ({ calls }) => {
  if (calls === undefined) return;
  await keepInFlight(100, calls, () => limiter.consume('key'));
  process.send({ idle: true });
});
process.send({ idle: true });
