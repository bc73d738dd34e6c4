import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';

/** Code that is compiled or dropped meanwhile would hide a small leak. */
const STEADY_HEAP = ['--no-flush-bytecode', '--no-sparkplug', '--max-optimized-bytecode-size=0', '--single-threaded'];

/** What the fixture prints. It must exit by itself, with code 0 and no warning. */
async function run(fixture, ...flags) {
  const path = fileURLToPath(new URL(`fixtures/${fixture}.mjs`, import.meta.url));
  const env = { ...process.env, FORCE_COLOR: undefined };
  const { stdout, stderr } = await promisify(execFile)(process.execPath, [...flags, path], { timeout: 110_000, env });
  expect(stderr).toBe('');
  return stdout.trim();
}

test("correction 1: calls leave no memory, and at most one listener, on a caller's signal", async () => {
  const { left, control, warnings, listeners } = JSON.parse(await run('signal-memory', '--expose-gc', ...STEADY_HEAP));
  expect(Object.entries(left).filter(([, bytes]) => bytes > 8)).toEqual([]);
  expect(control, 'an operation that leaves its listener').toBeGreaterThan(240);
  expect([warnings, listeners]).toEqual([[], 1]);
});

test('resident memory levels off while 400,000 policies come and go', async () => {
  const rounds = JSON.parse(await run('policy-memory', '--expose-gc', '--max-semi-space-size=1'));
  // One reading varies by a megabyte either way, so eight are averaged. The first twelve rounds warm up V8 and the
  // allocator. The two groups are 200,000 policies apart.
  const mean = (readings) => readings.reduce((sum, bytes) => sum + bytes) / readings.length;
  const growth = mean(rounds.slice(32, 40)) - mean(rounds.slice(12, 20));
  expect(growth / 200_000, 'bytes for each policy').toBeLessThan(32);
});

test('100 workers are terminated while they load, wait, work or idle', async () => {
  expect(await run('workers')).toBe('100');
});

test('a pending wait keeps the process alive, and nothing else does', async () => {
  expect(await run('keeps-alive')).toBe('true TimeoutError retried BulkheadRejectedError');
});
