import type { IncomingMessage, ServerResponse } from 'node:http';
import { isPromise, toError } from '../../common/callbacks.js';
import { AdmissionControl } from './admission.js';
import type { Exchange } from './exchange.js';
import { NodeExchange } from './node-exchange.js';
import type { MiddlewareOptions } from './options.js';
import { startRoute } from './route.js';

/** What nginx logs for a client that left. Hono wants a response even then. */
const CLIENT_CLOSED_REQUEST = 499;

interface HonoContextLike {
  readonly env: unknown;
  readonly req: {
    readonly raw: Request;
    readonly method: string;
    readonly path: string;
    header(name: string): string | undefined;
  };
  readonly res: Response;
  header(name: string, value: string, options?: { append?: boolean }): void;
}

/** Left out of the public type, since Hono's own signature takes only the statuses that it lists. */
interface Responder {
  body(text: string, status: number): Response;
}

interface NodeBindings {
  readonly incoming?: IncomingMessage;
  readonly outgoing?: ServerResponse;
  readonly server?: NodeBindings;
}

/** Without Node's response, the `RateLimit` items that are yet to be set on each context. */
const pendingRateLimits = new WeakMap<object, string>();

/** Without `@hono/node-server`, as in `app.request()`, there is no address, and the exchange ends with the handler. */
class HonoExchange implements Exchange {
  readonly fields: [string, string][] = [];
  readonly #context: HonoContextLike;
  readonly #node: NodeExchange | undefined;
  readonly #onReturn: ((status: number) => void)[] = [];
  #hasReturned = false;

  constructor(context: HonoContextLike) {
    const env = context.env as NodeBindings | undefined;
    const { incoming, outgoing } = env?.server ?? env ?? {};
    this.#context = context;
    this.#node = incoming && outgoing && new NodeExchange(incoming, outgoing);
  }

  get peerAddress(): string | undefined {
    return this.#node?.peerAddress;
  }

  get forwardedFor(): string | undefined {
    return this.#context.req.header('x-forwarded-for');
  }

  get earlierRateLimit(): string | undefined {
    return this.#node === undefined ? pendingRateLimits.get(this.#context) : this.#node.earlierRateLimit;
  }

  appendField(name: string, value: string): void {
    // Changing a finished `Response` makes Hono copy it, so the fields go on Node's response if there is one.
    if (this.#node !== undefined) {
      this.#node.appendField(name, value);
      return;
    }
    this.fields.push([name, value]);
    if (name === 'RateLimit') pendingRateLimits.set(this.#context, (this.earlierRateLimit ?? '') + value);
  }

  whenAnswered(callback: () => void): void {
    if (this.#hasReturned) callback();
    else this.#onReturn.push(callback);
  }

  /** The handler has returned, or will not run. */
  returned(status: number): void {
    this.#hasReturned = true;
    for (const callback of this.#onReturn.splice(0)) callback(status);
  }

  whenOver(callback: (status: number | undefined) => void): void {
    if (this.#node !== undefined) {
      this.#node.whenOver(callback);
      return;
    }
    const { signal } = this.#context.req.raw;
    let isOver = false;
    const end = (status: number | undefined): void => {
      if (isOver) return;
      isOver = true;
      signal.removeEventListener('abort', onAbort);
      callback(status);
    };
    const onAbort = (): void => end(undefined);
    this.#onReturn.push(end);
    if (signal.aborted) onAbort();
    else signal.addEventListener('abort', onAbort);
  }
}

/** Middleware for Hono. Its callbacks get the context. */
export function createHonoMiddleware<TContext extends HonoContextLike = HonoContextLike>(
  options: MiddlewareOptions<TContext>,
): (context: NoInfer<TContext>, next: () => Promise<void>) => Promise<undefined> {
  const control = new AdmissionControl(options);
  const middleware = async (context: TContext, next: () => Promise<void>): Promise<undefined> => {
    const exchange = new HonoExchange(context);
    const answer = (response: Response): void => void Reflect.set(context, 'res', response);
    let status = 500;
    try {
      const pending = control.admit(context, exchange);
      const admission = isPromise(pending) ? await pending : pending;
      if (admission === undefined) await startRoute(exchange, next);
      else if (admission === 'gone') answer(new Response(null, { status: CLIENT_CLOSED_REQUEST }));
      else {
        for (const [name, value] of Object.entries(admission.fields)) context.header(name, value);
        // The context's own method keeps the fields that earlier middleware has set.
        answer((context as unknown as Responder).body(admission.body, admission.status));
      }
      status = context.res.status;
    } catch (thrown) {
      // Hono hands only errors to `onError`.
      throw toError(thrown);
    } finally {
      exchange.returned(status);
    }
    // The fields are set last, since a handler that returns its own `Response` drops those set before.
    for (const [name, value] of exchange.fields) context.header(name, value, { append: true });
  };
  return control.attachTo(middleware, options);
}
