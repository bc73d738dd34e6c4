import { expect, test } from 'vitest';
import { root } from '../../scripts/entries.mjs';
import { run } from '../support/tarball.mjs';

test('a trap fails only its own call, however often it happens', async () => {
  // The memory is capped at 16 MiB. The cache's list of entries outgrows that before a million.
  const program = `const { MemoryCacheProvider, TokenBucketStrategy } = require('polly-native');
    const bucket = new TokenBucketStrategy({ capacity: 1, refillRate: 0 });
    const cache = new MemoryCacheProvider();
    let key = 0;
    const causes = new Set();
    for (let attempt = 0; attempt < 5; attempt++) {
      try { for (; key < 1e6; key++) cache.set('key' + key, 1); } catch (error) { causes.add(error.cause.name); }
    }
    cache.delete('key0');
    cache.set('small', 2);
    console.log(JSON.stringify([[...causes], cache.get('small'), bucket.acquire(), bucket.acquire()]));`;
  const { stdout } = await run(process.execPath, ['--wasm-max-mem-pages=256', '-e', program], root);
  expect(JSON.parse(stdout)).toEqual([['RuntimeError'], 2, true, false]);
});
