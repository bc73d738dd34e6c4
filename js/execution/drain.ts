import { unwrapClient } from '../common/description.js';
import { type OptionNames, warnOfMisspellings } from '../common/misspellings.js';
import { unproxied } from '../common/proxies.js';
import { CALLS } from '../common/symbols.js';
import { startTimer, stopTimer } from '../common/timers.js';
import { AT_LEAST_ZERO, readNumber, readOptions, requireMethods } from '../common/validation.js';
import { emitWarning } from '../platform/index.js';
import type { BasePolicy } from './base-policy.js';
import type { CallTracker } from './call-tracker.js';
import { giveSlotsBack } from './slot-claims.js';
import type { AnyPolicy } from './types.js';
import { hasBeenRun, trackerOfUserPolicy } from './user-policy.js';

export interface DrainOptions {
  /** How long the calls in flight may take. With 0, their slots are given back at once. Default 30000. */
  timeoutMs?: number | undefined;
}

const OPTIONS: OptionNames<DrainOptions> = { timeoutMs: ['graceMs', 'gracePeriod', 'deadline'] };

/** The longest wait for a store to confirm the slots that were given back. */
const MAX_GIVE_BACK_MS = 1000;

function endsWithin(ms: number, work: Promise<unknown>): Promise<boolean> {
  return new Promise((resolve) => {
    const timer = startTimer(() => resolve(false), ms);
    void work.then(() => {
      stopTimer(timer);
      resolve(true);
    });
  });
}

function trackerOf(policy: AnyPolicy): CallTracker {
  const builtIn = (unproxied(policy) as Partial<BasePolicy>)[CALLS];
  if (builtIn !== undefined) return builtIn;
  if (!hasBeenRun(policy)) {
    emitWarning(
      `drain cannot see direct calls of the execute of "${policy.name}", which is not a built-in policy. ` +
        'Make its calls through protect or a pipeline.',
      'POLLY_DRAIN_UNSEEN_CALLS',
    );
  }
  return trackerOfUserPolicy(policy);
}

/**
 * Makes a policy, or a function from `createFetch`, refuse new calls for good. Resolves true once its running and queued
 * calls have ended and their slots are free. If `timeoutMs` passes first, it gives the slots back and resolves false.
 */
export async function drain(
  policy: AnyPolicy | { readonly policy: AnyPolicy },
  options?: DrainOptions,
): Promise<boolean> {
  const given = requireMethods('policy', unwrapClient(policy) as AnyPolicy, 'execute');
  const timeoutMs = readNumber('timeoutMs', readOptions(options).timeoutMs, AT_LEAST_ZERO, 30_000);
  warnOfMisspellings('drain', options, OPTIONS);
  const tracker = trackerOf(given);
  if (await endsWithin(timeoutMs, tracker.drain())) return true;
  await endsWithin(MAX_GIVE_BACK_MS, giveSlotsBack(tracker));
  return false;
}
