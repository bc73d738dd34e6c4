import { callQuietly } from '../../common/callbacks.js';
import { startBackgroundTimer } from '../../common/timers.js';
import { Cancellation } from '../../execution/cancellation.js';
import type { Costs } from './costs.js';
import type { Permits } from './permits.js';

/** Bounds the timers that a server's text can cause. A longer lowering ends with the limiter's own window. */
const MAX_RESTORE_MS = 3_600_000;

/**
 * Leaves the calls with no key no more than `most` of each rate, by spending the excess. After `restoreMs` that excess is
 * given back, since the server's window may end long before ours.
 */
export async function lowerTo(permits: Permits, most: Costs, restoreMs: number | undefined): Promise<void> {
  const { store, costs } = permits;
  const rates = costs
    .withoutSlots(costs.ones)
    .map((isRate, index) => (isRate ? (most[index] as number) : Number.POSITIVE_INFINITY));
  // Both go out together, so that Redis runs them in one step.
  const [before] = await Promise.all([
    store.peek(undefined, costs.zeros, 0, Cancellation.of(undefined)),
    store.lowerTo(undefined, rates),
  ]);
  const excess = (before.limits ?? [before.decision]).map(({ remaining }, index) =>
    Number.isFinite(remaining) ? Math.max(remaining - (rates[index] as number), 0) : 0,
  );
  if (restoreMs === undefined || restoreMs > MAX_RESTORE_MS || !excess.some(Boolean)) return;
  const restore = (): Promise<void> | void => permits.correct(undefined, before.decidedAt, excess, costs.zeros);
  // Waiters have a timer of their own, which keeps the process alive.
  startBackgroundTimer(() => callQuietly(restore, undefined), restoreMs);
}
