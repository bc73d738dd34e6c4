// Overrides between real processes, on real clocks.
import { FixedWindowLimiter, HostScope } from 'polly-native';
import { describe, expect, test } from 'vitest';
import { newScope, PROCESSES } from '../scopes/peers.mjs';
import { HOUR_MS, hasRedis, openScope, ownProxy, ownServer, strictOptions } from '../support/redis-scopes.mjs';
import { until } from '../support/suites/world.mjs';

const hourly = (limit) => ({ name: 'api', limit, windowMs: HOUR_MS });

function onHost() {
  const scope = newScope(HostScope);
  return { scope, address: scope };
}

async function onDistantRedis() {
  const options = strictOptions(await ownProxy(await ownServer(), { roundTripMs: 40 }));
  return { scope: openScope(options), address: { redis: options } };
}

describe.for([['a host', onHost], ...(hasRedis ? [['Redis, 40 ms away', onDistantRedis]] : [])])(
  'on %s',
  ([, place]) => {
    async function open(limit) {
      const { scope, address } = await place();
      const start = async (settings) => {
        const [peer] = await PROCESSES.start(1, address);
        await peer.run('create', 'FixedWindowLimiter', settings);
        return peer;
      };
      const service = await start(hourly(limit));
      await service.run('call', 'takeAsync', { cost: limit });
      return { scope, start, service, control: await scope.control('api') };
    }

    test("a fix holds whatever others construct or configure, and from a new process's first decision", async () => {
      const { scope, start, service, control } = await open(3);
      await control.override({ limit: 50 });
      await new FixedWindowLimiter({ ...hourly(50), scope }).configure({ limit: 80 });
      expect(await service.run('call', 'takeAsync')).toMatchObject({ allowed: true, limit: 50, remaining: 46 });
      await service.kill();
      expect(await (await start(hourly(2))).run('call', 'takeAsync')).toMatchObject({ limit: 50, remaining: 45 });
    });

    test('a waiter notices a raised limit, long before its window ends', async () => {
      const { service, control } = await open(1);
      await service.run('keepWaiting', 1);
      await control.override({ limit: 4 });
      await until(async () => expect(await service.run('served')).toBe(3));
    });

    test('a waiter that a limit of 0 holds back passes at its expiry', async () => {
      const { service, control } = await open(1);
      const setAt = performance.now();
      await control.override({ limit: 0 }, { key: 'ada', ttlMs: 800 });
      expect(await service.run('call', 'waitForPermit', 60_000, { key: 'ada' })).toBe(true);
      expect(performance.now() - setAt).toBeGreaterThan(790);
    });
  },
);
