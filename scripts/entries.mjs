import { homedir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('..', import.meta.url));
export const dist = join(root, 'dist');
/** Where `.ci/run` keeps the programs that it installs, and the build of each release. */
export const tools =
  process.env.POLLY_TOOLS || join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'polly-native-tools');

/** The source file of each entry point, by the name of its files in dist/. */
export const entries = Object.fromEntries(
  ['index', 'async', 'http', 'telemetry', 'config', 'testing'].map((name) => [
    name,
    join(root, 'js', name === 'index' ? '' : name, 'index.ts'),
  ]),
);

/** What a program imports for each entry point, when the package is installed as `packageName`. */
export function specifiers(packageName) {
  return Object.keys(entries).map((name) => (name === 'index' ? packageName : `${packageName}/${name}`));
}
