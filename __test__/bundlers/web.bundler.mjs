import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { gzipSync } from 'node:zlib';
import * as esbuild from 'esbuild';
import { build as vite } from 'vite';
import { expect, test } from 'vitest';
import webpack from 'webpack';
import { scratchDirectory } from '../support/tarball.mjs';
import {
  expectedReport,
  fetchJson,
  freePort,
  projectWithScenario,
  requireTool,
  serve,
  serveFlaky,
  start,
} from './support.mjs';

const ON_THE_WEB = expectedReport('its build for browsers and edge runtimes');
const CHROMIUM_FLAGS = [
  '--headless',
  '--disable-gpu',
  '--disable-quic',
  '--no-first-run',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
  '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
  ...(process.getuid?.() === 0 ? ['--no-sandbox'] : []),
];

const project = await projectWithScenario();

/** Each writes `directory`/bundle.js. */
const BUNDLERS = {
  esbuild: (entry, directory) =>
    esbuild.build({ entryPoints: [entry], bundle: true, minify: true, outfile: join(directory, 'bundle.js') }),
  async webpack(entry, path) {
    const stats = await promisify(webpack)({ mode: 'production', entry, output: { path, filename: 'bundle.js' } });
    expect(stats.toJson().errors).toEqual([]);
  },
  Vite(input, outDir) {
    const build = { outDir, emptyOutDir: false, rollupOptions: { input, output: { entryFileNames: 'bundle.js' } } };
    return vite({ configFile: false, root: project.directory, logLevel: 'warn', build });
  },
};

async function bundled(bundler, source) {
  const directory = scratchDirectory();
  project.write('entry.mjs', source);
  await BUNDLERS[bundler](join(project.directory, 'entry.mjs'), directory);
  return readFileSync(join(directory, 'bundle.js'));
}

test.for(Object.keys(BUNDLERS))('bundled by %s, it runs in Chromium', async (bundler) => {
  const script = await bundled(
    bundler,
    `import { runScenario } from './scenario.mjs';
    runScenario('${await serveFlaky()}').then(report, reportError);`,
  );
  const page = `<script>
      const report = (value) => fetch('/report', { method: 'POST', body: JSON.stringify(value) });
      Object.assign(window, { report, onerror: report });
    </script><script type="module" src="/bundle.js"></script>`;
  let onReport;
  const reported = new Promise((resolve) => {
    onReport = resolve;
  });
  const origin = await serve((request, response) => {
    if (request.url === '/report') onReport(text(request).finally(() => response.end()));
    else if (request.url === '/bundle.js') response.setHeader('content-type', 'text/javascript').end(script);
    else response.setHeader('content-type', 'text/html').end(page);
  });
  const args = [...CHROMIUM_FLAGS, `--user-data-dir=${scratchDirectory()}`, '--remote-debugging-port=0', origin];
  start(process.env.CHROMIUM ?? 'chromium', args, { stdio: 'ignore' });
  expect(JSON.parse(await reported)).toEqual(ON_THE_WEB);
});

test('a bundle of a retry and a breaker is under 100 kB gzipped', async () => {
  const script = await bundled(
    'esbuild',
    `import { CircuitBreakerPolicy, pipeline, RetryPolicy } from 'polly-native';
    pipeline(new RetryPolicy(), new CircuitBreakerPolicy()).execute(console.log);`,
  );
  const { length } = gzipSync(script);
  console.log(`The bundle is ${length} bytes gzipped.`);
  expect(length).toBeLessThan(100_000);
});

test('it runs in workerd, with no Node compatibility', async () => {
  const [directory, port] = [scratchDirectory(), await freePort()];
  project.write(
    'worker.mjs',
    `import { runScenario } from './scenario.mjs';
    export default { fetch: async () => Response.json(await runScenario('${await serveFlaky()}')) };`,
  );
  // These are wrangler's conditions. Like wrangler, the build leaves the imported modules as files of their own.
  await esbuild.build({
    entryPoints: [join(project.directory, 'worker.mjs')],
    bundle: true,
    format: 'esm',
    conditions: ['workerd', 'worker', 'browser'],
    loader: { '.wasm': 'copy' },
    assetNames: '[name]',
    outdir: join(project.directory, 'worker'),
  });
  project.write(
    'workerd.capnp',
    `using Workerd = import "/workerd/workerd.capnp";
    const config :Workerd.Config = (
      services = [
        (name = "main", worker = (compatibilityDate = "2025-05-05", globalOutbound = "loopback", modules = [
          (name = "worker.js", esModule = embed "worker/worker.js"),
          (name = "basic.wasm", wasm = embed "worker/basic.wasm"),
          (name = "extended.wasm", wasm = embed "worker/extended.wasm")])),
        (name = "loopback", network = (allow = ["127.0.0.1/32"]))],
      sockets = [(name = "http", address = "127.0.0.1:${port}", http = (), service = "main")]);`,
  );
  start(requireTool('workerd').default, ['serve', join(project.directory, 'workerd.capnp')], { cwd: directory });
  expect(await fetchJson(`http://127.0.0.1:${port}`)).toEqual(ON_THE_WEB);
});
