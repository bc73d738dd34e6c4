import { execFile } from 'node:child_process';
import { cpSync, existsSync, mkdtempSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { inject } from 'vitest';
import { root } from '../../scripts/entries.mjs';

/** Runs a program to its end, and resolves with `{ stdout, stderr }`. A failure's message holds both. */
export async function run(program, args, cwd) {
  try {
    return await promisify(execFile)(program, args, { cwd, maxBuffer: 2 ** 26 });
  } catch (error) {
    error.message += error.stdout ?? '';
    throw error;
  }
}

export function npm(args, cwd) {
  // On Windows `npm` is a batch file, which only a shell can start.
  const cli = process.env.npm_execpath;
  return cli ? run(process.execPath, [cli, ...args], cwd) : run('npm', args, cwd);
}

/** A new empty folder, removed when the run ends. */
export function scratchDirectory() {
  return mkdtempSync(join(inject('runDirectory'), 'scratch-'));
}

/** Runs `npm pack` in `directory`, and resolves with the tarball's path. */
export async function pack(directory) {
  const destination = scratchDirectory();
  const { stdout } = await npm(['pack', '--pack-destination', destination], directory);
  return join(destination, stdout.trim().split('\n').at(-1));
}

/** The path of a tarball of the current build, packed when the first test of a run asks for it. */
export async function packedTarball() {
  const tarball = join(inject('runDirectory'), 'polly-native.tgz');
  if (existsSync(tarball)) return tarball;
  // Packing a copy without `prepare` leaves dist/ alone while other tests use it. npm 10 would run that script
  // even with --ignore-scripts.
  const copy = scratchDirectory();
  const manifest = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
  delete manifest.scripts.prepare;
  writeFileSync(join(copy, 'package.json'), JSON.stringify(manifest));
  for (const path of manifest.files.filter((pattern) => !pattern.startsWith('!'))) {
    cpSync(join(root, path), join(copy, path), { recursive: true });
  }
  renameSync(await pack(copy), tarball);
  return tarball;
}

/**
 * Installs `spec` (a tarball or a git URL) as `name` into an empty project, by the README's drop-in recipe.
 * The project's `require` and `import` load from it into this process; `node` starts a new process in it.
 */
export async function install(spec, { name = 'polly-native', dependencies, npmFlags = [] } = {}) {
  const directory = scratchDirectory();
  const write = (file, text) => writeFileSync(join(directory, file), text);
  const manifest = { dependencies: { ...dependencies, [name]: spec }, overrides: { [name]: `$${name}` } };
  write('package.json', JSON.stringify(manifest));
  await npm(['install', '--no-audit', '--no-fund', ...npmFlags], directory);
  return {
    directory,
    packageDirectory: join(directory, 'node_modules', name),
    write,
    node: (...args) => run(process.execPath, args, directory),
    require: createRequire(join(directory, 'package.json')),
    import(specifier) {
      const file = `${specifier.replace(/\W/g, '-')}.mjs`;
      write(file, `export * from ${JSON.stringify(specifier)};`);
      return import(pathToFileURL(join(directory, file)).href);
    },
  };
}

/**
 * An empty project with the current build installed from its tarball, with no use of the network.
 *
 * @example
 * const project = await installTarball();
 * const builds = [await project.import('polly-native/async'), project.require('polly-native/async')];
 */
export async function installTarball({ npmFlags = [], ...options } = {}) {
  return install(`file:${await packedTarball()}`, { ...options, npmFlags: ['--offline', ...npmFlags] });
}
