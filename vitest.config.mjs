import { availableParallelism } from 'node:os';
import { defaultExclude, defineConfig } from 'vitest/config';

/** The test files of each `--mode`. Vitest's default mode is `test`. */
const FILES = {
  test: ['__test__/**/*.test.mjs'],
  // The suites of unshared state again, on the other engine, and the tests of that engine itself.
  wasm: [
    '__test__/{async,compat/polly-ts-core,config,hostile,input,policies}/**/*.test.mjs',
    '__test__/http/fetch-*.test.mjs',
    '__test__/**/*.wasm.mjs',
  ],
  // These need Chromium, and the packages of __test__/bundlers.
  bundlers: ['__test__/**/*.bundler.mjs'],
  // These compile the addon from scratch.
  slow: ['__test__/**/*.slow.mjs'],
  // These need a build of each release, and so the git history.
  releases: ['__test__/**/*.release.mjs'],
};

const ON_WASM = {
  env: { POLLY_ENGINE: 'wasm' },
  runner: '__test__/support/unshared-runner.mjs',
  // These open a scope before their first test.
  exclude: [...defaultExclude, '**/*redis*', '**/hostile/limits.test.mjs', '**/circuit-breaker/options.test.mjs'],
};

const TIME_LIMITS_MS = { slow: 1_800_000, bundlers: 600_000 };

export default defineConfig(({ mode }) => ({
  test: {
    include: FILES[mode],
    globalSetup: ['__test__/support/run-directory.mjs'],
    pool: 'forks',
    // Most tests wait for a server or a timer, so even two cores have room for three files at once.
    maxWorkers: Math.max(3, availableParallelism() - 1),
    execArgv: ['--expose-gc'],
    // Many tests start real processes and servers, which are slow on a loaded machine.
    testTimeout: TIME_LIMITS_MS[mode] ?? 120_000,
    hookTimeout: TIME_LIMITS_MS[mode] ?? 120_000,
    // Node itself loads the build, as it does for a user, so `import` and `require` give the same classes.
    server: { deps: { external: [/\/dist\/[^/]+\.m?js$/] } },
    ...(mode === 'wasm' && ON_WASM),
  },
}));
