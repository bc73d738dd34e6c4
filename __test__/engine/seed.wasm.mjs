import { expect, test } from 'vitest';
import { root } from '../../scripts/entries.mjs';
import { run } from '../support/tarball.mjs';

const FIXED_SEED = "Object.defineProperty(globalThis, 'crypto', { value: { getRandomValues: (words) => words } });";

/** How many bytes of the module's memory differ between two processes that store the same 1,000 keys. */
async function differingBytes(store, prelude = '') {
  const program = `let memory;
    WebAssembly.Instance = class extends WebAssembly.Instance {
      constructor(module) { super(module); memory = this.exports.memory; }
    };
    Date.now = () => 1;
    ${prelude}
    const polly = require('polly-native');
    const limiter = new polly.SlidingWindowLimiter({ limit: 1, windowMs: 1000 });
    for (let index = 0; index < 1000; index++) { const key = 'key' + index; ${store}; }
    process.stdout.write(Buffer.from(memory.buffer).toString('base64'));`;
  const dump = async () => Buffer.from((await run(process.execPath, ['-e', program], root)).stdout, 'base64');
  const [first, second] = await Promise.all([dump(), dump()]);
  return first.reduce((count, byte, index) => count + (byte !== second[index]), 0);
}

test('a limiter hashes its keys by a random seed', async () => {
  const store = 'limiter.acquire({ key })';
  expect(await differingBytes(store, FIXED_SEED)).toBe(0);
  expect(await differingBytes(store)).toBeGreaterThan(1000);
});
