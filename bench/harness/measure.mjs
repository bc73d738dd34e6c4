// What a contender uses, in its own process, to make its `Turn` (see rows.mjs).
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setImmediate as nextLoopIteration } from 'node:timers/promises';
import { settings } from './settings.mjs';

const CALLS_PER_LOOP_ITERATION = 1000;
const cleanUps = [];

/** The schedule of a row whose work can be done only once in a process. */
export const ONCE = { warmUpTurns: 0, turns: 1 };

/** `size`, or a thousandth of it in a smoke run. */
export const scaled = (size) => (settings.smoke ? Math.ceil(size / 1000) : size);

/** An assertion that is cheap enough for a timed loop. */
export function check(isExpected) {
  if (!isExpected) throw new Error('A contender did not do the work being measured');
}

/** Has `action` run when the row is done, before the actions that were added earlier. */
export const atEnd = (action) => cleanUps.unshift(action);

export function temporaryDirectory() {
  const directory = mkdtempSync(join(tmpdir(), 'polly-bench-'));
  atEnd(() => rmSync(directory, { recursive: true }));
  return directory;
}

export async function cleanUp() {
  for (const action of cleanUps) await action();
}

/**
 * Times `runBatch(first, size)`, which performs the `size` operations numbered from `first`. Batches double from
 * `smallestSize` until they last a quarter of a turn, so that starting one costs next to nothing.
 */
export function timed(runBatch, smallestSize = 10) {
  let size = smallestSize;
  let done = 0;
  return async (durationMs) => {
    let elapsedMs = 0;
    let count = 0;
    while (elapsedMs < durationMs) {
      const start = performance.now();
      await runBatch(done, size);
      const batchMs = performance.now() - start;
      elapsedMs += batchMs;
      count += size;
      done += size;
      if (batchMs < durationMs / 4) size *= 2;
    }
    return { total: elapsedMs * 1e6, count };
  };
}

/** Times a synchronous `call(index)`. */
export function synchronous(call) {
  return timed((first, size) => {
    for (let index = first; index < first + size; index++) call(index);
  });
}

/** Times `call(index)`, awaited one at a time. The event loop runs as in a service, so deferred work counts too. */
export function sequential(call) {
  return timed(async (first, size) => {
    for (let index = first; index < first + size; index++) {
      await call(index);
      if (index % CALLS_PER_LOOP_ITERATION === 0) await nextLoopIteration();
    }
  });
}

/** Awaits `call(index)` for the `size` indexes from `first`, `width` at a time. */
export function keepInFlight(width, first, size, call) {
  let next = first;
  const callInSequence = async () => {
    while (next < first + size) await call(next++);
  };
  return Promise.all(Array.from({ length: width }, callInSequence));
}

/** Times `call(index)` with `width` calls in flight. */
export const inFlight = (width, call) => timed((first, size) => keepInFlight(width, first, size, call), 4 * width);
