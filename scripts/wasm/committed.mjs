// The committed WebAssembly modules, and the record of what they were built from.
import { createHash } from 'node:crypto';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { root } from '../entries.mjs';

/** The file of each module, by its name. src/engine/table.rs says which cores each one holds. */
export const MODULES = { basic: 'wasm/basic.wasm', extended: 'wasm/extended.wasm' };
/** A module that was built for another version of this file would take each opcode for another operation. */
export const TABLE = 'js/engine/generated.ts';
const RECORD = join(root, 'wasm/inputs.json');

function digest(file) {
  const path = join(root, file);
  return existsSync(path) ? createHash('sha256').update(readFileSync(path)).digest('hex').slice(0, 16) : undefined;
}

/** `files` are relative to the project, so that the record holds on any machine and at any path. */
export function recordInputs(files) {
  const digests = [...new Set([...files, ...Object.values(MODULES), TABLE])].sort().map((file) => [file, digest(file)]);
  writeFileSync(RECORD, `${JSON.stringify(Object.fromEntries(digests), null, 2)}\n`);
}

/** The files that have changed since the modules were built. */
export function changedInputs() {
  const recorded = Object.entries(JSON.parse(readFileSync(RECORD, 'utf8')));
  return recorded.filter(([file, built]) => digest(file) !== built).map(([file]) => file);
}
