import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { MODULES } from '../../scripts/wasm/committed.mjs';

// The package hides its instances of the modules, so the test catches them as they are made.
const memories = [];
const memoryBytes = () => memories.reduce((sum, { buffer }) => sum + buffer.byteLength, 0);
const { Instance } = WebAssembly;
WebAssembly.Instance = class extends Instance {
  constructor(module) {
    super(module);
    memories.push(this.exports.memory);
  }
};
const polly = createRequire(import.meta.url)('polly-native');
WebAssembly.Instance = Instance;

const newBucket = () => new polly.TokenBucketStrategy({ capacity: 1, refillRate: 0 });

test.for(Object.values(MODULES))('%s imports nothing', (file) => {
  const compiled = new WebAssembly.Module(readFileSync(new URL(`../../${file}`, import.meta.url)));
  expect(polly.engine).toBe('wasm');
  expect(WebAssembly.Module.imports(compiled)).toEqual([]);
});

test('memory is flat over 1,000,000 dropped policies', async () => {
  async function dropPolicies(count) {
    for (let made = 0; made < count; made += 10_000) {
      for (let index = 0; index < 2_500; index++) {
        newBucket().acquire();
        new polly.BulkheadPolicy({ maxConcurrent: 1 });
        new polly.CircuitBreakerPolicy();
        new polly.RetryBudget();
      }
      globalThis.gc();
      await nextTurn();
      await nextTurn();
    }
    return memoryBytes();
  }
  const warm = await dropPolicies(100_000);
  // A leak of 16 bytes for each policy would fail, while a late finalizer may hold one more batch.
  expect((await dropPolicies(900_000)) - warm).toBeLessThan(12 * 2 ** 20);
});

test('keys of any length and content stay apart while the memory grows', () => {
  const limiter = new polly.FixedWindowLimiter({ limit: 1, windowMs: 600_000 });
  const before = memoryBytes();
  const long = 'k'.repeat(before / 2);
  const keys = ['', '\ud800', '\ud801', 'k'.repeat(2048), 'k'.repeat(2049), `${long}a`, `${long}b`, 'short'];
  const acquireEach = () => keys.map((key) => limiter.acquire({ key }));
  expect(acquireEach()).toEqual(keys.map(() => true));
  expect(memoryBytes()).toBeGreaterThan(before);
  expect(acquireEach()).toEqual(keys.map(() => false));
});
