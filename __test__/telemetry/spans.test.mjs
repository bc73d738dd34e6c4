import { SpanStatusCode } from '@opentelemetry/api';
import { Hono } from 'hono';
import * as polly from 'polly-native';
import { PolicyRegistry } from 'polly-native/config';
import { createFetch, createHonoMiddleware, createMiddleware } from 'polly-native/http';
import { instrument } from 'polly-native/telemetry';
import { expect, test, vi } from 'vitest';
import { after, fail, never, ownPolicy } from '../support/calls.mjs';
import { serve } from '../support/http-server.mjs';
import { startTracing } from './sdk.mjs';

const { pipeline } = polly;
const retrying = () => new polly.RetryPolicy({ maxAttempts: 1, backoff: new polly.ConstantBackoff({ delay: 1 }) });

// Real timers, since a fake one does not carry the context in which it was set.
function traced(target, name = 'orders') {
  const tracing = startTracing();
  const undo = instrument(target, { name, spans: true, tracerProvider: tracing.tracerProvider });
  const pathOf = (span) => {
    const parent = tracing.finished().find((it) => it.spanContext().spanId === span.parentSpanContext?.spanId);
    return parent ? `${pathOf(parent)} > ${span.name}` : span.name;
  };
  const named = (spanName) => tracing.finished().filter((span) => span.name === spanName);
  const query = (spanName = 'query') => tracing.inSpan(spanName, async () => 1);
  return { ...tracing, undo, named, query, paths: () => tracing.finished().map(pathOf).sort() };
}

const ONE_CALL = ['orders', 'orders > orders attempt', 'orders > orders attempt > query'];

test("a call's span holds its attempts and its events, and an attempt's holds the user's spans", async () => {
  const policy = pipeline(retrying(), new polly.TimeoutPolicy({ timeoutMs: 200 }));
  const { inSpan, paths, named, query } = traced(policy);
  const operation = ({ attemptNumber }) => (attemptNumber === 1 ? never() : after(1).then(() => query()));
  await inSpan('request', () => policy.execute(operation));

  expect(paths()).toEqual([
    'request',
    'request > orders',
    'request > orders > orders attempt',
    'request > orders > orders attempt',
    'request > orders > orders attempt > query',
  ]);
  expect(named('orders attempt').map(({ attributes, status }) => [attributes, status.code])).toMatchObject([
    [{ 'attempt.number': 1, outcome: 'failure', 'exception.type': 'TimeoutError' }, SpanStatusCode.ERROR],
    [{ 'attempt.number': 2, outcome: 'success' }, SpanStatusCode.UNSET],
  ]);
  const [call] = named('orders');
  expect(call.attributes).toEqual({ 'pipeline.name': 'orders', 'attempt.count': 2, outcome: 'success' });
  expect(call.events.map(({ name }) => name)).toEqual(['resilience.polly.timeout', 'resilience.polly.retry']);
});

test('calls that wait in one queue each keep their own parent', async () => {
  const policy = new polly.BulkheadPolicy({ maxConcurrent: 1, maxQueue: 5 });
  const { inSpan, paths, query } = traced(policy);
  const names = ['a', 'b', 'c'];
  await Promise.all(names.map((name) => inSpan(name, () => policy.execute(() => query(`query ${name}`)))));
  expect(paths().filter((path) => path.includes('query'))).toEqual(
    names.map((name) => `${name} > orders > orders attempt > query ${name}`),
  );
});

test('hedges are siblings, and the one that loses is aborted and no error', async () => {
  const policy = new polly.HedgingPolicy({ delayMs: 1 });
  const { paths, named } = traced(policy);
  await policy.execute(({ attemptNumber }) => (attemptNumber === 1 ? never() : 1));
  expect(paths()).toEqual(['orders', 'orders > orders attempt', 'orders > orders attempt']);
  expect(named('orders attempt').map(({ attributes, status }) => [attributes.outcome, status.code])).toEqual([
    ['success', SpanStatusCode.UNSET],
    ['aborted', SpanStatusCode.UNSET],
  ]);
});

test("a refused call has a span with no attempt, and no span has an error's message", async () => {
  const policy = new polly.CircuitBreakerPolicy({ failureThreshold: 1 });
  const { named, finished } = traced(policy);
  await expect(policy.execute(fail)).rejects.toThrow('boom');
  await expect(policy.execute(fail)).rejects.toThrow(polly.CircuitOpenError);
  expect(named('orders')[1].attributes).toMatchObject({ 'attempt.count': 0, 'exception.type': 'CircuitOpenError' });
  expect(JSON.stringify(finished().map((it) => [it.attributes, it.status, it.events]))).not.toContain('boom');
});

const both = () => pipeline(retrying(), new polly.BulkheadPolicy());
const own = () => ownPolicy(async (fn) => fn(polly.createExecutionContext()));

test.for([
  ['a time budget on a policy', retrying, (policy, fn) => policy.execute(fn, { timeoutMs: 9000 })],
  ['a time budget on a pipeline', both, (policy, fn) => policy.execute(fn, { timeoutMs: 9000 })],
  ['an outer pipeline', both, (policy, fn) => pipeline(retrying(), policy).execute(fn)],
  ['protect', both, (policy, fn) => polly.protect(policy, fn)()],
  ['a proxy', both, (policy, fn) => new Proxy(policy, {}).execute(fn)],
  ['standardPipeline', polly.standardPipeline, (policy, fn) => policy.execute(fn)],
  ['a registry', () => new PolicyRegistry({ config: { api: {} } }).get('api'), (policy, fn) => policy.execute(fn)],
  [
    'a stream',
    both,
    async (policy, fn) => {
      for await (const item of polly.stream(policy, async () => [await fn()])) return item;
    },
  ],
  ["a user's policy", own, (policy, fn) => policy.execute(fn)],
  ["a user's policy in a pipeline", own, (policy, fn) => pipeline(retrying(), policy).execute(fn)],
])('a call has one span with %s, and none after the undo', async ([, create, run]) => {
  const policy = create();
  const members = Object.getOwnPropertyDescriptors(policy);
  const { paths, query, undo } = traced(policy);
  expect(await run(policy, () => query())).toBe(1);
  expect(paths()).toEqual(ONE_CALL);
  undo();
  await run(policy, () => 1);
  expect(paths()).toEqual(ONE_CALL);
  expect(Object.getOwnPropertyDescriptors(policy)).toEqual(members);
});

test('an operation that calls its own policy gets a call inside its attempt', async () => {
  const policy = both();
  const { paths } = traced(policy);
  await policy.execute(() => policy.execute(() => 1));
  expect(paths().at(-1)).toBe('orders > orders attempt > orders > orders attempt');
});

test('two instruments are undone in any order', async () => {
  const policy = both();
  const [first, second] = [traced(policy), traced(policy)];
  first.undo();
  await policy.execute(() => second.query());
  second.undo();
  await policy.execute(() => 1);
  expect([first.paths(), second.paths()]).toEqual([[], ONE_CALL]);
});

test('createFetch sends each request inside its attempt', async () => {
  const client = createFetch({ fetch: () => query().then(() => new Response()) });
  const { paths, query } = traced(client);
  await client(await serve(() => {}));
  expect(paths()).toEqual(ONE_CALL);
});

test("the middleware runs the route inside its policy's attempt", async () => {
  const middleware = createMiddleware({ policy: new polly.BulkheadPolicy() });
  const { paths, query } = traced(middleware);
  const route = (response) => query().then(() => response.end());
  await fetch(await serve((request, response) => middleware(request, response, () => route(response))));
  await vi.waitFor(() => expect(paths()).toEqual(ONE_CALL));

  const forHono = createHonoMiddleware({ policy: new polly.BulkheadPolicy() });
  const inHono = traced(forHono);
  const app = new Hono().use(forHono).get('/', (context) => inHono.query().then(() => context.text('ok')));
  await app.request('/');
  await vi.waitFor(() => expect(inHono.paths()).toEqual(ONE_CALL));
});

test('an option that could have no effect is refused', () => {
  const limiter = new polly.GcraLimiter({ limit: 1, periodMs: 1 });
  expect(() => instrument(limiter, { spans: true })).toThrow(/^spans needs a policy/);
  expect(() => instrument(Object.freeze(own()), { spans: true })).toThrow(/not frozen/);
  expect(() => instrument(both(), { tracerProvider: startTracing().tracerProvider })).toThrow(/needs spans/);
});
