import { copyFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { root, specifiers } from '../../scripts/entries.mjs';

/** Runs a program written for polly-ts-core in `project`, where the package is installed under that name. */
export async function expectDropIn(project) {
  const telemetryPeer = join('node_modules', '@opentelemetry');
  symlinkSync(join(root, telemetryPeer), join(project.directory, telemetryPeer), 'junction');
  copyFileSync(new URL('fixtures/drop-in.mjs', import.meta.url), join(project.directory, 'drop-in.mjs'));

  const names = specifiers('polly-ts-core');
  const { stdout, stderr } = await project.node('drop-in.mjs', ...names);

  const oneCopy = { hasExports: true, hasDefault: false, copies: [] };
  expect(JSON.parse(stdout)).toEqual({
    entryPoints: Object.fromEntries(names.map((name) => [name, oneCopy])),
    attempts: 3,
    timedOut: true,
  });
  expect(stderr).toBe('');
}
