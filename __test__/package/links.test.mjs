import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { installTarball } from '../support/tarball.mjs';

const proseOf = (file) => readFileSync(file, 'utf8').replace(/^```.*?^```$/gms, '');

/** As GitHub makes them. */
function anchorsOf(file) {
  const headings = [...proseOf(file).matchAll(/^#+ (.*)$/gm)];
  return headings.map(([, text]) =>
    text
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );
}

test('every link in the README and the docs works from the installed package', async () => {
  const { packageDirectory } = await installTarball();
  const docs = readdirSync(join(packageDirectory, 'docs'), { recursive: true }).filter((name) => name.endsWith('.md'));
  const links = ['README.md', ...docs.map((name) => join('docs', name))].flatMap((page) => {
    const file = join(packageDirectory, page);
    return [
      ...proseOf(file)
        .replace(/`.*?`/g, '')
        .matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g),
    ].map(([text, path, anchor]) => {
      const target = path ? join(dirname(file), path) : file;
      return { page, text, works: existsSync(target) && (!anchor || anchorsOf(target).includes(anchor)) };
    });
  });
  expect(links.length).toBeGreaterThan(100);
  expect(links.filter(({ works }) => !works)).toEqual([]);
});
