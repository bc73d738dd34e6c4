// Bundles js/ three times: for Node, for bundlers that target Node, and for browsers and edge runtimes.
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { build } from 'rolldown';
import { asAscii, withPlainExports } from './bundle/quick-loading.mjs';
import { isForScopes, loadScopesOnDemand } from './bundle/scope-chunk.mjs';
import { dist, entries, root } from './entries.mjs';
import { wasmFiles } from './wasm/loaders.mjs';

const platform = join(root, 'js', 'platform');
const { version } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));

function isImportedByRoot(id, graph) {
  const importers = new Set([id]);
  for (const module of importers) {
    for (const importer of graph.getModuleInfo(module)?.importers ?? []) importers.add(importer);
  }
  return id !== entries.index && importers.has(entries.index);
}

/** What the root uses stays together, since a call within a chunk is the quickest. The bundler places the rest. */
function chunkOf(id, graph) {
  if (!isImportedByRoot(id, graph)) return null;
  return isForScopes(id) ? 'scopes' : 'root';
}

/** A file in js/platform/`variant` replaces the one of its name in js/platform. */
function replacePlatform(variant) {
  return {
    name: 'replace-platform',
    resolveId(specifier, importer) {
      if (variant === 'web' && specifier.startsWith('node:')) return join(platform, 'web', 'builtins.ts');
      if (!specifier.startsWith('.')) return null;
      const path = join(dirname(importer), specifier.replace(/\.js$/, '.ts'));
      if (variant === 'web' && dirname(path) === join(root, 'js', 'http', 'server')) {
        return join(platform, 'web', 'server.ts');
      }
      if (variant === 'web' && path === join(root, 'js', 'http', 'client', 'body-end.ts')) {
        return join(platform, 'web', 'body-end.ts');
      }
      const replacement = join(platform, variant, relative(platform, path));
      return dirname(path) === platform && existsSync(replacement) ? replacement : null;
    },
  };
}

async function bundle({ output, ...options }) {
  const built = await build({
    input: entries,
    transform: {
      target: 'node20',
      define: { POLLY_VERSION: JSON.stringify(version) },
      inject: { 'crypto.randomUUID': [join(platform, 'random-uuid.ts'), 'randomUUID'] },
    },
    optimization: { inlineConst: { mode: 'all' } },
    makeAbsoluteExternalsRelative: false,
    write: false,
    onLog(level, log, report) {
      report(log.code === 'UNRESOLVED_IMPORT' ? 'error' : level, log);
    },
    ...options,
    output: { comments: false, ...output },
  });
  return built.output;
}

/** One CommonJS build with a thin ES module over each entry point, so that `import` and `require` share state. */
async function filesForNode() {
  const chunks = await bundle({
    input: { ...entries, cli: join(root, 'js', 'cli', 'main.ts') },
    platform: 'node',
    preserveEntrySignatures: 'allow-extension',
    external: ['@opentelemetry/api', /^\.\/wasm\//],
    output: {
      format: 'cjs',
      exports: 'named',
      esModule: true,
      strict: true,
      // The addon loader looks for the binary beside its own chunk.
      chunkFileNames: 'shared-[name].js',
      codeSplitting: { includeDependenciesRecursively: false, groups: [{ debugName: 'root', name: chunkOf }] },
    },
  });
  return chunks.flatMap(({ fileName, code, isEntry, name, exports }) => {
    const names = exports?.map((exported) => `  ${exported},\n`).join('');
    return [
      [fileName, asAscii(loadScopesOnDemand(fileName, withPlainExports(code)))],
      ...(isEntry && name in entries ? [[`${name}.mjs`, `export {\n${names}} from './${fileName}';\n`]] : []),
    ];
  });
}

/** An ES module for each source file, so that a bundler can leave out the ones that a program does not use. */
async function filesForBundlers(variant) {
  const chunks = await bundle({
    platform: 'neutral',
    external: ['@opentelemetry/api', /^#wasm\//, ...(variant === 'web' ? [] : [/^node:/])],
    plugins: [replacePlatform(variant)],
    output: {
      format: 'esm',
      preserveModules: true,
      preserveModulesRoot: join(root, 'js'),
      entryFileNames: '[name].mjs',
    },
  });
  return chunks.map(({ fileName, code }) => [join(variant, fileName), code]);
}

const files = [
  ...(await filesForNode()),
  ...(await filesForBundlers('bundled')),
  ...(await filesForBundlers('web')),
  ...wasmFiles().map(([name, content]) => [join('wasm', name), content]),
];

mkdirSync(dist, { recursive: true });
for (const entry of readdirSync(dist, { withFileTypes: true })) {
  if (entry.isDirectory() || /\.m?js$/.test(entry.name)) rmSync(join(dist, entry.name), { recursive: true });
}
for (const [name, content] of files) {
  mkdirSync(dirname(join(dist, name)), { recursive: true });
  writeFileSync(join(dist, name), content);
}
