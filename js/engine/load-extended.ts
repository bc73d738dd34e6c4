// Reaches the cores of limiters, bulkheads and caches. On WebAssembly they are a module of their own, and this file is
// its only importer, so a bundler leaves it out of a program that uses none of them.
import { compileExtendedWasm } from '../platform/binaries.js';
import { engine, operands, own, run } from './load.js';
import { type Binding, bindWasm } from './wasm.js';

const binding = engine === 'native' ? { own, run } : bindWasm(compileExtendedWasm(), operands);

export const runExtended: Binding['run'] = binding.run;
export const ownExtended: Binding['own'] = binding.own;
