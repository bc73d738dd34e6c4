// Finds the engine's two builds when the package runs from its own folder.
import { join } from 'node:path';
import { type AddonSearch, loadFirst, platformNames } from './addon-search.js';

export { requestedEngine } from './addon-search.js';

/** A compiled `WebAssembly.Module`. */
export type WasmModule = object;

/** File tracers, which choose what a deployment holds, follow only a package name that is written out. */
const PACKAGES: Record<string, () => string> = {
  'darwin-arm64': () => require.resolve('polly-native-darwin-arm64'),
  'darwin-x64': () => require.resolve('polly-native-darwin-x64'),
  'linux-arm64-gnu': () => require.resolve('polly-native-linux-arm64-gnu'),
  'linux-arm64-musl': () => require.resolve('polly-native-linux-arm64-musl'),
  'linux-x64-gnu': () => require.resolve('polly-native-linux-x64-gnu'),
  'linux-x64-musl': () => require.resolve('polly-native-linux-x64-musl'),
  'win32-x64-msvc': () => require.resolve('polly-native-win32-x64-msvc'),
};

/** Loads the binary built beside this file, or else the one in this platform's package. */
export function findAddon(): AddonSearch {
  const loaders = platformNames().flatMap((platform) => {
    const beside = join(__dirname, `polly-native.${platform}.node`);
    const resolvePackage = PACKAGES[platform];
    return [() => require(beside), ...(resolvePackage ? [() => require(resolvePackage())] : [])];
  });
  return loadFirst(
    loaders,
    'Install it with its optional dependencies. Or, on this platform and with Rust, run "npm install && npm pack" in ' +
      'a checkout of polly-native, and install that tarball.',
  );
}

// Each module's bytes are in a file of their own, which a process with the addon never reads.
export const compileBasicWasm = (): WasmModule => require('./wasm/basic.js')();
export const compileExtendedWasm = (): WasmModule => require('./wasm/extended.js')();
