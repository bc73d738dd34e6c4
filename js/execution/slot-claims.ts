// The slots of concurrency limits that calls hold or wait for. Other processes may need them, so a drain waits for their
// release, and gives them back itself when its time runs out.
import { isPromise } from '../common/callbacks.js';
import type { CallTracker, TrackerList } from './call-tracker.js';
import type { Cancellation } from './cancellation.js';
import type { Execution } from './execution.js';

interface Claim {
  readonly trackers: TrackerList | undefined;
}

interface Wait extends Claim {
  readonly cancellation: Cancellation;
}

interface Hold extends Claim {
  readonly release: () => Promise<void>;
}

const waits = new Set<Wait>();
const holds = new Set<Hold>();

function findTracker({ trackers }: Claim, matches: (tracker: CallTracker) => boolean): CallTracker | undefined {
  for (let list = trackers; list !== undefined; list = list.outer) if (matches(list.tracker)) return list.tracker;
  return undefined;
}

function isOutOfTime(tracker: CallTracker): boolean {
  return tracker.isOutOfTime;
}

/** Calls `take` with a cancellation that also aborts when a drain runs out of time. Throws if one already has. */
export function waitForSlots<T>(call: Execution, take: (cancellation: Cancellation) => T): T {
  const drained = findTracker(call, isOutOfTime);
  if (drained !== undefined) throw drained.refusal();
  const wait: Wait = { trackers: call.trackers, cancellation: call.cancellation.child() };
  const answer = take(wait.cancellation);
  if (!isPromise(answer)) return answer;
  waits.add(wait);
  return answer.finally(() => waits.delete(wait)) as T;
}

/**
 * Counts a call's slots as work in flight, until their store has been told that they are free. Returns the function to
 * call in place of `release`, which must not reject, and runs only once. Throws if a drain has run out of time.
 */
export function holdSlots(call: Execution, release: () => Promise<void>): () => Promise<void> {
  const drained = findTracker(call, isOutOfTime);
  if (drained !== undefined) {
    void release();
    throw drained.refusal();
  }
  const { trackers } = call;
  let released: Promise<void> | undefined;
  const forget = (): void => {
    holds.delete(hold);
    for (let list = trackers; list !== undefined; list = list.outer) list.tracker.decrement();
  };
  const hold: Hold = { trackers, release: () => (released ??= release().then(forget)) };
  holds.add(hold);
  for (let list = trackers; list !== undefined; list = list.outer) list.tracker.increment();
  return hold.release;
}

/** Ends the waits and frees the slots of every call that has entered the tracker's policy. */
export function giveSlotsBack(tracker: CallTracker): Promise<unknown> {
  const belongs = (claim: Claim): boolean => findTracker(claim, (entered) => entered === tracker) !== undefined;
  const refusal = tracker.refusal();
  tracker.runOutOfTime();
  // The waits end first, or they would take the slots that are freed.
  for (const { cancellation } of [...waits].filter(belongs)) cancellation.abort(refusal);
  return Promise.all([...holds].filter(belongs).map(({ release }) => release()));
}
