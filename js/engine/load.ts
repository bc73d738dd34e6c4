// Chooses the engine: the addon wherever it can be loaded, and otherwise the same Rust as WebAssembly.
import type * as Native from '../../dist/binding.js';
import { ScopeError } from '../common/errors.js';
import { compileBasicWasm, findAddon, requestedEngine } from '../platform/binaries.js';
import { emitWarning } from '../platform/index.js';
import { type Binding, bindWasm } from './wasm.js';

export type { Native };

type Addon = typeof Native;

function bindAddon(addon: Addon): Binding {
  // Rust keeps the array's address, so the array has a buffer from the start: V8 may move a small array when it first
  // needs one.
  const operands = new Float64Array(new ArrayBuffer(addon.operandCount() * Float64Array.BYTES_PER_ELEMENT));
  return { operands, run: addon.bindOperands(operands), own: (handle) => new addon.HandleOwner(handle) };
}

/** Takes the addon's place, so that opening a scope fails and its state never becomes local. */
function refusingAddon(absence: string): Addon {
  const refuse = (): never => {
    throw new ScopeError(`A scope needs the native addon of polly-native, but ${absence}`, 'Scope');
  };
  return new Proxy({} as Addon, { get: refuse });
}

function loadWasm(absence: string): Binding {
  try {
    return bindWasm(compileBasicWasm());
  } catch (cause) {
    throw new Error(`polly-native cannot start WebAssembly (${(cause as Error).message}), and ${absence}`, { cause });
  }
}

function load(): { name: 'native' | 'wasm'; addon: Addon; binding: Binding } {
  const requested = requestedEngine();
  const found = requested === 'wasm' ? { absence: 'POLLY_ENGINE is "wasm". Unset that variable.' } : findAddon();
  if ('addon' in found)
    return { name: 'native', addon: found.addon as Addon, binding: bindAddon(found.addon as Addon) };
  const { absence } = found;
  if (requested === 'native') throw new Error(`POLLY_ENGINE asks polly-native for its addon, but ${absence}`);
  if ('isUnloadable' in found) emitWarning(`polly-native runs on WebAssembly, since ${absence}`, 'POLLY_NO_ADDON');
  return { name: 'wasm', addon: refusingAddon(absence), binding: loadWasm(absence) };
}

const { name, addon, binding } = load();

/** Which build of the Rust cores is running. Both decide alike, but only `'native'` has scopes. */
export const engine: 'native' | 'wasm' = name;

/** The addon. On WebAssembly, any use of it throws a `ScopeError` with the remedy. */
export const native: Addon = addon;

export const operands: Binding['operands'] = binding.operands;
export const run: Binding['run'] = binding.run;
export const own: Binding['own'] = binding.own;
