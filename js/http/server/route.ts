// Runs the rest of an exchange as a policy's operation.
import { AsyncResource } from 'node:async_hooks';
import { ignore } from '../../common/callbacks.js';
import { unproxied } from '../../common/proxies.js';
import { NOT_A_FAILURE } from '../../common/symbols.js';
import { startBackgroundTimer, stopTimer } from '../../common/timers.js';
import { runLayer } from '../../execution/base-policy.js';
import { Cancellation } from '../../execution/cancellation.js';
import { Execution } from '../../execution/execution.js';
import type { IPolicy } from '../../execution/types.js';
import { isIntercepted } from '../../observation/interception.js';
import type { Exchange } from './exchange.js';

/** `'skipped'` if the policy ended without starting the route, as a fallback can. */
export type Entry = 'started' | 'gone' | 'skipped';

function disconnection(): Error {
  return Object.assign(new DOMException('The client disconnected', 'AbortError'), { [NOT_A_FAILURE]: true });
}

/**
 * Call it when an exchange is over, to have `free` called, perhaps more than once, when the request's work has ended. A
 * route that is still running for a client that has left works on until its handler answers. A handler may never
 * answer such a client, so that wait is limited to `holdAfterDisconnectMs`.
 */
export function freeAfterWork(
  exchange: Exchange,
  { status, hasStarted }: { status: number | undefined; hasStarted: boolean },
  holdAfterDisconnectMs: number,
  free: () => void,
): void {
  if (status !== undefined || !hasStarted || holdAfterDisconnectMs === 0) {
    free();
    return;
  }
  const timer = startBackgroundTimer(free, holdAfterDisconnectMs);
  exchange.whenAnswered(() => {
    stopTimer(timer);
    free();
  });
}

/** Calls a framework's `next`. If the policy has spans, the route runs inside the span of its attempt. */
export function startRoute<T>({ routeContext }: Exchange, next: () => T): T {
  return routeContext === undefined ? next() : routeContext.runInAsyncScope(next);
}

/**
 * Resolves as soon as the route may start, which happens once however often the policy asks, and rejects if the policy
 * refuses. No policy can stop a handler, so a bulkhead's slot is held until the handler has ended.
 */
export function enterRoute(
  policy: IPolicy,
  exchange: Exchange,
  holdAfterDisconnectMs: number,
  priority: number | undefined,
): Promise<Entry> {
  return new Promise((enter, refuse) => {
    const cancellation = Cancellation.of(undefined).child();
    const call = Execution.begin(priority === undefined ? undefined : { priority }).within(cancellation);
    let hasStarted = false;
    let endWork: (status?: number) => void = ignore;
    call.workEnded = new Promise((resolve) => {
      endWork = resolve;
    });
    const ended = new Promise<void>((resolve, reject) => {
      exchange.whenOver((status) => {
        freeAfterWork(exchange, { status, hasStarted }, holdAfterDisconnectMs, () => endWork(status));
        if (status === undefined) {
          enter('gone');
          cancellation.abort(disconnection());
          reject(cancellation.reason);
        } else if (status >= 500) reject(new Error(`The route answered ${status}`));
        else resolve();
      });
    });
    ended.catch(ignore);
    if (cancellation.aborted) return;
    const start = (): Promise<void> => {
      hasStarted = true;
      if (isIntercepted(unproxied(policy))) exchange.routeContext ??= new AsyncResource('polly-native');
      enter('started');
      return ended;
    };
    // Once the route has started it owns the response, and neither `enter` nor `refuse` has any effect.
    runLayer(policy, start, call, Date.now(), true)
      .finally(() => hasStarted || endWork())
      .then(() => enter('skipped'), refuse);
  });
}
