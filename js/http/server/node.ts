// The adapters of the frameworks that hand over Node's own request and response.
import { type IncomingHttpHeaders, type IncomingMessage, type ServerResponse, STATUS_CODES } from 'node:http';
import { isPromise, toError } from '../../common/callbacks.js';
import { type Admission, AdmissionControl, type Refusal } from './admission.js';
import { NodeExchange } from './node-exchange.js';
import type { MiddlewareOptions } from './options.js';
import { startRoute } from './route.js';

interface FastifyRequestLike {
  readonly raw: object;
  readonly headers: IncomingHttpHeaders;
  readonly method: string;
  readonly url: string;
  readonly ip: string;
}

interface FastifyReplyLike {
  readonly raw: object;
}

/** What is used of a reply. The public type leaves it out, since each route's schema narrows these methods. */
interface Reply extends FastifyReplyLike {
  code(status: number): Reply;
  headers(fields: Record<string, string>): Reply;
  send(body: string): unknown;
}

function send(response: ServerResponse, status: number, fields: Refusal['fields'], body: string | undefined): void {
  // Something else may have answered while the request waited.
  if (response.headersSent) return;
  response.statusCode = status;
  for (const [name, value] of Object.entries(fields)) response.setHeader(name, value);
  response.end(body);
}

/**
 * Middleware for Express and `node:http`. An error, such as one from `keyGenerator`, goes to `next`. If that declares no
 * parameter, the error goes to Express's error handlers, and without Express the request gets a 500.
 */
export function createMiddleware<TRequest extends IncomingMessage = IncomingMessage>(
  options: MiddlewareOptions<TRequest>,
): (request: TRequest, response: ServerResponse, next: (error?: Error) => void) => void {
  const control = new AdmissionControl(options);
  const middleware = (request: TRequest, response: ServerResponse, next: (error?: Error) => void): void => {
    const exchange = new NodeExchange(request, response);
    const act = (admission: Admission): void => {
      if (admission === undefined) startRoute(exchange, next);
      else if (admission !== 'gone') send(response, admission.status, admission.fields, admission.body);
    };
    const fail = (thrown: unknown): void => {
      // A `next` that declares no parameter may drop the error, and so serve the request without any limit. Tracing
      // libraries wrap Express's `next` in such a function, but Express also keeps its router's own on the request.
      const report = next.length > 0 ? next : (request as { next?: unknown }).next;
      if (typeof report === 'function') report(toError(thrown));
      else {
        process.emitWarning(toError(thrown));
        send(response, 500, {}, STATUS_CODES[500]);
      }
    };
    const admission = control.admit(request, exchange);
    if (isPromise(admission)) admission.then(act, fail);
    else act(admission);
  };
  return control.attachTo(middleware, options);
}

/** A hook for Fastify's `onRequest`, or for a later stage such as `preHandler`. */
export function createFastifyHook<TRequest extends { readonly raw: object } = FastifyRequestLike>(
  options: MiddlewareOptions<TRequest>,
): (request: NoInfer<TRequest>, reply: FastifyReplyLike, done: (error?: Error) => void) => void {
  const control = new AdmissionControl(options);
  const hook = (request: TRequest, reply: FastifyReplyLike, done: (error?: Error) => void): void => {
    const response = reply.raw as ServerResponse;
    const exchange = new NodeExchange(request.raw as IncomingMessage, response);
    const act = (admission: Admission): void => {
      if (admission === undefined) startRoute(exchange, done);
      else if (admission !== 'gone' && !response.headersSent) {
        (reply as Reply).code(admission.status).headers(admission.fields).send(admission.body);
      }
    };
    const admission = control.admit(request, exchange);
    if (isPromise(admission)) admission.then(act, (thrown) => done(toError(thrown)));
    else act(admission);
  };
  return control.attachTo(hook, options);
}
