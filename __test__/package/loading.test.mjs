import { execFile } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { dist, root } from '../../scripts/entries.mjs';

async function printedBy(program) {
  const { stdout } = await promisify(execFile)(process.execPath, ['--eval', program], { cwd: root });
  return stdout.trim();
}

test('the code of scopes is loaded by the first scope, and by no entry point or call without one', async () => {
  const program = `
    const isLoaded = () => Object.keys(require.cache).some((path) => path.endsWith('shared-scopes.js'));
    const { ConcurrencyLimiter, ProcessScope, standardPipeline } = require('polly-native');
    for (const entry of ['async', 'config', 'http', 'telemetry']) require('polly-native/' + entry);
    standardPipeline({ limiter: new ConcurrencyLimiter({ limit: 1 }) }).execute(isLoaded).then((before) => {
      new ProcessScope();
      console.log(before, isLoaded());
    });`;
  expect(await printedBy(program)).toBe('false true');
});

test("a scope that is made after a test runner's reset of its modules throws the errors of its own root", async () => {
  const program = `
    const { ProcessScope, ScopeError } = require('polly-native');
    for (const path in require.cache) delete require.cache[path];
    new ProcessScope().control('unknown').catch((error) => console.log(error instanceof ScopeError));`;
  expect(await printedBy(program)).toBe('true');
});

test('each chunk is ASCII and exports by assignment, which Node loads sooner', () => {
  const chunks = readdirSync(dist).filter((name) => name.startsWith('shared-'));
  const isSlow = (name) =>
    /[\u0080-\uffff]|^Object\.defineProperty\(exports/m.test(readFileSync(join(dist, name), 'utf8'));
  expect(chunks).toContain('shared-root.js');
  expect(chunks.filter(isSlow)).toEqual([]);
});
