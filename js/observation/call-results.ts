import type { PolicyEvent } from '../common/events.js';
import type { IPolicy } from '../execution/types.js';

/** How a call through a policy ended. */
export interface CallResult {
  readonly outcome: 'success' | 'failure';
  readonly duration: number;
  readonly attempts: number;
  readonly correlationId: string;
  readonly error?: unknown;
}

/** A policy's `onSuccess` and `onFailure`, in one shape. A user's own policy may have them as methods, or lack them. */
export function callResultsOf(policy: Partial<IPolicy>): PolicyEvent<CallResult>[] {
  const events: PolicyEvent<CallResult>[] = [];
  if (typeof policy.onSuccess === 'function') {
    const onSuccess = policy.onSuccess.bind(policy);
    events.push((listener) =>
      onSuccess(({ duration, attemptNumber, correlationId }) =>
        listener({ outcome: 'success', duration, attempts: attemptNumber, correlationId }),
      ),
    );
  }
  if (typeof policy.onFailure === 'function') {
    const onFailure = policy.onFailure.bind(policy);
    events.push((listener) =>
      onFailure(({ duration, attempts, correlationId, error }) =>
        listener({ outcome: 'failure', duration, attempts, correlationId, error }),
      ),
    );
  }
  return events;
}
