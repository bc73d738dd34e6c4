import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import ts from 'typescript';
import { expect, test } from 'vitest';
import { dist, entries, root } from '../../scripts/entries.mjs';

/** The page's TypeScript blocks, each padded so that its line numbers are the page's. */
function samplesOf(page, markdown) {
  return [...markdown.matchAll(/^ *```(?:ts|typescript)\b.*\n([\s\S]*?)^ *```/gm)].map((block, index) => ({
    page,
    // Never written. It is inside the package, so that `polly-native` resolves as it does for a user.
    file: join(root, `${page.replaceAll('/', '-')}.${index}.mts`).replaceAll('\\', '/'),
    code: '\n'.repeat(markdown.slice(0, block.index).split('\n').length) + block[1],
  }));
}

const pages = ['.', 'docs', 'docs/guides', 'docs/reference', 'docs/internals']
  .filter((folder) => ts.sys.directoryExists(join(root, folder)))
  .flatMap((folder) => readdirSync(join(root, folder)).map((file) => `${folder}/${file}`.replace('./', '')))
  .filter((page) => page.endsWith('.md'));
const wrongPage = "Text\n```ts\nimport { RetryPolicy } from 'polly-native';\nnew RetryPolicy({ tries: 3 });\n```\n";
const samples = [
  ...pages.flatMap((page) => samplesOf(page, readFileSync(join(root, page), 'utf8'))),
  ...samplesOf('wrong', wrongPage),
];
const declarations = Object.keys(entries).map((name) => join(name === 'index' ? root : dist, `${name}.d.ts`));

const options = {
  strict: true,
  // NestJS needs them.
  experimentalDecorators: true,
  target: ts.ScriptTarget.ES2023,
  module: ts.ModuleKind.NodeNext,
  lib: ['lib.es2023.d.ts'],
  types: ['node'],
  paths: { 'polly-ts-core': [join(root, 'index.d.ts')] },
};
const host = ts.createCompilerHost(options);
host.getCurrentDirectory = () => root;
host.readFile = (path) => samples.find(({ file }) => file === path)?.code ?? ts.sys.readFile(path);
const program = ts.createProgram([...declarations, ...samples.map(({ file }) => file)], options, host);

function problemsIn(path) {
  const file = program.getSourceFile(path);
  return [...program.getSyntacticDiagnostics(file), ...program.getSemanticDiagnostics(file)].map(
    ({ start, messageText }) =>
      `line ${file.getLineAndCharacterOfPosition(start).line + 1}: ${ts.flattenDiagnosticMessageText(messageText, ' ')}`,
  );
}

const problemsOn = (name) => samples.filter(({ page }) => page === name).flatMap(({ file }) => problemsIn(file));

test.for(declarations)('%s compiles without skipLibCheck', (path) => {
  expect(problemsIn(path)).toEqual([]);
});

test.for(pages)('each TypeScript sample in %s compiles as a module of its own', (page) => {
  expect(problemsOn(page)).toEqual([]);
});

test('a wrong sample is reported with its line', () => {
  expect(problemsOn('wrong')).toEqual([expect.stringMatching(/^line 4: .*'tries'/)]);
});
