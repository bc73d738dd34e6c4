// A registry's file, as people write it and as programs replace it.
import { execFile } from 'node:child_process';
import { mkdirSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { PolicyRegistry } from 'polly-native/config';
import { describe, expect, test, vi } from 'vitest';
import { watchWarnings } from '../http/support.mjs';
import { never } from '../support/calls.mjs';
import { scratchDirectory } from '../support/tarball.mjs';
import { fileWith, openFile } from './support.mjs';

const withTimeout = (timeoutMs) => JSON.stringify({ api: { timeoutMs, retry: false } }, null, 2);
const timeoutOf = async (registry) =>
  (
    await registry
      .get('api')
      .execute(never)
      .catch((error) => error)
  ).timeoutMs;
const next = (event) => new Promise((resolve) => event(resolve));
const runModule = (code, ...flags) =>
  promisify(execFile)(process.execPath, [...flags, '--input-type=module', '-e', code], { timeout: 60_000 });

describe('reading', () => {
  test.for([
    ['a byte-order mark', `\uFEFF${withTimeout(3)}`],
    ['CRLF and tabs', `${withTimeout(3).replaceAll('\n', '\r\n').replaceAll('  ', '\t')}\r\n\r\n`],
    ['numbers and flags as text', '{ "api": { "timeoutMs": " 3 ", "retry": "False" } }'],
    [
      'a choice in another case',
      '{ "api": { "timeoutMs": 3, "limiter": { "algorithm": " GCRA", "limit": 1, "periodMs": 1 } } }',
    ],
    ['null and empty text for a default', '{ "api": { "timeoutMs": 3e0, "limiter": null, "attemptTimeoutMs": "" } }'],
    [
      'a schema, and odd names',
      '{ "$schema": "a.json", "\\u0061pi": { "timeoutMs": 3 }, "__proto__": {}, "a//b": {} }',
    ],
  ])('takes %s', async ([, content]) => expect(await timeoutOf(openFile(fileWith(content)))).toBe(3));

  test('takes a URL', async () => expect(await timeoutOf(openFile(pathToFileURL(fileWith(withTimeout(3)))))).toBe(3));

  test.for([
    ['{\n  "api": {},\n  "api": {}\n}', 'line 3, column 3: "api" is given twice, first at line 2, column 3'],
    ['{\r\n  // ours\r\n  "api": {}\r\n}', 'line 2, column 3: JSON has no comments'],
    ['{ "api": { "timeoutMs": 5/* ms */ } }', 'line 1, column 25: JSON has no comments'],
    ['{\n  "api": {},\n}', 'line 2, column 12: JSON allows no trailing comma before }'],
    ["{ 'api': {} }", 'line 1, column 3: JSON needs straight double quotes'],
    ['{ “api”: {} }', 'line 1, column 3: JSON needs straight double quotes'],
    ['{ api: {} }', 'line 1, column 3: Expected a name in double quotes, but found api'],
    ['{ "a": {}\n  "b": {} }', 'line 2, column 3: Expected a comma or }, but found "b"'],
    ['{\u00a0"api": {} }', 'line 1, column 2: Expected a name in double quotes, but found U+00A0'],
    ['{ "api": { "timeoutMs": 5s } }', 'line 1, column 25: Expected a value'],
    ['{ "$schema": "C:\\policies" }', 'line 1, column 14: This text has a tab, or a backslash'],
    ['{ "api": { "timeoutMs": 5', 'line 1, column 26: The file ends too early'],
    ['{ "api": { "timeoutMs": Infinity } }', 'line 1, column 25: JSON needs "Infinity" in double quotes'],
    ['{}\n{}', 'line 2, column 1: Expected the end of the file'],
    ['<<<<<<< HEAD\n{}', 'line 1, column 1: A merge conflict'],
    [' \n', 'The file is empty'],
    ['['.repeat(100_000), 'line 1, column 34: Values are nested more than 32 deep'],
    [Buffer.from('\uFEFF{}', 'utf16le'), 'The file is UTF-16'],
    [Buffer.from('{}', 'utf16le').swap16(), 'The file is UTF-16'],
    [Buffer.from('{\n"café": {} }', 'latin1'), 'line 2: A character is not valid UTF-8'],
    [`{}${' '.repeat(2 ** 20)}`, 'The file has 1048578 bytes, and the limit is 1 MiB'],
    ['[]', 'The settings must be an object of pipelines by name'],
    ['{ "api": { "timeout": 5 } }', 'api.timeout is an unknown field. Did you mean "timeoutMs"?'],
    [
      '{ "api": { "retry": { "retries": 5 } } }',
      'api.retry.retries is an unknown field. The fields here are maxAttempts, backoff',
    ],
    ['{ "a.b": { "timeoutMs": -1 } }', '"a.b".timeoutMs must be a number of at least 0, but is -1'],
    ['{ "api": { "timeoutMs": "30s" } }', 'api.timeoutMs must be a number of at least 0, in digits with no unit'],
    ['{ "api": { "timeoutMs": "30.000" } }', 'api.timeoutMs must be written without quotes, or with no dot'],
    ['{ "api": { "retry": 3 } }', 'api.retry must be an object, true or false, but is 3'],
    ['{ "api": { "limiter": { "algorithm": "gcra", "limit": 1 } } }', 'api.limiter.periodMs is required'],
    ['{ "api": { "bulkhead": { "adaptive": { "min": 9, "max": 2 } } } }', 'api.bulkhead: adaptive.min must be at most'],
    ['{ "api": { "hedging": { "delayMs": 0, "maxHedges": 500000 } } }', 'api.hedging: maxHedges must be at most'],
  ])('refuses case %#, and names the cause and the place', ([content, message]) => {
    const file = fileWith(content);
    expect(() => openFile(file)).toThrow(`${file}: ${message}`);
  });

  test('refuses a missing file, a directory, and both or neither of file and config', () => {
    const directory = scratchDirectory();
    expect(() => openFile(join(directory, 'none.json'))).toThrow(expect.objectContaining({ code: 'ENOENT' }));
    expect(() => openFile(directory)).toThrow('not a regular file');
    for (const options of [{}, { file: 'a.json', config: {} }]) {
      expect(() => new PolicyRegistry(options)).toThrow('needs either file or config');
    }
  });
});

describe('watching', () => {
  const SAVES = {
    'a write in place': writeFileSync,
    'a rename': (file, content) => {
      writeFileSync(`${file}.tmp`, content);
      renameSync(`${file}.tmp`, file);
    },
    'a new directory': (file, content) => {
      rmSync(dirname(file), { recursive: true });
      mkdirSync(dirname(file));
      writeFileSync(file, content);
    },
  };

  test.for(Object.keys(SAVES))('follows %s, at once after the start and again', async (kind) => {
    const file = fileWith(withTimeout(1));
    const registry = openFile(file);
    for (const timeoutMs of [2, 3]) {
      SAVES[kind](file, withTimeout(timeoutMs));
      expect(await next(registry.onReload)).toEqual({ added: [], changed: ['api'], removed: [] });
      expect(await timeoutOf(registry)).toBe(timeoutMs);
    }
  });

  test.skipIf(process.platform === 'win32')("follows a ConfigMap's symlink swap", async () => {
    const directory = scratchDirectory();
    const publish = (version) => {
      mkdirSync(join(directory, `..${version}`));
      writeFileSync(join(directory, `..${version}`, 'policies.json'), withTimeout(version));
      symlinkSync(`..${version}`, join(directory, '..data_tmp'));
      renameSync(join(directory, '..data_tmp'), join(directory, '..data'));
      rmSync(join(directory, `..${version - 1}`), { recursive: true, force: true });
    };
    publish(1);
    symlinkSync('..data/policies.json', join(directory, 'policies.json'));
    const registry = openFile(join(directory, 'policies.json'));
    for (const version of [2, 3]) {
      publish(version);
      await next(registry.onReload);
      expect(await timeoutOf(registry)).toBe(version);
    }
  });

  test('reports a half-written and a missing file once each, keeps its settings, and loads the next save', async () => {
    const file = fileWith(withTimeout(1));
    const [registry, errors] = [openFile(file), []];
    registry.onError(({ message }) => errors.push(message));
    writeFileSync(file, withTimeout(2).slice(0, -1));
    await next(registry.onError);
    await sleep(600);
    rmSync(file);
    await next(registry.onError);
    expect(await timeoutOf(registry)).toBe(1);
    writeFileSync(file, withTimeout(3));
    await next(registry.onReload);
    expect(await timeoutOf(registry)).toBe(3);
    expect(errors).toEqual([expect.stringContaining('ends too early'), expect.stringContaining('ENOENT')]);
  });

  test('warns of a refused file if nobody listens, and stops at close', async () => {
    const warnings = watchWarnings();
    const file = fileWith(withTimeout(1));
    const [closed, open] = [openFile(file), openFile(file)];
    closed.close();
    writeFileSync(file, withTimeout(-1));
    await vi.waitFor(() => expect(warnings).toEqual([expect.stringContaining('api.timeoutMs must be')]), 20_000);
    writeFileSync(file, withTimeout(2));
    await next(open.onReload);
    expect(await timeoutOf(closed)).toBe(1);
  });

  describe('a file of 1,000 pipelines', () => {
    const many = (timeoutMs) => ({
      ...JSON.parse(withTimeout(timeoutMs)),
      ...Object.fromEntries(Array.from({ length: 999 }, (_, index) => [`other-${index}`, { timeoutMs }])),
    });

    /** Saves the file, and resolves in the first turn of the event loop after the reload has begun. */
    async function beginReload(file, registry) {
      const [reloads, parse] = [[], vi.spyOn(JSON, 'parse')];
      registry.onReload(({ changed }) => reloads.push(changed.length));
      writeFileSync(file, JSON.stringify(many(2)));
      while (!parse.mock.calls.some(([text]) => text === '"other-998"')) await nextTurn();
      parse.mockRestore();
      return reloads;
    }

    test('is reloaded over many turns of the event loop, and takes effect at once', async () => {
      const file = fileWith(JSON.stringify(many(1)));
      const registry = openFile(file);
      const reloads = await beginReload(file, registry);
      const [during, reloaded] = [timeoutOf(registry), next(registry.onReload)];
      expect(reloads).toEqual([]);
      await reloaded;
      expect([await during, await timeoutOf(registry), reloads]).toEqual([1, 2, [1000]]);
    });

    test.for([
      ['an update', (registry) => registry.update(many(3)), 3, [1000]],
      ['close', (registry) => registry.close(), 1, []],
    ])('is not put in force after %s during its reload', async ([, interrupt, timeoutMs, expected]) => {
      const file = fileWith(JSON.stringify(many(1)));
      const registry = openFile(file);
      const reloads = await beginReload(file, registry);
      interrupt(registry);
      for (let turn = 0; turn < 2000; turn++) await nextTurn();
      expect([await timeoutOf(registry), reloads]).toEqual([timeoutMs, expected]);
    });
  });

  test('keeps no process alive', async () => {
    const { stdout } = await runModule(`
      import { PolicyRegistry } from 'polly-native/config';
      const registry = new PolicyRegistry({ file: ${JSON.stringify(fileWith(withTimeout(9000)))} });
      console.log(await registry.get('api').execute(() => new Promise((resolve) => setTimeout(resolve, 600, 'done'))));`);
    expect(stdout).toBe('done\n');
  });
});

test('the web build takes config, and explains why it takes no file', async () => {
  const { stdout } = await runModule(
    `import { PolicyRegistry } from 'polly-native/config';
     const registry = new PolicyRegistry({ config: { api: {} } });
     console.log(await registry.get('api').execute(() => 'ran'));
     try { new PolicyRegistry({ file: 'policies.json' }); } catch (error) { console.log(error.message); }`,
    '--conditions=module',
    '--conditions=browser',
  );
  expect(stdout).toMatch(/^ran\nA file needs Node\.js.*Pass config instead\n$/);
});
