// Notes that several sharers change.
import { isThenable } from '../common/callbacks.js';
import type { NameReading, NoteWrite } from '../engine/readers.js';
import type { ScopeAccess } from '../scopes/reader.js';

const ATTEMPTS = 8;

export function noteOf({ notes }: NameReading, topic: NoteWrite['topic']): string {
  return notes.find((note) => note.topic === topic)?.text ?? '';
}

/** Parses a note's JSON by `read`. An absent note, or one that no sharer can have written, gives `undefined`. */
export function parseNote<T>(text: string, read: (json: never) => T): T | undefined {
  try {
    return text === '' ? undefined : read(JSON.parse(text) as never);
  } catch {
    return undefined;
  }
}

/** Replaces a note atomically by what `change` makes of its text. False if other sharers kept changing it first. */
export async function changeNote(
  access: ScopeAccess,
  note: Pick<NoteWrite, 'name' | 'topic'>,
  awaited: boolean,
  change: (text: string) => Pick<NoteWrite, 'text' | 'keepMs'>,
): Promise<boolean> {
  let replaces = '';
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    const write = access.writeNote({ ...note, ...change(replaces), replaces }, awaited);
    // In memory the whole change is made at once, so that a scope can close right after it.
    const found = isThenable(write) ? await write : write;
    if (found === null || found === replaces) return true;
    replaces = found;
  }
  return false;
}
