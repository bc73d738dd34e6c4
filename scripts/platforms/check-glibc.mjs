// Fails unless each Linux binary can be loaded with glibc 2.17. It needs `readelf`, from binutils.
// Usage: node scripts/platforms/check-glibc.mjs BINARY...
import { execFileSync } from 'node:child_process';

const OLDEST = '2.17';
/** The functions that Node itself gives an addon. */
const FROM_NODE = /^(napi|node_api)_/;

const binaries = process.argv.slice(2);
if (binaries.length === 0) throw new Error('Name at least one binary');

for (const binary of binaries) {
  const problems = findProblems(binary);
  if (problems.length > 0) {
    console.error(`${binary} may not load with glibc ${OLDEST}. It needs ${problems.join(', ')}`);
    process.exitCode = 1;
  } else {
    console.log(`${binary} needs nothing newer than glibc ${OLDEST}.`);
  }
}

function findProblems(binary) {
  const read = (part) => execFileSync('readelf', ['--wide', part, binary], { encoding: 'utf8' });
  const versions = [...read('--version-info').matchAll(/Name: GLIBC_(\S+)/g)].map(([, version]) => version);
  if (versions.length === 0) throw new Error(`${binary} is not linked against glibc`);
  const imports = [...read('--dyn-syms').matchAll(/ GLOBAL .* UND (\S+)/g)].map(([, symbol]) => symbol);
  const isTooNew = (version) => version.localeCompare(OLDEST, 'en', { numeric: true }) > 0;
  const tooNew = [...new Set(versions)].filter(isTooNew).map((version) => `GLIBC_${version}`);
  const usersOf = (version) => imports.filter((symbol) => symbol.endsWith(`@${version}`));
  // A linker that is held to an old glibc leaves a newer function without a version, and reports no error.
  const unversioned = imports.filter((symbol) => !symbol.includes('@') && !FROM_NODE.test(symbol));
  return [...tooNew.flatMap((version) => (usersOf(version).length > 0 ? usersOf(version) : version)), ...unversioned];
}
