// What the command prints: in a pipe, and in a real terminal.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { BulkheadPolicy, CircuitBreakerPolicy, CombinedLimiter, FixedWindowLimiter, GcraLimiter } from 'polly-native';
import { describe, expect, onTestFinished, test } from 'vitest';
import { isInstalled } from '../support/redis.mjs';
import { scratchDirectory } from '../support/tarball.mjs';
import { CLI, cleanEnv, hostScope, polly } from './command.mjs';

const SOON = { timeout: 30_000, interval: 200 };
const DAY_MS = 86_400_000;

const rowsOf = (stdout) => stdout.trimEnd().replace(/ {2,}/g, ' | ').split('\n').slice(4);

test('open circuits come first, and then the limits from the fullest down', async () => {
  const { scope, env } = hostScope();
  const limiter = (name) => new FixedWindowLimiter({ name, scope, limit: 10, windowMs: DAY_MS });
  new CircuitBreakerPolicy({ name: 'a-closed', scope });
  limiter('b-idle');
  limiter('c-half').take({ cost: 5 });
  limiter('d-full').take({ cost: 10 });
  await limiter('e-paused').pause(2 * DAY_MS);
  await new CircuitBreakerPolicy({ name: 'f-isolated', scope }).isolate();
  new GcraLimiter({ name: 'g-burst', scope, limit: 1, periodMs: DAY_MS, burst: 10 }).take({ cost: 2 });
  new BulkheadPolicy({ name: 'pool', scope, maxConcurrent: 3 }).execute(() => new Promise(() => {}));
  expect(rowsOf((await polly('status', env)).stdout)).toEqual([
    'f-isolated | ISOLATED | circuit isolated until reset',
    'e-paused | PAUSED | paused for 2d',
    ' | 0 of 10 per 1d',
    'd-full | FULL | 10 of 10 per 1d',
    'c-half | ok | 5 of 10 per 1d',
    'bulkhead:pool | ok | 1 of 3 slots held',
    'g-burst | ok | 2 of 10, refills 1 per 1d',
    'b-idle | ok | 0 of 10 per 1d',
    'a-closed | closed | circuit closed',
  ]);
});

test("a key's control characters are shown as escapes, which JSON reads back", async () => {
  const { scope, env } = hostScope();
  const key = 'a\x1b[2J\n\x9b\u202e\x7f';
  const limiter = new FixedWindowLimiter({ name: 'api\x07', scope, limit: 0, windowMs: DAY_MS, trackKeys: true });
  limiter.take({ key });
  await expect
    .poll(async () => (await polly('status', env)).stdout, SOON)
    .toContain('"a\\u001b[2J\\n\\u009b\\u202e\\u007f"');
  const lines = [['status'], ['status', '--json'], ['pause', 'api\x07', '1s', '--key', key], ['reset', key]];
  const results = await Promise.all(lines.map((line) => polly(line, env)));
  expect(results.map(({ code }) => code)).toEqual([0, 0, 0, 1]);
  for (const { stdout, stderr } of results) expect(stdout + stderr).toMatch(/^[ -~\n]+$/);
  expect(JSON.parse(results[1].stdout)).toMatchObject([{ name: 'api\x07', refusedKeys: [{ key, refusals: 1 }] }]);
});

test("a combined limiter's settings are given and shown by the name of the limit", async () => {
  const { scope, env } = hostScope();
  const limits = {
    requests: { algorithm: 'fixedWindow', limit: 5, windowMs: 1000 },
    streams: { algorithm: 'concurrency', limit: 8 },
  };
  new CombinedLimiter({ name: 'llm', scope, limits });
  expect((await polly('override llm limit=9', env)).stderr).toContain('Say which, as in requests.limit=500');
  expect((await polly('override llm requests.limt=9', env)).stderr).toMatch(/Did you mean .*requests\.limit/);
  const { stdout } = await polly('override llm requests.limit=9 requests.windowMs=1m30s', env);
  expect(stdout).toMatch(/now: requests: 0 of 9 per 90s\n +streams: 0 of 8 slots held\n/);
  expect(stdout).toContain('override requests.limit=9 requests.windowMs=90000 until cleared');
});

test('clearing an override that is not there fails, and suggests the key', async () => {
  const { scope, env } = hostScope();
  new FixedWindowLimiter({ name: 'api', scope, limit: 1, windowMs: 1000 });
  await polly('override api limit=5 --key acme', env);
  for (const line of ['clear api', 'clear api --key amce']) {
    expect(await polly(line, env)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('Did you mean --key acme?'),
    });
  }
  const { before, after } = JSON.parse((await polly('clear api --key acme --json', env)).stdout);
  expect([before.limits[0].limit, after.limits[0].limit]).toEqual([5, 1]);
});

test('--watch with --json gives a line for each reading, and outlasts a failure', async () => {
  const { scope, env } = hostScope();
  const child = spawn(process.execPath, [CLI, 'status', '--watch', '--json'], { env: { ...cleanEnv, ...env } });
  onTestFinished(() => child.kill());
  for await (const line of createInterface(child.stdout)) {
    const reading = JSON.parse(line);
    if (reading[0]?.state === 'isolated') break;
    if (reading.error) await new CircuitBreakerPolicy({ name: 'payments', scope }).isolate();
  }
  child.kill();
  expect(await once(child, 'exit')).not.toContain(1);
});

describe.runIf(process.platform === 'linux' && isInstalled('tmux', '-V'))('in a terminal of 80 by 24', () => {
  function terminal(args, variables) {
    const socket = join(scratchDirectory(), 'tmux');
    const env = { ...cleanEnv, ...variables };
    const tmux = (...words) =>
      execFileSync('tmux', ['-u', '-f', '/dev/null', '-S', socket, ...words], { env, encoding: 'utf8' });
    const script = 'trap : INT; "$@"; echo "exit $?"; exec cat';
    tmux('new-session', '-d', '-x', '80', '-y', '24', 'sh', '-c', script, 'sh', process.execPath, CLI, ...args);
    onTestFinished(() => tmux('kill-server'));
    return { screen: (...flags) => tmux('capture-pane', '-p', ...flags), press: (key) => tmux('send-keys', key) };
  }

  test('with 3,000 names, the open circuit is on the screen, and the rest are counted', async () => {
    const { scope, env } = hostScope();
    const breakers = Array.from(
      { length: 3000 },
      (_, index) => new CircuitBreakerPolicy({ name: `shop-${index}`, scope }),
    );
    await breakers[2999].isolate();
    const { screen } = terminal(['status'], env);
    await expect.poll(screen, SOON).toContain('exit 0');
    expect(screen()).toMatch(/^Host scope .*\n3,000 names: 1 isolated, 2,999 closed\n\nNAME.*\nshop-2999 +ISOLATED/);
    expect(screen()).toMatch(/Not shown: 2,98\d closed/);
  });

  test('--watch redraws in place, and gives the screen back', async () => {
    const { scope, env } = hostScope();
    const breaker = new CircuitBreakerPolicy({ name: 'payments', scope });
    const { screen, press } = terminal(['status', '--watch'], env);
    await expect.poll(screen, SOON).toContain('circuit closed');
    await breaker.isolate();
    await expect.poll(screen, SOON).toContain('ISOLATED');
    expect(screen()).not.toContain('circuit closed');
    press('C-c');
    await expect.poll(screen, SOON).toContain('exit 0');
    expect(screen()).not.toContain('payments');
  });

  test.for([
    [{}, true],
    [{ NO_COLOR: '1' }, false],
  ])('with %o, colour is %s', async ([variables, isColoured]) => {
    const { scope, env } = hostScope();
    await new CircuitBreakerPolicy({ name: 'payments', scope }).isolate();
    const { screen } = terminal(['status'], { ...env, ...variables });
    await expect.poll(screen, SOON).toContain('exit 0');
    expect(screen('-e').includes('\x1b[')).toBe(isColoured);
  });
});
