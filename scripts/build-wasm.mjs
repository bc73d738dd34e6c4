// Rebuilds the committed WebAssembly modules. With --check, only fails if a file that they were built from has changed.
import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join, relative, resolve, sep } from 'node:path';
import { parseArgs } from 'node:util';
import { root, tools } from './entries.mjs';
import { changedInputs, MODULES, recordInputs } from './wasm/committed.mjs';

const TARGET = 'wasm32-unknown-unknown';
/** Where `.ci/run` installs a Rust that has the target. Without that folder, the Rust on PATH is used. */
const PATH = [join(tools, 'rust-wasm', 'bin'), process.env.PATH].join(delimiter);
/** JS resets the stack pointer after a trap. The other two make the module smaller. */
const LINKER_FLAGS = ['--export=__stack_pointer', '--strip-all', '--compress-relocations'].map(
  (it) => `-Clink-arg=${it}`,
);

function cargo(args, variables) {
  const env = { ...process.env, PATH, ...variables };
  return execFileSync('cargo', args, { cwd: root, env, stdio: ['ignore', 'pipe', 'inherit'], maxBuffer: 2 ** 26 });
}

/** Panic messages name source files, and must not tell where this machine keeps its crates. */
function flagsHidingPaths() {
  const { packages } = JSON.parse(cargo(['metadata', '--format-version=1', '--filter-platform', TARGET]));
  const folders = packages.filter(({ source }) => source !== null).map((it) => dirname(dirname(it.manifest_path)));
  return [...new Set(folders)].map((folder) => `--remap-path-prefix=${folder}=crates`);
}

/** The files of this project in the make rule that Cargo writes beside its output. */
function sourcesIn(ruleFile) {
  const [, ...paths] = readFileSync(ruleFile, 'utf8')
    .trim()
    .split(/(?<!\\) /);
  const files = paths.map((path) => relative(root, resolve(root, path.replaceAll('\\ ', ' '))).replaceAll(sep, '/'));
  return files.filter((file) => file.startsWith('src/'));
}

function build() {
  const targetDirectory = join(root, 'target', 'wasm');
  const flags = flagsHidingPaths();
  const output = join(targetDirectory, TARGET, 'wasm', 'polly_native');
  const args = ['rustc', '--profile', 'wasm', '--target', TARGET, '--target-dir', targetDirectory];
  for (const [name, file] of Object.entries(MODULES)) {
    cargo([...args, '--', ...LINKER_FLAGS, ...(name === 'extended' ? ['--cfg=wasm_extended'] : [])], {
      CARGO_ENCODED_RUSTFLAGS: flags.join('\x1f'),
    });
    writeFileSync(join(root, file), readFileSync(`${output}.wasm`));
  }
  recordInputs([...sourcesIn(`${output}.d`), 'Cargo.lock', 'Cargo.toml', 'build.rs', 'scripts/build-wasm.mjs']);
}

if (!parseArgs({ options: { check: { type: 'boolean' } } }).values.check) build();
const changed = changedInputs();
if (changed.length > 0) {
  console.error(`wasm/ is stale. Run \`npm run wasm\` and commit the result. Changed: ${changed.join(', ')}`);
  process.exitCode = 1;
}
