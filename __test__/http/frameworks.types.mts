// Only compiled, by types.test.mjs.
import { createServer } from 'node:http';
import express, { type Request } from 'express';
import Fastify, { type FastifyRequest } from 'fastify';
import { type Context, Hono } from 'hono';
import {
  BulkheadPolicy,
  CombinedLimiter,
  FallbackPolicy,
  HostScope,
  pipeline,
  RetryPolicy,
  TokenBucketStrategy,
} from 'polly-native';
import { checkHealth, createFastifyHook, createFetch, createHonoMiddleware, createMiddleware } from 'polly-native/http';

const limiter = new TokenBucketStrategy({ capacity: 1, refillRate: 1 });
const combined = new CombinedLimiter({ limits: {} });
const policy = new BulkheadPolicy();

const guard = createMiddleware({ limiter: combined, policy, keyGenerator: (request) => request.headers.authorization });
createServer((request, response) => guard(request, response, () => response.end()));

express()
  .use(guard)
  .use(createMiddleware({ limiter, keyGenerator: (request: Request) => request.get('x-user') }))
  .use(createMiddleware<Request>({ limiter, keyGenerator: (request) => request.ip }))
  .get('/:id', guard, (request, response) => response.send(request.params.id))
  .get('/:id', createMiddleware({ policy }), (request, response) =>
    response.send(request.params.id.toString() + request.query.q),
  );
// @ts-expect-error A plain server has no Express request to give.
createServer((request, response) => createMiddleware<Request>({ limiter })(request, response, () => {}));

const hook = createFastifyHook({ limiter, keyGenerator: (request) => request.ip });
Fastify()
  .addHook('onRequest', hook)
  .addHook('onRequest', createFastifyHook({ limiter, keyGenerator: (request) => request.headers.authorization }))
  .addHook('preHandler', createFastifyHook({ limiter, keyGenerator: (request: FastifyRequest) => request.id }))
  .get<{ Params: { id: string }; Reply: { 200: { id: string } } }>('/:id', { onRequest: hook }, (request, reply) => {
    reply.code(200).send({ id: request.params.id });
  })
  .get('/', { onRequest: [createFastifyHook({ policy })] }, async (request) => request.id);
Fastify({ http2: true }).addHook('onRequest', hook);

type Env = { Variables: { user: string } };
new Hono<Env>()
  .use(createHonoMiddleware({ limiter, keyGenerator: (context) => context.req.header('x-user') }))
  .use('/api/*', createHonoMiddleware({ limiter, keyGenerator: (context: Context<Env>) => context.get('user') }))
  .get('/:id', createHonoMiddleware({ policy }), (context) => context.text(context.req.param('id') + context.var.user));

const client = createFetch({ limiter, policy, fetch, retry: { shouldRetryResult: ({ status }) => status === 409 } });
export const asFetch: typeof fetch = client;
createFetch({ policy: new FallbackPolicy({ fallback: () => new Response() }), breaker: false });
// @ts-expect-error It is read-only.
client.policy = policy;

const typed = pipeline<string>(new RetryPolicy<string>(), new BulkheadPolicy<string>());
checkHealth({
  required: { client, typed, limiter, combined },
  optional: { scope: new HostScope({ name: 'app' }), api: client.policy },
});
