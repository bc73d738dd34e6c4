import { pathToFileURL } from 'node:url';
import { beforeAll, describe, expect, test } from 'vitest';
import { root } from '../../scripts/entries.mjs';
import { install, npm, pack } from '../support/tarball.mjs';
import { expectDropIn } from './expect-drop-in.mjs';

describe('the tarball that npm pack builds', () => {
  let tarball;
  beforeAll(async () => {
    tarball = await pack(root);
  });

  test('runs as polly-ts-core without install scripts', async () => {
    await expectDropIn(await install(`file:${tarball}`, { name: 'polly-ts-core', npmFlags: ['--ignore-scripts'] }));
  });

  test('passes publint', async () => {
    const { stdout } = await npm(['exec', '--no', '--', 'publint', 'run', tarball, '--strict'], root);
    expect(stdout).not.toMatch(/Errors|Warnings/);
  });

  test('passes attw', async () => {
    const { stdout } = await npm(['exec', '--no', '--', 'attw', tarball], root);
    expect(stdout).toContain('No problems found');
  });
});

test('the last commit builds and runs as polly-ts-core from a git URL', async () => {
  await expectDropIn(await install(`git+${pathToFileURL(root).href.replace(/\/$/, '')}`, { name: 'polly-ts-core' }));
});
