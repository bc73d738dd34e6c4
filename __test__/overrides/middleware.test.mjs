import { once } from 'node:events';
import { createServer } from 'node:http';
import { FixedWindowLimiter, ProcessScope } from 'polly-native';
import { createMiddleware } from 'polly-native/http';
import { expect, onTestFinished, test } from 'vitest';
import { newScope } from '../scopes/peers.mjs';

test("RateLimit-Policy shows a key's own override to that key alone", async () => {
  const scope = newScope(ProcessScope);
  const limiter = new FixedWindowLimiter({ limit: 3, windowMs: 60_000, name: 'api', scope });
  await (await scope.control('api')).override({ limit: 9, windowMs: 5000 }, { key: '/ada' });
  const middleware = createMiddleware({ limiter, keyGenerator: ({ url }) => url });
  const server = createServer((request, response) => middleware(request, response, () => response.end()));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const policies = [];
  for (const path of ['/ada', '/bob', '/ada']) {
    const { headers } = await fetch(`http://127.0.0.1:${server.address().port}${path}`);
    policies.push(headers.get('ratelimit-policy'));
  }
  expect(policies).toEqual(['"api";q=9;w=5', '"api";q=3;w=60', '"api";q=9;w=5']);
});
