import { mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** Vitest's global setup: a folder that all test files of one run share, as `inject('runDirectory')`. */
export default function setup(project) {
  const directory = realpathSync(mkdtempSync(join(tmpdir(), 'polly-test-')));
  project.provide('runDirectory', directory);
  return () => rmSync(directory, { recursive: true, force: true, maxRetries: 5 });
}
