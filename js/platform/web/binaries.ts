// Browsers and edge runtimes have only the WebAssembly engine.
import type { AddonSearch } from '../addon-search.js';

export { default as compileBasicWasm } from '#wasm/basic';
export { default as compileExtendedWasm } from '#wasm/extended';

export function requestedEngine(): undefined {}

export function findAddon(): AddonSearch {
  return {
    absence: 'this is its build for browsers and edge runtimes. Run the code in Node.js, or leave out the scope.',
  };
}
