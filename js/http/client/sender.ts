// The operation at the centre of a client's pipeline: one attempt at a request.
import { callQuietly, toError } from '../../common/callbacks.js';
import { TimeoutError } from '../../common/errors.js';
import { release } from '../../common/responses.js';
import { startBackgroundTimer, stopTimer } from '../../common/timers.js';
import { isTransientStatus } from '../../common/transient.js';
import type { Cancellation } from '../../execution/cancellation.js';
import type { Execution } from '../../execution/execution.js';
import { signalForFetch } from '../../platform/index.js';
import { type Judge, MIN_BUDGET_SHARE } from '../../policies/standard-pipeline/judge.js';
import type { PauseLimiter } from '../../policies/standard-pipeline/pause.js';
import { bodyEnd, whenFinished } from './body-end.js';
import { isFromBody, isNetworkError } from './failures.js';
import type { FollowRateLimit } from './follow.js';
import { costReporter } from './permit.js';
import type { OutgoingRequest } from './request.js';

/** A request's signal stops following its source once the request is collected, so its body keeps it. */
const requestsByBody = new WeakMap<object, Request>();

export interface SenderSettings {
  readonly name: string;
  readonly fetch: typeof fetch;
  readonly bodyTimeoutMs: number;
  readonly pauseLimiter: PauseLimiter | undefined;
  readonly followRateLimit: FollowRateLimit | undefined;
}

/** Makes a client's attempts, and so is also their judge. */
export class Sender implements Judge<Response> {
  /** Errors that count against the server. */
  readonly #serverFailures = new WeakSet<Error>();
  /** Outcomes of requests that must not be sent again. */
  readonly #unrepeatable = new WeakSet<Error | Response>();
  readonly #settings: SenderSettings;
  readonly #reportCost = costReporter();

  constructor(settings: SenderSettings) {
    this.#settings = settings;
  }

  isFailure(error: Error): boolean {
    return this.#serverFailures.has(error);
  }

  isFailedResult({ status }: Response): boolean {
    return isTransientStatus(status);
  }

  mayRepeat(outcome: Error | Response): boolean {
    return !this.#unrepeatable.has(outcome);
  }

  release(response: Response): unknown {
    return release(response);
  }

  /** Rejects as soon as the call is aborted, even if the `fetch` ignores its signal. */
  send(outgoing: OutgoingRequest, call: Execution): Promise<Response> {
    const outer = call.cancellation;
    if (outer.aborted) return Promise.reject(outer.reason);
    const { fetch, bodyTimeoutMs } = this.#settings;
    const cancellation = bodyTimeoutMs === Number.POSITIVE_INFINITY ? outer : outer.child();
    const sentAt = Date.now();
    return new Promise((resolve, reject) => {
      const fail = (thrown: unknown, isFault: boolean): void => {
        outer.removeListener(onAbort);
        const error = isFault ? toError(thrown) : thrown;
        if (isFault) this.#serverFailures.add(error as Error);
        if (isFault && !outgoing.isRepeatable) this.#unrepeatable.add(error as Error);
        reject(error);
      };
      const onAbort = (): void => {
        const { reason } = outer;
        // A budget that was mostly spent in our own queues says nothing about the server.
        const wasSlow = reason instanceof TimeoutError && Date.now() - sentAt >= reason.timeoutMs * MIN_BUDGET_SHARE;
        fail(reason, wasSlow && outgoing.signal?.aborted !== true);
      };
      const onResponse = (response: Response): void => {
        if (outer.aborted) {
          callQuietly(release, response);
          return;
        }
        outer.removeListener(onAbort);
        this.#account(response, outgoing, call);
        this.#receive(response, outgoing, cancellation);
        resolve(response);
      };
      const onError = (thrown: unknown): void => {
        const error = toError(thrown);
        if (!outer.aborted) fail(thrown, isNetworkError(error) && !isFromBody(error, outgoing));
      };
      outer.addListener(onAbort);
      try {
        const sending = fetch(outgoing.input, { ...outgoing.init, signal: signalForFetch(cancellation.signal) });
        Promise.resolve(sending).then(onResponse, onError).catch(reject);
      } catch (thrown) {
        onError(thrown);
      }
    });
  }

  /** Tells the limiters what the response means for them. `actualCost` comes first, since a clone replaces the body. */
  #account(response: Response, { permit }: OutgoingRequest, { leases, cost }: Execution): void {
    const report = leases?.reportCost;
    const reporting = report && permit?.actualCost && this.#reportCost(response, permit, report);
    leases?.holdUntil?.(bodyEnd(response, reporting));
    this.#settings.followRateLimit?.(response, cost !== undefined);
  }

  #receive(response: Response, { input, isRepeatable }: OutgoingRequest, cancellation: Cancellation): void {
    const { pauseLimiter, bodyTimeoutMs } = this.#settings;
    if (response.status === 429) pauseLimiter?.(response);
    if (!isRepeatable) this.#unrepeatable.add(response);
    if (typeof input !== 'string' && response.body) requestsByBody.set(response.body, input);
    if (bodyTimeoutMs !== Number.POSITIVE_INFINITY && response.body) this.#limitBody(response.body, cancellation);
  }

  #limitBody(body: ReadableStream, cancellation: Cancellation): void {
    const { name, bodyTimeoutMs } = this.#settings;
    const startedAt = Date.now();
    const abort = (): void =>
      cancellation.abort(new TimeoutError(`${name}.body`, bodyTimeoutMs, Date.now() - startedAt));
    // A body that nobody reads never ends, and must not hold the process.
    const timer = startBackgroundTimer(abort, bodyTimeoutMs);
    whenFinished(body, () => stopTimer(timer));
  }
}
