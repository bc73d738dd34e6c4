// The files of dist/wasm. Each loader exports a function that returns the compiled module.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { root } from '../entries.mjs';
import { changedInputs, MODULES, TABLE } from './committed.mjs';

const MISMATCH = `the WebAssembly engine was built for another ${TABLE}; run "npm run wasm" and build again`;

/**
 * Writes each byte as one ASCII character, or as two: the first then names one of three ranges. A compressor finds the
 * module's repetitions in such a text, which base64 would hide.
 */
function inlined(bytes) {
  const text = Array.from(bytes, (byte) => {
    const range = Math.floor(byte / 64);
    return ['', '!', '#', '%'][range] + String.fromCharCode(59 + (byte % 64));
  }).join('');
  return `function compileWasm() {
  const text = ${JSON.stringify(text)};
  const bytes = new Uint8Array(${bytes.length});
  for (let from = 0, to = 0; from < text.length; from++) {
    const code = text.charCodeAt(from);
    if (code < 59) bytes[to] = (code - 31) * 32;
    else bytes[to++] += code - 59;
  }
  return new WebAssembly.Module(bytes);
}`;
}

function filesOf(name, bytes, isMismatched) {
  const refusal = `function compileWasm() {\n  throw new Error(${JSON.stringify(MISMATCH)});\n}`;
  const inline = isMismatched ? refusal : inlined(bytes);
  // These runtimes refuse to compile bytes, and take a module only by import.
  const imported = (specifier) =>
    isMismatched
      ? `export default ${refusal}\n`
      : `import compiled from '${specifier}';\nexport default () => compiled;\n`;
  return [
    [`${name}.wasm`, bytes],
    [`${name}.js`, `module.exports = ${inline};\n`],
    [`${name}.mjs`, `export default ${inline}\n`],
    [`${name}.workerd.mjs`, imported(`./${name}.wasm`)],
    [`${name}.edge-light.mjs`, imported(`./${name}.wasm?module`)],
  ];
}

/** Each file as `[name, content]`. With mismatched modules, the addon works and every loader throws. */
export function wasmFiles() {
  const isMismatched = changedInputs().includes(TABLE);
  if (isMismatched) console.warn(`Only the addon will work, since ${MISMATCH}.`);
  return Object.entries(MODULES).flatMap(([name, file]) => filesOf(name, readFileSync(join(root, file)), isMismatched));
}
