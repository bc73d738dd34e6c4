// A program that was written for a release still loads, compiles and behaves on the current build.
import { cpSync, readFileSync, symlinkSync } from 'node:fs';
import { join, relative } from 'node:path';
import ts from 'typescript';
import { describe, expect, test, vi } from 'vitest';
import { ownServer } from '../../support/redis-scopes.mjs';
import { run, scratchDirectory } from '../../support/tarball.mjs';
import { current, entryPoints, programOn, projectOn, readFrom, releases } from './builds.mjs';
import { COMPILER_OPTIONS, typeComparer } from './compare-types.mjs';

/** The release's tests that are not run again: they check packaging or private formats, or the other files here cover them. */
const SKIPPED_FOLDERS = ['package', 'hostile', 'scopes', 'redis', 'releases'];
/** Titles of the release's tests that a compatible build may fail. Each needs its reason. */
const SKIPPED_TITLES = [
  // A new export is no break.
  'exports the documented names and no other',
  // Its readings vary by more than its bound. The current tests average them, and keep the bound.
  'resident memory levels off',
];
/** Tests that expect a result which has since been corrected. Each has a successor among the current tests. */
const CORRECTED_TITLES = [
  // The default attempt limit ended a request that could not be retried, and so any long upload.
  'a POST that the server commits and then stalls on is written once',
  // The clients whose IPv6 address embeds an IPv4 one all shared one key.
  'the peer ::(192.0.2.1|ffff:1) with the prefix 56',
  // Prometheus went on showing a gauge's last value for ever, such as an open circuit. Each now ends with a neutral one.
  'undoing silences present, dropped and future members',
];
/** Members that a release marked `@internal`, and so left out of its types and its docs. */
const INTERNAL_MEMBER = /new (KeyedPolicy\(\)\.onCreate|RedisScope\(\)\.rejectsInOutage) is/;

async function listMembers(build, specifiers) {
  const { stdout } = await run(process.execPath, [programOn(build, 'list-members.mjs'), ...specifiers]);
  return JSON.parse(stdout);
}

/** The declaration file that TypeScript finds for a program on the build. */
function declarationFile(build, specifier, moduleKind) {
  const importer = join(projectOn(build), 'program.ts');
  const found = ts.resolveModuleName(specifier, importer, COMPILER_OPTIONS, ts.sys, undefined, undefined, moduleKind);
  expect(found.resolvedModule?.extension, `the types of ${specifier}`).toMatch(/^\.d\./);
  return found.resolvedModule.resolvedFileName;
}

/** A copy of the release's source and tests, in which the current package's files replace the release's. */
function withCurrentPackage(release) {
  const copy = scratchDirectory();
  const filter = (path) => !['dist', 'node_modules'].includes(relative(release.directory, path));
  cpSync(release.directory, copy, { recursive: true, filter });
  symlinkSync(join(release.directory, 'node_modules'), join(copy, 'node_modules'), 'junction');
  const published = JSON.parse(readFrom(current, 'package.json')).files.filter((path) => !path.startsWith('!'));
  // The release's tests read its own pages and run its own examples.
  for (const path of [
    'package.json',
    ...published.filter((path) => !['README.md', 'docs', 'examples'].includes(path)),
  ]) {
    cpSync(join(current.directory, path), join(copy, path), { recursive: true });
  }
  return copy;
}

describe.for(releases)('release $version', (release) => {
  const specifiers = entryPoints(release);

  test('every export and public member is still there, by import and by require', async () => {
    vi.stubEnv('REDIS_URL', (await ownServer()).url);
    const released = await listMembers(release, specifiers);
    const kept = new Set(await listMembers(current, specifiers));
    expect(released).toContain('require polly-native: new RetryPolicy().onRetry is function');
    expect(released.filter((line) => !kept.has(line) && !INTERNAL_MEMBER.test(line))).toEqual([]);
  });

  test.for([
    ['import', ts.ModuleKind.ESNext],
    ['require', ts.ModuleKind.CommonJS],
  ])('the types by %s accept and promise all that they did', ([, moduleKind]) => {
    const pairs = specifiers.map((specifier) =>
      [release, current].map((build) => declarationFile(build, specifier, moduleKind)),
    );
    const compare = typeComparer(pairs.flat());
    const breaks = pairs.flatMap((files, index) => compare(...files).map((text) => `${specifiers[index]}: ${text}`));
    expect(breaks).toEqual([]);
  });

  test("the release's own tests of behaviour pass", { timeout: 900_000 }, async () => {
    const copy = withCurrentPackage(release);
    const report = join(copy, 'report.json');
    const args = [
      ['node_modules/vitest/vitest.mjs', 'run', '--reporter=dot', '--reporter=json', `--outputFile.json=${report}`],
      SKIPPED_FOLDERS.map((folder) => `--exclude=__test__/**/${folder}/**`),
      `--testNamePattern=^(?!.*(${[...SKIPPED_TITLES, ...CORRECTED_TITLES].join('|')}))`,
    ];
    await run(process.execPath, args.flat(), copy);
    const { numFailedTests, numPassedTests } = JSON.parse(readFileSync(report, 'utf8'));
    expect(numFailedTests).toBe(0);
    expect(numPassedTests).toBeGreaterThan(1000);
  });
});
