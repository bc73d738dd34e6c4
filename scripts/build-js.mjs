// Bundles js/ into one CommonJS build, with a thin ES module over each entry point, so that `import` and `require`
// share classes and native state.
import { mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'rolldown';
import { dist, entries } from './entries.mjs';

function isImportedByRoot(id, graph) {
  const importers = new Set([id]);
  for (const module of importers) {
    for (const importer of graph.getModuleInfo(module)?.importers ?? []) importers.add(importer);
  }
  return id !== entries.index && importers.has(entries.index);
}

const { output } = await build({
  input: entries,
  platform: 'node',
  external: ['@opentelemetry/api'],
  transform: { target: 'node20' },
  optimization: { inlineConst: { mode: 'all' } },
  write: false,
  onLog(level, log, report) {
    report(log.code === 'UNRESOLVED_IMPORT' ? 'error' : level, log);
  },
  output: {
    format: 'cjs',
    exports: 'named',
    esModule: true,
    strict: true,
    comments: false,
    // The addon loader looks for the binary beside its own chunk.
    chunkFileNames: 'shared-[name].js',
    // A call between chunks goes through a getter, so everything that the root uses stays in one.
    codeSplitting: {
      groups: [{ debugName: 'root', name: (id, graph) => (isImportedByRoot(id, graph) ? 'root' : null) }],
    },
  },
});

mkdirSync(dist, { recursive: true });
for (const file of readdirSync(dist)) {
  if (/\.m?js$/.test(file)) rmSync(join(dist, file));
}
for (const { fileName, code, isEntry, name, exports } of output) {
  writeFileSync(join(dist, fileName), code);
  if (!isEntry) continue;
  const names = exports.map((exported) => `  ${exported},\n`).join('');
  writeFileSync(join(dist, `${name}.mjs`), `export {\n${names}} from './${fileName}';\n`);
}
