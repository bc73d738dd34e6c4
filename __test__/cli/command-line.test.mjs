// What the command says to a wrong command line, and where it finds the scope.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { CircuitBreakerPolicy, RedisScope } from 'polly-native';
import { describe, expect, onTestFinished, test } from 'vitest';
import { isInstalled, makeCertificates, startRedis } from '../support/redis.mjs';
import { installTarball, npm, scratchDirectory } from '../support/tarball.mjs';
import { polly } from './command.mjs';

test('the installed package has the command, whose help fits 80 columns', async () => {
  const { directory } = await installTarball();
  const { stdout } = await npm(['exec', '--offline', '--', 'polly-native', '--help'], directory);
  expect(stdout).toContain('Exit codes');
  expect(stdout.split('\n').filter((line) => line.length > 80)).toEqual([]);
});

test.for([
  ['stauts', 'There is no command stauts.\nDid you mean status?'],
  ['status --jsno', 'There is no option --jsno.\nDid you mean --json?'],
  ['status', 'Say where the state is'],
  ['status --host a --prefix b', '--host and --prefix cannot be given together'],
  ['reset api --host a --key a --key b', '--key is given twice'],
  ['reset api --host a --key=', '--key is empty'],
  ['isolate api --host a --key k', 'isolate does not take --key'],
  ['pause api --host a', 'Write: pause NAME 30s'],
  ['pause api 30 --host a', 'with a unit, such as 500ms, 30s'],
  ['pause api 5months --host a', 'with a unit'],
  ['override api 500 --host a', 'A setting is written like limit=500, not 500'],
  ['override api limit=1 limit=2 --host a', 'limit=2 repeats a setting'],
  ['override api limit=1 --for 0s --host a', '--for must be a time above 0'],
])('%s is a usage error', async ([line, message]) => {
  const variables = line.includes('--host') ? { POLLY_DIRECTORY: scratchDirectory() } : {};
  expect(await polly(line, variables)).toEqual({ code: 2, stdout: '', stderr: expect.stringContaining(message) });
});

test('two scopes in the environment are ambiguous', async () => {
  const { code, stderr } = await polly('status', { POLLY_HOST: 'a', POLLY_REDIS_URL: 'redis://127.0.0.1:1' });
  expect([code, stderr]).toEqual([2, expect.stringContaining('are both set')]);
});

test.for(['status', 'isolate payments'])('%s in a mistyped scope fails, and creates nothing', async (line) => {
  const directory = scratchDirectory();
  const { code, stderr } = await polly(line, { POLLY_HOST: 'chekout', POLLY_DIRECTORY: directory });
  expect([code, stderr]).toEqual([1, expect.stringContaining('Host scope chekout holds nothing')]);
  expect(readdirSync(directory)).toEqual([]);
});

test('check accepts a good file, and names the field and the rule in a bad one', async () => {
  const file = join(scratchDirectory(), 'policies.json');
  writeFileSync(file, '\ufeff{ "payments": { "timeoutMs": "500" } }\r\n');
  expect(await polly(['check', file])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('is valid: 1 pipeline'),
  });
  writeFileSync(file, '{ "payments": { "retry": { "maxAttempts": -1 } } }');
  expect(await polly(['check', file])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('payments.retry.maxAttempts must be'),
  });
});

describe.runIf(isInstalled('redis-server'))('on Redis', () => {
  const password = 'hunter2';

  async function serverWithACircuit(serverOptions) {
    const server = await startRedis({ password, ...serverOptions });
    const scope = new RedisScope({ url: server.url, password, prefix: 'shop:', tls: serverOptions?.tls.client });
    onTestFinished(() => scope.close().finally(() => server.stop()));
    await new CircuitBreakerPolicy({ name: 'payments', scope }).isolate();
    return server;
  }

  test.runIf(isInstalled('openssl', 'version'))(
    'the URL and the TLS settings may come from the environment',
    async () => {
      const directory = scratchDirectory();
      const server = await serverWithACircuit({ tls: makeCertificates(directory) });
      const { stdout } = await polly('status', {
        REDIS_URL: server.url,
        POLLY_REDIS_PASSWORD: password,
        POLLY_REDIS_PREFIX: 'shop:',
        POLLY_REDIS_TLS_CA: readFileSync(join(directory, 'ca.crt'), 'utf8'),
        POLLY_REDIS_TLS_CERT: join(directory, 'leaf.crt'),
        POLLY_REDIS_TLS_KEY: join(directory, 'leaf.key'),
      });
      expect(stdout).toMatch(/payments +ISOLATED/);
    },
  );

  test('a private key that is not PEM text is not printed', async () => {
    const key = Buffer.from('-----BEGIN PRIVATE KEY-----').toString('base64');
    const { code, stderr } = await polly('status --redis rediss://127.0.0.1:1', { POLLY_REDIS_TLS_KEY: key });
    expect([code, stderr.includes(key)]).toEqual([1, false]);
    expect(stderr).toMatch(/--tls-key, or its variable, is neither PEM text nor a file/);
  });

  test('no outcome prints the password', async () => {
    const server = await serverWithACircuit();
    const url = server.url.replace('//', `//:${password}@`);
    const results = await Promise.all([
      polly(['status', '--redis', url, '--prefix', 'shop:']),
      polly(['status', '--redis', url]),
      polly(['status', url, '--redis', url, '--prefix', 'shop:']),
      polly(['isolate', url, '--redis', url, '--prefix', 'shop:']),
      polly(['status', '--redis', `${url}:port`]),
      polly([url]),
      polly(['status', '--redis', url.replace(password, `${password}x`)]),
    ]);
    await server.kill();
    results.push(await polly(['isolate', 'payments', '--redis', url]));
    expect(results.map(({ code }) => code)).toEqual([0, 1, 1, 1, 1, 2, 3, 3]);
    expect(JSON.stringify(results)).not.toContain(password);
  });
});
