import { copyFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { CircuitBreakerPolicy, GcraLimiter, HostScope } from 'polly-native';
import { expect, test } from 'vitest';
import { newScope } from '../scopes/peers.mjs';
import { runNode } from '../support/redis-scopes.mjs';

const dist = fileURLToPath(new URL('../../dist', import.meta.url));
const bundle = (variant, contents, options) =>
  build({ stdin: { contents, resolveDir: join(dist, variant) }, bundle: true, format: 'esm', ...options });

test("a browser's bundle with no scope has none of this code", async () => {
  const filesFor = async (names, entry = 'index') => {
    const program = `import { ${names} } from './${entry}.mjs'; console.log(${names});`;
    const { metafile } = await bundle('web', program, { write: false, metafile: true, external: ['#wasm*'] });
    return Object.keys(Object.values(metafile.outputs)[0].inputs).filter((path) =>
      /web\/status\/|reader|access/.test(path),
    );
  };
  expect(await filesFor('RetryPolicy, CircuitBreakerPolicy')).toEqual([]);
  expect(await filesFor('TokenBucketThrottler', 'async')).toEqual([]);
  expect(await filesFor('ProcessScope')).not.toEqual([]);
});

test('a bundle that has only a scope shows and controls every kind', async () => {
  const scope = newScope(HostScope);
  const limiter = new GcraLimiter({ limit: 1, periodMs: 1, name: 'api', scope });
  const breaker = new CircuitBreakerPolicy({ name: 'db', scope });
  // The bundle finds the addon beside itself.
  const outfile = join(scope.directory, 'operator.mjs');
  for (const file of readdirSync(dist).filter((name) => name.endsWith('.node'))) {
    copyFileSync(join(dist, file), join(scope.directory, file));
  }
  const program = `import { HostScope } from './index.mjs';
    const scope = new HostScope(JSON.parse(process.argv[2]));
    await (await scope.control('api')).pause(3600000);
    await (await scope.control('db')).isolate();
    console.log((await scope.status()).map(({ state }) => state).join());`;
  await bundle('bundled', program, { platform: 'node', outfile });
  expect((await runNode(outfile, JSON.stringify({ name: scope.name, directory: scope.directory }))).stdout).toBe(
    'paused,isolated\n',
  );
  expect([limiter.take().reason, await breaker.getState()]).toEqual(['paused', 'isolated']);
});
