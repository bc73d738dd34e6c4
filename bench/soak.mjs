// Usage: [POLLY_ENGINE=wasm] npm run soak -- [calls]
// Mixed calls under one long-lived signal. Fails if memory grows after the warm-up, or if anything is left behind.
import assert from 'node:assert/strict';
import { getEventListeners } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { wasmBytes } from './support/wasm-memory.mjs';

// These load the engine, so they must come after the module that counts its memory.
const { engine } = await import('polly-native');
const { CALLS_PER_TURN, createMix } = await import('./support/soak-mix.mjs');

const CALLS = Number(process.argv[2] ?? 10_000_000);
const STAGES = 10;
const WARM_UP_STAGES = 3;
const TIME_LIMIT_MS = 1_800_000;
/** A leak of one byte a call would pass the heap's allowance, and WebAssembly's, and of four the resident one, at the default size. */
const ALLOWED_GROWTH_MB = { heap: 3, resident: 24, ...(engine === 'wasm' && { wasm: 3 }) };

async function settledMemory() {
  // Finalizers run in a later turn than the collection, and free more.
  for (let pass = 0; pass < 3; pass++) {
    globalThis.gc();
    await sleep(100);
  }
  const { heapUsed, rss } = process.memoryUsage();
  return { heap: heapUsed / 2 ** 20, resident: rss / 2 ** 20, wasm: wasmBytes() / 2 ** 20 };
}

const directory = mkdtempSync(join(tmpdir(), 'polly-soak-'));
process.on('exit', () => rmSync(directory, { recursive: true }));
process.on('warning', (warning) => assert.fail(warning));
setTimeout(() => assert.fail(`Not done after ${TIME_LIMIT_MS} ms`), TIME_LIMIT_MS).unref();

const shutdown = new AbortController();
const mix = createMix(shutdown.signal, directory);
const outcomes = new Map();
const count = (name) => outcomes.set(name, (outcomes.get(name) ?? 0) + 1);
const samples = [];

console.log('| Calls | Seconds | Heap, MB | Resident, MB | WebAssembly, MB |\n| ---: | ---: | ---: | ---: | ---: |');
for (let stage = 1, made = 0; stage <= STAGES; stage++) {
  while (made < (CALLS * stage) / STAGES) {
    const operated = mix.operate(made / CALLS_PER_TURN);
    const calls = Array.from({ length: CALLS_PER_TURN }, () => mix.call(made++));
    for (const { reason } of await Promise.allSettled(calls)) count(reason?.name ?? 'resolved');
    await operated;
    await nextTurn();
  }
  const sample = await settledMemory();
  samples.push(sample);
  const megabytes = Object.values(sample).map((figure) => figure.toFixed(1));
  const cells = [made.toLocaleString('en-US'), process.uptime().toFixed(0), ...megabytes];
  console.log(`| ${cells.join(' | ')} |`);
}
console.log('\nOutcomes:', Object.fromEntries(outcomes));

for (const [kind, allowed] of Object.entries(ALLOWED_GROWTH_MB)) {
  const [warm, ...later] = samples.slice(WARM_UP_STAGES - 1).map((sample) => sample[kind]);
  const growth = Math.max(...later) - warm;
  console.log(`Growth of ${kind} memory after the warm-up: ${growth.toFixed(1)} MB, of ${allowed} allowed.`);
  if (growth > allowed) process.exitCode = 1;
}
for (const unexpected of ['TypeError', 'RangeError', 'ScopeError']) assert.equal(outcomes.get(unexpected), undefined);
assert.ok(getEventListeners(shutdown.signal, 'abort').length <= 1, 'Listeners are left on the signal');
assert.ok(!process.getActiveResourcesInfo().includes('Timeout'), 'Timers are left');
assert.equal(wasmBytes() > 0, engine === 'wasm', 'The memory of WebAssembly was not counted');
await mix.assertIdle();
