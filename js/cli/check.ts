// The `check` command.
import { checkConfigFile } from '../config/check-file.js';
import { counted, printable } from './text.js';

/** Stops at the first file that a `PolicyRegistry` would refuse. */
export function checkFiles(files: readonly string[]): void {
  for (const file of files) console.log(`${printable(file)} is valid: ${counted(checkConfigFile(file), 'pipeline')}`);
}
