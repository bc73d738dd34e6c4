import { setImmediate, setTimeout } from 'node:timers';

// Taken at load, since a test's fake clock may later replace the module's members.
const realSetImmediate = setImmediate;
const realSetTimeout = setTimeout;

/** A timer for housekeeping. It keeps no process alive, and a test that runs all its fake timers does not meet it. */
export function startRealTimer(callback: () => void, ms: number): void {
  realSetTimeout(callback, ms).unref();
}

/** Resolves once the event loop has run its due timers and I/O, even under fake timers. */
export function nextRealTurn(): Promise<void> {
  return new Promise((resolve) => realSetImmediate(resolve));
}
