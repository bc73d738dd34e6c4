import { readFileNow } from '../platform/config-file.js';
import { parseJson } from './json.js';
import { checkParts } from './kept-parts.js';
import { at, readConfig } from './read-config.js';

/** Checks a file as a new registry would, and counts its pipelines. An error's message begins with `file`. */
export function checkConfigFile(file: string): number {
  return at(file, () => {
    const pipelines = readConfig(parseJson(readFileNow(file)));
    for (const [name, config] of pipelines) checkParts(name, config);
    return pipelines.size;
  });
}
