// Reads and watches a registry's file. web/config-file.ts has the same exports for other runtimes.
import { readFileSync, type Stats, statSync } from 'node:fs';
import { readFile, stat } from 'node:fs/promises';
import { resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { nextRealTurn } from './real-timer.js';

const MAX_BYTES = 1024 * 1024;
const POLL_MS = 250;
/** A step builds one pipeline, which takes up to a millisecond on a host. */
const STEPS_PER_TURN = 10;

/** Absolute, so that a later `process.chdir` changes nothing. Symlinks are kept, since they may be pointed elsewhere. */
export function filePathOf(file: string | { readonly href: string }): string {
  const text = typeof file === 'string' ? file : file.href;
  return typeof file === 'string' && !text.startsWith('file://') ? resolve(text) : fileURLToPath(text);
}

/** Reading a pipe or a device might never end. */
function checkStats(stats: Stats): void {
  if (!stats.isFile()) throw new TypeError('This is not a regular file');
  if (stats.size > MAX_BYTES) throw new RangeError(`The file has ${stats.size} bytes, and the limit is 1 MiB`);
}

export function readFileNow(path: string): Uint8Array {
  checkStats(statSync(path));
  return readFileSync(path);
}

/** A file's bytes, or why they could not be read. */
export type FileContent = Uint8Array | Error;

async function contentOf(path: string): Promise<FileContent> {
  try {
    checkStats(await stat(path));
    return await readFile(path);
  } catch (error) {
    return error as Error;
  }
}

function isSame(a: FileContent, b: FileContent): boolean {
  if (ArrayBuffer.isView(a)) return ArrayBuffer.isView(b) && Buffer.compare(a, b) === 0;
  return !ArrayBuffer.isView(b) && a.message === b.message;
}

/**
 * Calls `onChange` with each new content that two reads in a row agree on, so a save in progress goes unseen. The steps
 * that `onChange` returns are taken a few in each turn of the event loop. Returns the function that stops all this.
 *
 * The path is read again and again, since change events miss a replaced symlink, a mounted volume and a network file
 * system, and a time stamp misses two saves within its resolution.
 */
export function watchFile(
  path: string,
  initial: Uint8Array,
  onChange: (content: FileContent) => Iterator<void>,
): () => void {
  let isStopped = false;
  const takeAll = async (steps: Iterator<void>): Promise<void> => {
    for (let taken = 1; !isStopped && !steps.next().done; taken++) {
      if (taken % STEPS_PER_TURN === 0) await nextRealTurn();
    }
  };
  const poll = async (): Promise<void> => {
    let reported: FileContent = initial;
    for (let previous: FileContent = initial; ; ) {
      await sleep(POLL_MS, undefined, { ref: false });
      const content = isStopped ? undefined : await contentOf(path);
      if (content === undefined || isStopped) return;
      if (isSame(content, previous) && !isSame(content, reported)) {
        reported = content;
        await takeAll(onChange(content));
      }
      previous = content;
    }
  };
  void poll();
  return () => {
    isStopped = true;
  };
}
