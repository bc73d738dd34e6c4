import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PolicyRegistry } from 'polly-native/config';
import { onTestFinished } from 'vitest';
import { scratchDirectory } from '../support/tarball.mjs';

/** A registry of one pipeline, `api`. `change` replaces its settings. `base` is part of all of them. */
export function registryOf(settings, { base = { retry: false }, scope } = {}) {
  const registry = new PolicyRegistry({ config: { api: { ...base, ...settings } }, scope });
  return { registry, api: registry.get('api'), change: (next) => registry.update({ api: { ...base, ...next } }) };
}

export function fileWith(content) {
  const file = join(scratchDirectory(), 'policies.json');
  writeFileSync(file, content);
  return file;
}

export function openFile(file) {
  const registry = new PolicyRegistry({ file });
  onTestFinished(() => registry.close());
  return registry;
}

/** The name of the call's error, or `'ok'`. */
export const outcomeOf = (policy, operation = () => 'ok', options = undefined) =>
  policy.execute(operation, options).catch((error) => error.name);

export async function outcomesOf(count, policy, operation, options) {
  const outcomes = [];
  for (let call = 0; call < count; call++) outcomes.push(await outcomeOf(policy, operation, options));
  return outcomes;
}
