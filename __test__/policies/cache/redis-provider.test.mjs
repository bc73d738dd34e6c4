// Runs the provider as docs/reference/redis.md prints it.
import { readFileSync } from 'node:fs';
import { CachePolicy } from 'polly-native';
import { describe, expect, test, vi } from 'vitest';
import { HOUR_MS, hasRedis, sharedServer } from '../../support/redis-scopes.mjs';

const page = readFileSync(new URL('../../../docs/reference/redis.md', import.meta.url), 'utf8');
const redisCache = new Function(`return ${/^function redisCache.*?^\}/ms.exec(page)[0]}`)();

describe.skipIf(!hasRedis)("a cache provider over the user's client", () => {
  const server = sharedServer();
  const cache = (options) => new CachePolicy({ provider: redisCache(server.admin), ...options });

  test.for([{ id: 1 }, null, 0])('shares %j between policies until it is invalidated', async (value) => {
    const load = vi.fn(() => value);
    const operationKey = JSON.stringify(value);
    const [first, second] = [cache({ ttlMs: HOUR_MS + 0.5 }), cache({ ttlMs: 0 })];
    for (const policy of [first, second]) expect(await policy.execute(load, { operationKey })).toEqual(value);
    expect(load).toHaveBeenCalledTimes(1);
    expect(await server.admin.pttl(`cache:${operationKey}`)).toBeGreaterThan(HOUR_MS / 2);

    await first.invalidate(operationKey);
    await second.execute(load, { operationKey });
    expect(load).toHaveBeenCalledTimes(2);
    expect(await server.admin.pttl(`cache:${operationKey}`)).toBe(-1);
  });

  test('treats an error from Redis as a miss when asked to', async () => {
    await server.admin.lpush('cache:list', 'not a string');
    const call = (policy) => policy.execute(() => 'loaded', { operationKey: 'list' });
    await expect(call(cache({ ttlMs: 1000 }))).rejects.toThrow('WRONGTYPE');
    expect(await call(cache({ ttlMs: 1000, ignoreProviderErrors: true }))).toBe('loaded');
  });
});
