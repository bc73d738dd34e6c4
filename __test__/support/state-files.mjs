import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

const ITEM_AT = 96 + 1024;

/** The names of a host scope's files, without those of its notes. */
export function stateFiles(directory) {
  const isNotes = (file) => readFileSync(join(directory, file)).toString('utf8', ITEM_AT, ITEM_AT + 6) === 'notes\0';
  return readdirSync(directory).filter((file) => !isNotes(file));
}
