import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { root } from '../../scripts/entries.mjs';
import { run, scratchDirectory } from '../support/tarball.mjs';

/** Links a library that refers to each of `functions`, and checks it. */
async function check(...functions) {
  const directory = scratchDirectory();
  const declarations = functions.map((name) => `void ${name}(void);`).join('\n');
  writeFileSync(join(directory, 'library.c'), `${declarations}\nvoid (*used[])(void) = { ${functions} };`);
  await run('cc', ['-shared', '-fPIC', '-fno-builtin', 'library.c', '-o', 'library.so'], directory);
  return run(process.execPath, [join(root, 'scripts/platforms/check-glibc.mjs'), 'library.so'], directory);
}

describe.runIf(process.report.getReport().header.glibcVersionRuntime)('the check of glibc versions', () => {
  test("passes old functions and Node's own", async () => {
    const { stdout } = await check('malloc', 'clock_gettime', 'napi_create_object');
    expect(stdout).toBe('library.so needs nothing newer than glibc 2.17.\n');
  });

  test('names a newer function', async () => {
    await expect(check('malloc', 'getrandom')).rejects.toThrow(/It needs getrandom@GLIBC_2\.25\n/);
  });

  test('names a function that the linker did not find', async () => {
    await expect(check('malloc', 'from_the_future')).rejects.toThrow(/It needs from_the_future\n/);
  });
});
