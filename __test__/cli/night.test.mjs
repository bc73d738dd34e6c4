// A night on call. Two service processes run throughout, and the operator has only the command and the file.
import { fork } from 'node:child_process';
import { on } from 'node:events';
import { renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { isInstalled, startRedis } from '../support/redis.mjs';
import { scratchDirectory } from '../support/tarball.mjs';
import { cleanEnv, hostScope, polly } from './command.mjs';

const SOON = { timeout: 30_000, interval: 100 };

const PLACES = {
  'a host': async () => hostScope().env,
  ...(isInstalled('redis-server') && {
    async Redis() {
      const server = await startRedis();
      onTestFinished(() => server.stop());
      return { POLLY_REDIS_URL: server.url };
    },
  }),
};

function startService(file, env) {
  const child = fork(new URL('service.mjs', import.meta.url), [file], { env: { ...cleanEnv, ...env } });
  onTestFinished(() => child.kill());
  let asked = 0;
  return async (action, argument) => {
    const id = asked++;
    const messages = on(child, 'message');
    child.send({ id, action, argument });
    for await (const [message] of messages) if (message.id === id) return message.answer;
  };
}

function save(file, reportsTimeoutMs) {
  const policies = {
    payments: { retry: false, breaker: { failureThreshold: 2, breakDuration: 3_600_000 } },
    search: { retry: false },
    reports: { retry: false, attemptTimeoutMs: reportsTimeoutMs },
  };
  writeFileSync(`${file}.new`, JSON.stringify(policies));
  renameSync(`${file}.new`, file);
}

test.for(Object.keys(PLACES))('the whole night, on %s', { timeout: 240_000 }, async (place) => {
  const env = await PLACES[place]();
  const file = join(scratchDirectory(), 'policies.json');
  save(file, 60_000);
  const [first, second] = [startService(file, env), startService(file, env)];
  const onBoth = (action, argument) => Promise.all([first(action, argument), second(action, argument)]);
  const eventually = (action, argument) => expect.poll(() => onBoth(action, argument), SOON);
  async function operator(line) {
    const { code, stdout, stderr } = await polly(line, env);
    expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
    return stdout;
  }

  // The trouble: payments is down, and two customers are over their limit.
  await onBoth('call', 'search');
  for (const service of [first, second]) await service('fail', 'payments');
  for (let round = 0; round < 10; round++) await onBoth('request', 'acme');
  for (let round = 0; round < 2; round++) await onBoth('request', 'globex');

  // Find the open circuit, at the top, and the throttled key.
  await expect
    .poll(() => operator('status'), SOON)
    .toMatch(/key acme: refused 17 times\n +key globex: refused 1 time\n/);
  const [, circuit, limit] = (await operator('status')).split('\n').slice(3);
  expect(circuit).toMatch(/^payments\.breaker +OPEN +circuit open for (1h|59m)/);
  expect(limit).toMatch(/^api +FULL +3 of 3 per 1d/);

  // Isolate a dependency, at the second try.
  expect(await polly('isolate saerch', env)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('search.breaker'),
  });
  expect(await onBoth('call', 'search')).toEqual(['ok', 'ok']);
  expect(await operator('isolate search.breaker')).toMatch(/was: circuit closed\n +now: circuit isolated until reset/);
  await eventually('call', 'search').toEqual(['CircuitOpenError', 'CircuitOpenError']);

  // Lift one key's limit for an hour. Its debt stays, and the other key is still refused.
  const lifted = await operator('override api limit=1000 --key acme --for 1h');
  expect(lifted).toMatch(/was: 3 of 3 per 1d\n +now: 3 of 1,000 per 1d\n +override limit=1000 for (1h|59m)/);
  await eventually('request', 'acme').toEqual([true, true]);
  expect(await onBoth('request', 'globex')).toEqual([false, false]);
  await operator('override api limit=500 --key globex');
  await eventually('request', 'globex').toEqual([true, true]);
  expect(await operator('status api')).toMatch(
    /key acme: override limit=1000 for .*\n +key globex: override limit=500 until cleared/,
  );

  // A test cannot wait for the hour, so it moves the end forward, and sees the override expire by itself.
  await operator('override api limit=1000 --key acme --for 2s');
  await expect.poll(() => operator('status api'), SOON).not.toContain('key acme: override');
  expect(await onBoth('request', 'acme')).toEqual([false, false]);

  // Clear the other, and end the isolation.
  expect(await operator('clear api --key globex')).toMatch(
    /was: .* of 500 per 1d\n +override limit=500.*\n +now: .* of 3 per 1d\n$/,
  );
  await eventually('request', 'globex').toEqual([false, false]);
  await operator('reset search.breaker');
  await eventually('call', 'search').toEqual(['ok', 'ok']);

  // Change a timeout in the file, under traffic.
  await onBoth('startTraffic', 'reports');
  const reloaded = onBoth('reloaded');
  expect(await operator(['status', 'reports'])).toContain('reports.breaker');
  save(file, 3000);
  await reloaded;
  expect(await onBoth('hang', 'reports')).toEqual(['TimeoutError 3000', 'TimeoutError 3000']);
  expect(await onBoth('stopTraffic')).toEqual([{ ok: expect.any(Number) }, { ok: expect.any(Number) }]);
  expect(await onBoth('call', 'payments')).toEqual(['CircuitOpenError', 'CircuitOpenError']);
});
