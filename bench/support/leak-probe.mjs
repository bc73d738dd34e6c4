// Uses and drops every kind of native object, for a leak checker: see docs/performance.md.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { CircuitBreakerPolicy, RedisScope, SlidingWindowLimiter } from 'polly-native';
import { startRedis } from '../../__test__/support/redis.mjs';
import { CALLS_PER_TURN, createMix } from './soak-mix.mjs';

const calls = Number(process.argv[2] ?? 2000);
const directory = mkdtempSync(join(tmpdir(), 'polly-leaks-'));
const mix = createMix(new AbortController().signal, directory);
for (let made = 0; made < calls; ) {
  await Promise.allSettled(Array.from({ length: CALLS_PER_TURN }, () => mix.call(made++)));
}
rmSync(directory, { recursive: true });

const server = await startRedis();
const scope = new RedisScope({ url: server.url, timeoutMs: 60_000, whenUnavailable: 'reject' });
for (let index = 0; index < calls / 20; index++) {
  await new SlidingWindowLimiter({ limit: 5, windowMs: 1000, name: 'limiter', scope }).takeAsync({ key: `${index}` });
  await new CircuitBreakerPolicy({ name: 'breaker', scope }).execute(() => index);
}
await scope.close();
await server.stop();
