// Follows each guide as a new user would, in an empty folder with only the tarball. A block of code that begins with a
// file's name is saved, a block of commands is run, and a block of text is what the commands before it must print.
import { copyFileSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { root } from '../../scripts/entries.mjs';
import { startPostgres } from '../support/postgres.mjs';
import { startRedis } from '../support/redis.mjs';
import { packedTarball, run, scratchDirectory } from '../support/tarball.mjs';

const guides = join(root, 'docs/guides');
const { version } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));

afterEach(vi.unstubAllEnvs);

async function follow(page) {
  const directory = scratchDirectory();
  copyFileSync(await packedTarball(), join(directory, `polly-native-${version}.tgz`));
  const blocks = [...readFileSync(join(guides, page), 'utf8').matchAll(/^```(\w+)\n(.*?)^```$/gms)];
  expect(blocks.map(([, language]) => language)).toContain('text');
  let printed;
  for (const [, language, text] of blocks) {
    if (language === 'sh') printed = (await run('sh', ['-ec', text], directory)).stdout;
    else if (language === 'text') expect(printed).toContain(text);
    else writeFileSync(join(directory, /^\/\/ ([\w.-]+)\n/.exec(text)[1]), text);
  }
}

async function provide(variable, server) {
  onTestFinished(() => server.stop());
  vi.stubEnv(variable, server.url);
}

test.for(readdirSync(guides))('%s works as written', async (page) => {
  vi.stubEnv('NO_COLOR', '1');
  vi.stubEnv('FORCE_COLOR', undefined);
  vi.stubEnv('REDIS_URL', undefined);
  if (page === 'axios-pool-nestjs.md') await provide('DATABASE_URL', await startPostgres());
  await follow(page);
});

test('provider-quota.md works on Redis too', async () => {
  await provide('REDIS_URL', await startRedis());
  await follow('provider-quota.md');
});
