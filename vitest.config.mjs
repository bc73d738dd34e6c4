import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['__test__/**/*.test.mjs'],
    pool: 'forks',
    execArgv: ['--expose-gc'],
    // Many tests start real processes and servers, which are slow on a loaded machine.
    testTimeout: 120_000,
    hookTimeout: 120_000,
    // Node itself loads the build, as it does for a user, so `import` and `require` give the same classes.
    server: { deps: { external: [/\/dist\/[^/]+\.m?js$/] } },
  },
});
