// Finds the engine's two builds from inside a bundle for Node, which holds the WebAssembly but cannot hold the addon.
import { isAbsolute } from 'node:path';
import { type AddonSearch, loadFirst, platformNames } from '../addon-search.js';
import { requireBuiltin, requireFrom } from './require.js';

export { default as compileBasicWasm } from '#wasm/basic';
export { default as compileExtendedWasm } from '#wasm/extended';
export { requestedEngine } from '../addon-search.js';

/** The build puts this package's version here. */
declare const POLLY_VERSION: string;

/** The names under which this package is installed. */
const OWN_NAMES = ['polly-native', 'polly-ts-core'];

/**
 * The files from which to search: the bundle, where its format tells its path, and the program's main file. The working
 * directory is left out, since anyone may have put a binary there.
 */
function startingPoints(): string[] {
  const { existsSync, realpathSync } = requireBuiltin<typeof import('node:fs')>('node:fs');
  const paths = [typeof __filename === 'string' ? __filename : '', process.argv[1] ?? ''];
  return paths.filter(isAbsolute).map((path) => (existsSync(path) ? realpathSync(path) : path));
}

function loadFromPackage(load: NodeJS.Require, packageName: string, file: string): unknown {
  const manifest = load.resolve(`${packageName}/package.json`);
  const { version } = load(manifest);
  // Another version numbers its operations differently.
  if (version !== POLLY_VERSION) throw new Error(`${packageName} is ${version}, and the bundle has ${POLLY_VERSION}`);
  return requireFrom(manifest)(file);
}

function loadersFrom(start: string, platform: string): (() => unknown)[] {
  const load = requireFrom(start);
  const binary = `polly-native.${platform}.node`;
  return [
    () => load(`./${binary}`),
    ...OWN_NAMES.map((name) => () => loadFromPackage(load, name, `./dist/${binary}`)),
    () => loadFromPackage(load, `polly-native-${platform}`, `./${binary}`),
  ];
}

/** Loads a binary that lies beside the bundle, or in a `node_modules` above it. */
export function findAddon(): AddonSearch {
  return loadFirst(
    startingPoints().flatMap((start) => platformNames().flatMap((platform) => loadersFrom(start, platform))),
    'A bundle does not hold the addon: mark the package external (in Next.js, list it in serverExternalPackages), or ' +
      'copy its .node file beside the bundle.',
  );
}
