import { copyFileSync, cpSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { installTarball } from '../support/tarball.mjs';

const require = createRequire(import.meta.url);
const scenarioCount = Object.keys(require('./fixtures/scenarios.cjs')).length;
const project = await installTarball();
cpSync(fileURLToPath(new URL('fixtures', import.meta.url)), project.directory, { recursive: true });

test("under jest, errors keep their classes, jest's fake timers govern and no handle stays open", async () => {
  // Jest gives each file a new realm and module registry, while the addon is loaded once in the process.
  copyFileSync(join(project.directory, 'under-jest.cjs'), join(project.directory, 'under-jest-again.cjs'));
  const config = { testRegex: 'under-jest.*\\.cjs$', transform: {}, cacheDirectory: join(project.directory, 'cache') };
  project.write('jest.config.json', JSON.stringify(config));

  const { stdout } = await project.node(require.resolve('jest/bin/jest'), '--detectOpenHandles', '--json');

  expect(JSON.parse(stdout)).toMatchObject({ numPassedTests: 2 * scenarioCount, numFailedTests: 0, openHandles: [] });
});

test("node:test's fake timers govern", async () => {
  const { stdout } = await project.node('--test', '--test-reporter=tap', 'under-node-test.cjs');
  expect(stdout).toContain(`# pass ${scenarioCount}\n# fail 0`);
});
