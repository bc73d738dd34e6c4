// Proves that `npm run test:platforms` runs its tests where it says, and on the binary that it has built.
import { cpSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename, join } from 'node:path';
import { engine } from 'polly-native';
import { expect, test } from 'vitest';
import { root } from '../../scripts/entries.mjs';
import { run, scratchDirectory } from '../support/tarball.mjs';

const { PLATFORM, GLIBC_BINARY } = process.env;
const SUFFIXES = {
  glibc: 'linux-x64-gnu',
  musl: 'linux-x64-musl',
  arm64: 'linux-arm64-gnu',
  windows: 'win32-x64-msvc',
};
const BINARY = `polly-native.${SUFFIXES[PLATFORM]}.node`;

async function binariesOfChild(packageDirectory) {
  const script = `require('./dist/index.js');
    console.log(JSON.stringify(Object.keys(require.cache).filter((file) => file.endsWith('.node'))));`;
  const { stdout, stderr } = await run(process.execPath, ['-e', script], packageDirectory);
  expect(stderr).toBe('');
  return JSON.parse(stdout).map((file) => basename(file));
}

test("the tests, and the processes that they start, load this platform's binary", async () => {
  expect(engine).toBe('native');
  expect(Object.keys(createRequire(import.meta.url).cache).map((file) => basename(file))).toContain(BINARY);
  expect(await binariesOfChild(root)).toEqual([BINARY]);
});

test.runIf(PLATFORM === 'musl')('under a loader named libc.so, the glibc binary is passed over', async () => {
  expect(process.report.getReport().sharedObjects.map((file) => basename(file))).toContain('libc.so');
  const copy = scratchDirectory();
  cpSync(join(root, 'dist'), join(copy, 'dist'), { recursive: true });
  cpSync(GLIBC_BINARY, join(copy, 'dist', 'polly-native.linux-x64-gnu.node'));
  expect(await binariesOfChild(copy)).toEqual([BINARY]);
});
