import { defineConfig } from 'vitest/config';

export default defineConfig(({ mode }) => ({
  test: {
    // `--mode slow` runs the tests that compile the addon from scratch.
    include: [mode === 'slow' ? '__test__/**/*.slow.mjs' : '__test__/**/*.test.mjs'],
    globalSetup: ['__test__/support/run-directory.mjs'],
    pool: 'forks',
    execArgv: ['--expose-gc'],
    // Many tests start real processes and servers, which are slow on a loaded machine.
    testTimeout: mode === 'slow' ? 1_800_000 : 120_000,
    hookTimeout: mode === 'slow' ? 1_800_000 : 120_000,
    // Node itself loads the build, as it does for a user, so `import` and `require` give the same classes.
    server: { deps: { external: [/\/dist\/[^/]+\.m?js$/] } },
  },
}));
