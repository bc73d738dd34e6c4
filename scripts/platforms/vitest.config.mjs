// The tests that `run.sh` runs on the platform that PLATFORM names. docs/platforms.md says what is left out, and why.
import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';
import projectConfig from '../../vitest.config.mjs';

const { PLATFORM } = process.env;

const BASIC = [
  'scopes/{format,keys,lifecycle,slots}',
  'scopes/redis/connection',
  'policies/rate-limiter/leases',
  'overrides/suite',
  'status/memory',
];
const EXTENDED = [
  ...BASIC,
  'scopes/{counting-rules,sharing}',
  'scopes/redis/{fleet,outage,tls,urls}',
  'hostile/limits',
  'overrides/processes',
  'status/status',
  'policies/{cache/cache,circuit-breaker/suite,rate-limiter/suite,rate-limiter/waiters,retry/retry,timeout/timeout}',
];
/** Each is a test file's path in `__test__`, without `.test.mjs`. */
const SUITES = { glibc: BASIC, arm64: BASIC, musl: [...EXTENDED, 'scopes/confined'], windows: EXTENDED };

// On Linux only the workers need the other Node, and vitest starts them from this path. Wine runs all of vitest.
if (process.platform === 'linux') process.execPath = fileURLToPath(new URL(`node/${PLATFORM}`, import.meta.url));

export default defineConfig({
  test: {
    ...projectConfig({ mode: 'test' }).test,
    include: ['__test__/platforms/*.platform.mjs', ...SUITES[PLATFORM].map((suite) => `__test__/${suite}.test.mjs`)],
    maxWorkers: 1,
    // Under Wine each use of a file is a call to another process, and qemu takes seconds to start a Node.
    testTimeout: 600_000,
  },
});
