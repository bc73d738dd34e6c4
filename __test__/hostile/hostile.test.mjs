import { execFile } from 'node:child_process';
import { mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { newDirectory } from '../scopes/peers.mjs';

const SEED = process.env.HOSTILE_SEED ?? '8';

/** A crash or a hang rejects, with the last thing that the script tried. */
async function runChild(script) {
  const cwd = newDirectory();
  mkdirSync(cwd);
  const args = [fileURLToPath(new URL(script, import.meta.url)), SEED];
  const options = { cwd, timeout: 100_000, killSignal: 'SIGKILL' };
  const { stdout, stderr } = await promisify(execFile)(process.execPath, args, options).catch((error) => {
    const step = readFileSync(join(cwd, 'steps'), { encoding: 'utf8', flag: 'a+' }).split('\n').at(-1);
    throw new Error(`Ended by ${error.signal ?? error.code} at ${step}\n${error.stderr}`);
  });
  return { stderr, ...JSON.parse(stdout) };
}

test.for([
  ['hostile arguments', 'arguments.child.mjs'],
  ['damaged host files', 'files.child.mjs'],
])('%s get an exception or an answer, never a crash or a hang', async ([, script]) => {
  const { findings, stderr, answers, exceptions } = await runChild(script);
  expect(findings).toEqual([]);
  expect(stderr).not.toContain('panic');
  expect(Math.min(answers, exceptions)).toBeGreaterThan(20);
});
