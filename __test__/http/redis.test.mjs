// The client, the middleware and the health report with their state in a real Redis.
import { createServer } from 'node:http';
import { CircuitBreakerPolicy, CircuitOpenError, FixedWindowLimiter } from 'polly-native';
import { checkHealth, createFetch, createMiddleware } from 'polly-native/http';
import { describe, expect, test } from 'vitest';
import {
  fail,
  HOUR_MS,
  hasRedis,
  openScope,
  ownServer,
  sharedServer,
  strictOptions,
} from '../support/redis-scopes.mjs';
import { failureOf, listen, scripted, until } from './support.mjs';

const limiterIn = (scope) => new FixedWindowLimiter({ limit: 3, windowMs: HOUR_MS, name: 'api', scope });

function serve(options) {
  const guard = createMiddleware(options);
  return listen(createServer((request, response) => guard(request, response, () => response.end())));
}

describe.skipIf(!hasRedis)('in a RedisScope', () => {
  const redis = sharedServer();
  function twoScopes() {
    const options = { ...strictOptions(redis), maxStalenessMs: 0 };
    return [openScope(options), openScope(options)];
  }

  test('two servers keep one limit', async () => {
    const urls = await Promise.all(twoScopes().map((scope) => serve({ limiter: limiterIn(scope) })));
    const answers = [];
    for (const url of [...urls, ...urls]) {
      const { status, headers } = await fetch(url);
      answers.push(`${status} ${/r=\d+/.exec(headers.get('ratelimit'))} ${headers.get('ratelimit-policy')}`);
    }
    expect(answers).toEqual(['200 r=2', '200 r=1', '200 r=0', '429 r=0'].map((start) => `${start} "api";q=3;w=3600`));
  });

  test("one client's 429 pauses the other's limiter, and opens its circuit", async () => {
    const { url, seen } = await scripted([429, { 'Retry-After': '60' }]);
    const [first, second] = twoScopes();
    const options = { retry: false, breaker: { failureThreshold: 1, breakDuration: HOUR_MS } };
    expect((await createFetch({ ...options, scope: first, limiter: limiterIn(first) })(url)).status).toBe(429);
    const other = limiterIn(second);
    await until(async () => expect((await other.takeAsync()).retryAfterMs).toBeGreaterThan(1000));
    expect(await failureOf(createFetch({ ...options, scope: second })(url))).toBeInstanceOf(CircuitOpenError);
    expect(seen).toHaveLength(1);
  });

  test('health follows a circuit that another instance opens and closes, with no traffic here', async () => {
    const [here, there] = twoScopes().map(
      (scope) => new CircuitBreakerPolicy({ name: 'db', scope, failureThreshold: 1, breakDuration: HOUR_MS }),
    );
    const status = async () => (await checkHealth({ required: { here }, timeoutMs: 60_000 })).status;
    await there.execute(fail).catch(() => {});
    expect(await status()).toBe('down');
    await there.reset();
    expect(await status()).toBe('up');
  });

  test.for([
    ['reject', 503, 'down'],
    ['local', 200, 'degraded'],
    ['allow', 200, 'degraded'],
  ])("in an outage under '%s', a request gets %i and the service is %s", async ([whenUnavailable, code, status]) => {
    const server = await ownServer();
    const scope = openScope({ ...strictOptions(server), whenUnavailable, timeoutMs: 200 });
    await server.kill();
    const [limiter, policy] = [limiterIn(scope), new CircuitBreakerPolicy({ name: 'route', scope })];
    for (const [name, part] of Object.entries({ limiter, policy })) {
      const response = await fetch(await serve({ [name]: part }));
      expect([response.status, response.headers.get('ratelimit') ?? '']).toEqual([
        code,
        expect.not.stringMatching(/NaN|Inf/),
      ]);
      const report = await checkHealth({ required: { part }, timeoutMs: 60_000 });
      expect(report.dependencies.part).toMatchObject({ status, scopes: [{ kind: 'RedisScope', available: false }] });
    }
  });
});
