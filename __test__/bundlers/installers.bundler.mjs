// The recipes of docs/reference/installing.md, with each package manager, from a tarball and from a registry.
import { createHash } from 'node:crypto';
import { copyFileSync, cpSync, readdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { root } from '../../scripts/entries.mjs';
import { npm, pack, packedTarball, run, scratchDirectory } from '../support/tarball.mjs';
import { requireTool, serve } from './support.mjs';

const readManifest = (directory) => JSON.parse(readFileSync(join(directory, 'package.json'), 'utf8'));
const writeManifest = (directory, manifest) => writeFileSync(join(directory, 'package.json'), JSON.stringify(manifest));
const published = async (directory) => ({
  manifest: readManifest(directory),
  bytes: readFileSync(await pack(directory)),
});

/** The packages as the release workflow publishes them, and a library that depends on polly-ts-core. */
async function packAll() {
  const [unpacked, library, platforms] = [scratchDirectory(), scratchDirectory(), scratchDirectory()];
  await run('tar', ['-xzf', await packedTarball(), '--strip-components=1'], unpacked);
  cpSync(join(root, 'npm'), platforms, { recursive: true });
  const binary = readdirSync(join(unpacked, 'dist')).find((name) => name.endsWith('.node'));
  renameSync(join(unpacked, 'dist', binary), join(platforms, binary.split('.')[1], binary));
  const folders = readdirSync(platforms).map((name) => join(platforms, name));
  const optionalDependencies = Object.fromEntries(folders.map(readManifest).map((it) => [it.name, it.version]));
  writeManifest(unpacked, { ...readManifest(unpacked), optionalDependencies });
  writeManifest(library, { name: 'library', version: '1.0.0', dependencies: { 'polly-ts-core': '0.1.1' } });
  writeFileSync(join(library, 'index.js'), "module.exports = require('polly-ts-core');");
  return Promise.all([unpacked, library, ...folders].map(published));
}

const packages = await packAll();

function serveRegistry() {
  return serve(({ url, headers }, response) => {
    const [, name, file] = url.split('/');
    const { manifest, bytes } = packages.find((it) => it.manifest.name === name) ?? {};
    if (manifest === undefined) return response.writeHead(404).end('{}');
    if (file !== undefined) return response.end(bytes);
    const { version } = manifest;
    const shasum = createHash('sha1').update(bytes).digest('hex');
    const dist = { shasum, tarball: `http://${headers.host}/${name}/-/${name}-${version}.tgz` };
    response.setHeader('content-type', 'application/json');
    response.end(
      JSON.stringify({ name, 'dist-tags': { latest: version }, versions: { [version]: { ...manifest, dist } } }),
    );
  });
}

function runTool(name, file, args, directory) {
  const folder = join(dirname(requireTool.resolve('./package.json')), 'node_modules', name);
  return run(process.execPath, [join(folder, 'bin', file), ...args], directory);
}

const MANAGERS = {
  npm: {
    override: () => ({ overrides: { 'polly-ts-core': '$polly-ts-core' } }),
    omitOptional: '--omit=optional',
    install: (args, cache, directory) =>
      npm(['install', '--no-audit', '--no-update-notifier', `--cache=${cache}`, ...args], directory),
  },
  pnpm: {
    override: (spec) => ({ pnpm: { overrides: { 'polly-ts-core': spec } } }),
    omitOptional: '--no-optional',
    install: (args, cache, directory) =>
      runTool('pnpm', 'pnpm.cjs', ['install', `--store-dir=${cache}`, `--cache-dir=${cache}`, ...args], directory),
  },
  yarn: {
    override: (spec) => ({ resolutions: { 'polly-ts-core': spec } }),
    omitOptional: '--ignore-optional',
    install: (args, cache, directory) =>
      runTool('yarn', 'yarn.js', ['install', `--cache-folder=${cache}`, ...args], directory),
  },
};

describe.for(Object.keys(MANAGERS))('%s', (name) => {
  const { override, omitOptional, install } = MANAGERS[name];

  async function installAndPrint(manifest, expression, ...flags) {
    const [directory, registry] = [scratchDirectory(), await serveRegistry()];
    copyFileSync(await packedTarball(), join(directory, 'polly-native.tgz'));
    writeManifest(directory, { private: true, ...manifest });
    writeFileSync(join(directory, '.yarnrc'), `registry "${registry}"\ndisable-self-update-check true\n`);
    await install([`--registry=${registry}`, '--ignore-scripts', ...flags], scratchDirectory(), directory);
    return (await run(process.execPath, ['-p', expression], directory)).stdout.trim();
  }

  const ownName = (spec, ...flags) =>
    installAndPrint({ dependencies: { 'polly-native': spec } }, "require('polly-native').engine", ...flags);

  test.for(['file:polly-native.tgz', '^0.1.0'])('installs %s under its own name', async (spec) => {
    expect(await ownName(spec)).toBe('native');
  });

  test('gives WebAssembly with optional dependencies left out', async () => {
    expect(await ownName('^0.1.0', omitOptional)).toBe('wasm');
  });

  test.for(['file:polly-native.tgz', 'npm:polly-native@^0.1.0'])('replaces every polly-ts-core by %s', async (spec) => {
    const manifest = { dependencies: { library: '1.0.0', 'polly-ts-core': spec }, ...override(spec) };
    const expression = "[require('polly-ts-core').engine, require('library') === require('polly-ts-core')].join()";
    expect(await installAndPrint(manifest, expression)).toBe('native,true');
  });
});
