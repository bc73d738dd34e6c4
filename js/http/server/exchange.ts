import type { AsyncResource } from 'node:async_hooks';

/** One request and its response, as a framework's adapter presents them. */
export interface Exchange {
  readonly peerAddress: string | undefined;
  readonly forwardedFor: string | string[] | undefined;
  /** The `RateLimit` field, if another limiter on the way has begun it. */
  readonly earlierRateLimit: string | undefined;
  /** The asynchronous context in which the route must run, if it is not the middleware's own. */
  routeContext?: AsyncResource;
  /** Adds to a list, which another limiter on the way may have begun. */
  appendField(name: string, value: string): void;
  /** Calls back once, perhaps at once: with the status when the response has ended, or with none if the client left. */
  whenOver(callback: (status: number | undefined) => void): void;
  /** After the client has left: calls back, perhaps at once, when the handler gives the answer that nobody will get. */
  whenAnswered(callback: () => void): void;
}
