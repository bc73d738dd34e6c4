import type { Execution } from '../../execution/execution.js';
import { holdSlots } from '../../execution/slot-claims.js';
import type { Cost } from '../../execution/types.js';
import type { HeldLease } from './lease.js';

/**
 * Holds a lease for as long as a call's work lasts. A cost that is reported during the work is corrected at its end, and
 * one that is reported later at once.
 */
export async function runWithLease(
  lease: HeldLease,
  { takesReports, hasSlots }: { takesReports: boolean; hasSlots: boolean },
  run: (call: Execution) => Promise<unknown>,
  call: Execution,
): Promise<unknown> {
  const outer = call.leases;
  let actual = lease.readActual(undefined);
  let workEnded: Promise<unknown> | undefined = call.workEnded;
  let hasEnded = false;
  const reportCost = (cost: Cost): void => {
    actual = lease.readActual(cost, actual);
    if (hasEnded) void lease.correctTo(actual);
    outer?.reportCost?.(cost);
  };
  const holdUntil = (until: Promise<void> | undefined): void => {
    workEnded = Promise.all([workEnded, until]);
    outer?.holdUntil?.(until);
  };
  const release = (): Promise<void> => {
    hasEnded = true;
    return lease.correctTo(actual);
  };
  const end = hasSlots ? holdSlots(call, release) : release;
  const inner = call.within(call.cancellation.follower());
  inner.leases = {
    reportCost: takesReports ? reportCost : outer?.reportCost,
    holdUntil: hasSlots ? holdUntil : outer?.holdUntil,
  };
  try {
    return await run(inner);
  } finally {
    if (workEnded === undefined) void end();
    else void workEnded.then(end);
  }
}
