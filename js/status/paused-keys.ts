// The keys that an operator has paused. A scope in memory keeps no key's text, so status could not otherwise name them.
import { MAX_KEY_UNITS } from '../engine/generated.js';
import type { ScopeAccess } from '../scopes/reader.js';
import { changeNote, parseNote } from './notes.js';

const MAX_KEYS = 100;

/** The note is a list of these. The record, and not this time, says whether the key is still paused. */
type Pause = [key: string, endsAt: number | null];

function pausesIn(text: string): Pause[] {
  return parseNote(text, (pauses: Pause[]) => pauses.map(([key, endsAt]): Pause => [String(key), endsAt])) ?? [];
}

export function pausedKeysIn(text: string): string[] {
  return pausesIn(text).map(([key]) => key);
}

export async function notePausedKey(access: ScopeAccess, name: string, key: string, ms: number): Promise<void> {
  if (key.length > MAX_KEY_UNITS) return;
  await changeNote(access, { name, topic: 'pausedKeys' }, true, (text) => {
    const now = Date.now();
    // JSON writes an endless pause as `null`.
    const leftMs = ([, endsAt]: Pause): number => (endsAt ?? Number.POSITIVE_INFINITY) - now;
    const running = pausesIn(text).filter((pause) => leftMs(pause) > 0);
    const longestMs = Math.max(ms, ...running.filter(([other]) => other === key).map(leftMs));
    const pauses = [...running.filter(([other]) => other !== key), [key, now + longestMs] as Pause].slice(-MAX_KEYS);
    return { text: JSON.stringify(pauses), keepMs: Math.max(...pauses.map(leftMs)) };
  });
}
