import { fork } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { BulkheadPolicy, ConcurrencyLimiter, HostScope, RateLimiterPolicy, RedisScope } from 'polly-native';
import { describe, expect, onTestFinished, test } from 'vitest';
import { hasRedis, ownProxy, sharedServer, strictOptions } from '../support/redis-scopes.mjs';
import { scratchDirectory } from '../support/tarball.mjs';

const directory = scratchDirectory();
const redis = hasRedis && sharedServer();

/** Each gives the options of the service's scope, and the test's own scope on the same state. */
const SCOPES = {
  host() {
    const options = { name: 'draining', directory };
    return [options, new HostScope(options)];
  },
  async Redis() {
    const options = strictOptions(redis);
    const { url } = await ownProxy(redis, { roundTripMs: 40 });
    return [{ ...options, url }, new RedisScope(options)];
  },
};

const LAYERS = {
  bulkhead: (slots) => new BulkheadPolicy({ ...slots, maxConcurrent: 2 }),
  limiter: (slots) => new RateLimiterPolicy({ strategy: new ConcurrencyLimiter({ ...slots, limit: 2 }) }),
};

/** How many of two calls get a slot at once. */
async function freeSlots(policy) {
  let [free, answered, endAll] = [0, 0];
  const ended = new Promise((resolve) => {
    endAll = resolve;
  });
  const answer = () => (++answered === 2 ? endAll() : ended);
  await Promise.all([1, 2].map(() => policy.execute(() => ++free && answer()).catch(answer)));
  return free;
}

describe.skipIf(process.platform === 'win32').each(hasRedis ? ['host', 'Redis'] : ['host'])('SIGTERM on %s', (kind) => {
  const REFUSED = 'POLLY_DRAINING';

  test.each([
    ['bulkhead', false, [REFUSED, 'done', 'done', 'done']],
    ['bulkhead', true, [REFUSED, REFUSED]],
    ['limiter', true, [REFUSED, REFUSED]],
  ])("frees a %s's slots; calls stuck: %s", async (layer, isStuck, outcomes) => {
    const [options, scope] = await SCOPES[kind]();
    const name = randomUUID();
    const argument = JSON.stringify({ scope: options, name, layer, isStuck });
    const service = fork(new URL('drain.child.mjs', import.meta.url), [argument]);
    onTestFinished(() => {
      service.kill('SIGKILL');
      return scope.close();
    });
    const sharer = LAYERS[layer]({ scope, name });
    await once(service, 'message');
    expect(await freeSlots(sharer)).toBe(0);
    service.kill('SIGTERM');
    expect(await once(service, 'message')).toEqual([{ isDrained: !isStuck, outcomes }, undefined]);
    expect(await freeSlots(sharer)).toBe(2);
  });
});
