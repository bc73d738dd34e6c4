// Runs the built `polly-native` command as a process of its own.
import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { HostScope } from 'polly-native';
import { onTestFinished } from 'vitest';
import { dist } from '../../scripts/entries.mjs';
import { scratchDirectory } from '../support/tarball.mjs';

export const CLI = join(dist, 'cli.js');

/** The environment without the variables that the command reads. */
export const cleanEnv = Object.fromEntries(
  Object.entries(process.env).filter(
    ([name]) => !/^(POLLY_(HOST|DIRECTORY|REDIS)|REDIS_URL|(NO|FORCE)_COLOR|CI$)/.test(name),
  ),
);

/** `args` is a list, or a line that is split at its spaces. Resolves with `{ code, stdout, stderr }`. */
export function polly(args, variables = {}) {
  const argv = [CLI, ...(Array.isArray(args) ? args : args.split(' '))];
  return new Promise((resolve) => {
    execFile(
      process.execPath,
      argv,
      { env: { ...cleanEnv, ...variables }, maxBuffer: 2 ** 26 },
      (error, stdout, stderr) => resolve({ code: error?.code ?? 0, stdout, stderr }),
    );
  });
}

/** A new scope on this host, and the variables that point the command at it. */
export function hostScope() {
  const options = { name: randomUUID(), directory: scratchDirectory() };
  const scope = new HostScope(options);
  onTestFinished(() => scope.remove());
  return { scope, env: { POLLY_HOST: options.name, POLLY_DIRECTORY: options.directory } };
}
