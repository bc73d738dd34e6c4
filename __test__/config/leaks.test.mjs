import { readdirSync } from 'node:fs';
import { HostScope, observe } from 'polly-native';
import { instrument } from 'polly-native/telemetry';
import { expect, onTestFinished, test } from 'vitest';
import { collect } from '../support/collect-garbage.mjs';
import { scratchDirectory } from '../support/tarball.mjs';
import { startMetrics } from '../telemetry/sdk.mjs';
import { registryOf } from './support.mjs';

const RELOADS = 1600;
const openFiles = () => (process.platform === 'linux' ? readdirSync('/proc/self/fd').length : 0);

const settingsOf = (n) => ({
  timeoutMs: 10_000 + (n % 2),
  retry: { maxAttempts: n % 5, budget: { minPerSecond: n } },
  breaker: { failureThreshold: 5 + n },
  bulkhead: { maxConcurrent: 5 + n, adaptive: n % 2 === 0 },
  hedging: { delayPercentile: 90 + (n % 5) },
  limiter: { algorithm: 'concurrency', limit: 5 + n },
});

test.for(['no scope', 'a HostScope'])('thousands of observed reloads leave nothing behind, with %s', async (kind) => {
  const scope = kind === 'no scope' ? undefined : new HostScope({ name: 'leaks', directory: scratchDirectory() });
  onTestFinished(() => scope?.close());
  const { registry, api } = registryOf(settingsOf(0), { scope });
  onTestFinished(observe(api, () => {}));
  onTestFinished(instrument(api, { meterProvider: startMetrics().meterProvider }));
  const reload = async (from, count) => {
    for (let n = from; n < from + count; n++) {
      registry.update({ api: settingsOf(n), ...(n % 4 === 0 && { [`passing ${n}`]: {} }) });
      await api.execute(() => 'ok');
    }
    await collect();
    return { heap: process.memoryUsage().heapUsed, files: openFiles() };
  };
  const before = await reload(1, 400);
  const after = await reload(401, RELOADS);
  // One version of the pipeline takes more than 10 kB.
  expect((after.heap - before.heap) / RELOADS).toBeLessThan(1000);
  expect(after.files - before.files).toBeLessThan(5);
});
