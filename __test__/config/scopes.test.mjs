// Registries that share a scope. Each has its own connection or attachment, as another process would.
import { HostScope, observe, standardPipeline } from 'polly-native';
import { PolicyRegistry } from 'polly-native/config';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { watchWarnings } from '../http/support.mjs';
import { fail } from '../support/calls.mjs';
import { hasRedis, openScope, ownServer, sharedServer, strictOptions } from '../support/redis-scopes.mjs';
import { scratchDirectory } from '../support/tarball.mjs';
import { outcomeOf, outcomesOf, registryOf } from './support.mjs';

const perDay = (limit) => ({ limiter: { algorithm: 'slidingWindow', limit, windowMs: 86_400_000 } });
const SLOW = { timeout: 20_000 };

/** A permit that is a day away is refused at once. */
async function permitsLeft({ api }) {
  let count = 0;
  while ((await outcomeOf(api)) === 'ok') count++;
  return count;
}

/** `newPlace()` gives a function that opens one more scope on the same state. */
function scopeSuite(newPlace) {
  test('shares the circuit and the limiter under names that begin with the pipeline’s', async () => {
    const open = newPlace();
    const { api, change } = registryOf({ ...perDay(5), breaker: { failureThreshold: 1 } }, { scope: open() });
    change({ ...perDay(7), breaker: { failureThreshold: 1, breakDuration: 600_000 } });
    await outcomeOf(api, fail);
    const operator = open();
    await vi.waitFor(async () => {
      expect((await operator.status()).sort((a, b) => a.name.localeCompare(b.name))).toMatchObject([
        { name: 'api.breaker', state: 'open', settings: { breakDuration: 600_000 } },
        { name: 'api.limiter', settings: { limit: 7 } },
      ]);
    }, SLOW);
    expect(await outcomeOf(standardPipeline({ name: 'api', scope: open() }))).toBe('CircuitOpenError');
  });

  test('trackKeys causes no warning', () => {
    const warnings = watchWarnings();
    registryOf({ limiter: { ...perDay(1).limiter, trackKeys: true } }, { scope: newPlace()() });
    expect(warnings).toEqual([]);
  });

  test('refused settings leave no name in the scope', async () => {
    const scope = newPlace()();
    const config = { good: perDay(1), bad: { bulkhead: { adaptive: { min: 9, max: 2 } } } };
    expect(() => new PolicyRegistry({ config, scope })).toThrow('bad.bulkhead: adaptive.min');
    expect(await scope.status()).toEqual([]);
  });

  test('a reload changes its own process alone, and keeps the shared debt', async () => {
    const open = newPlace();
    const [first, second] = [registryOf(perDay(2), { scope: open() }), registryOf(perDay(2), { scope: open() })];
    expect(await permitsLeft(first)).toBe(2);
    first.change(perDay(4));
    expect([await permitsLeft(second), await permitsLeft(first)]).toEqual([0, 2]);
    // Processes that started with different settings must not undo each other's reloads.
    const third = registryOf(perDay(4), { scope: open() });
    for (const sharer of [first, third]) sharer.change(perDay(7));
    expect(await permitsLeft(registryOf(perDay(2), { scope: open() }))).toBe(0);
    expect([await permitsLeft(first), await permitsLeft(third)]).toEqual([3, 0]);
  });

  test("an operator's override and isolation outlast a reload", async () => {
    const open = newPlace();
    const sharer = registryOf(perDay(1), { scope: open() });
    expect(await permitsLeft(sharer)).toBe(1);
    const operator = open();
    const limiter = await vi.waitFor(() => operator.control('api.limiter'), SLOW);
    await limiter.override({ limit: 3 });
    sharer.change(perDay(50));
    expect(await permitsLeft(sharer)).toBe(2);
    await (await operator.control('api.breaker')).isolate();
    sharer.change({ breaker: { failureThreshold: 9 } });
    expect(await outcomeOf(sharer.api)).toBe('CircuitOpenError');
  });

  test('an open circuit stays open under new rules, and is not announced again', async () => {
    const { api, change } = registryOf(
      { breaker: { failureThreshold: 1, breakDuration: 600_000 } },
      { scope: newPlace()() },
    );
    const events = [];
    onTestFinished(observe(api, ({ event }) => event.startsWith('circuit') && events.push(event)));
    await outcomeOf(api, fail);
    change({ breaker: { failureThreshold: 9, failureWindow: { durationMs: 1000 } } });
    expect([await outcomeOf(api), events]).toEqual(['CircuitOpenError', ['circuit_open']]);
  });

  test('with a quorum, a sharer keeps its own open circuit, and cannot drop the quorum', async () => {
    const breaker = { failureThreshold: 1, breakDuration: 600_000, quorum: 2 };
    const { api, change } = registryOf({ breaker }, { scope: newPlace()() });
    await outcomeOf(api, fail);
    change({ breaker: { ...breaker, quorum: 3, failureThreshold: 4 } });
    expect(() => change({})).toThrow('api.breaker: A running breaker cannot gain or lose its quorum');
    expect(await outcomeOf(api)).toBe('CircuitOpenError');
  });

  test('waiters go on at the new rate, in their order', async () => {
    const every = (periodMs) => ({ timeoutMs: 0, limiter: { algorithm: 'gcra', limit: 1, periodMs } });
    const { api, change } = registryOf(every(86_400_000), { scope: newPlace()() });
    const started = [];
    const calls = [1, 2, 3, 4].map((id) => api.execute(() => started.push(id)));
    await calls[0];
    change(every(100));
    await Promise.all(calls);
    expect(started).toEqual([1, 2, 3, 4]);
  });

  test('slots that were taken before a reload count, and come back', async () => {
    const slots = (limit) => ({ limiter: { algorithm: 'concurrency', limit } });
    const { api, change } = registryOf(slots(2), { scope: newPlace()() });
    const ends = [];
    const calls = [1, 2, 3, 4].map(() => api.execute(() => new Promise((resolve) => ends.push(resolve))));
    await vi.waitFor(() => expect(ends).toHaveLength(2), SLOW);
    change(slots(3));
    await vi.waitFor(() => expect(ends).toHaveLength(3), SLOW);
    expect(await outcomeOf(api, undefined, { timeoutMs: 100 })).not.toBe('ok');
    ends[0]();
    await vi.waitFor(() => expect(ends).toHaveLength(4), SLOW);
    for (const end of ends) end();
    await Promise.all(calls);
  });

  test('another algorithm is refused, also after the limiter was left out, unless it has a new name', async () => {
    const { api, change } = registryOf(perDay(1), { scope: newPlace()() });
    const limiter = { algorithm: 'fixedWindow', limit: 1, windowMs: 86_400_000 };
    await outcomeOf(api);
    change({});
    expect(() => change({ limiter })).toThrow('cannot change from slidingWindow to fixedWindow');
    change({ limiter: { ...limiter, name: 'api.limiter.2' } });
    expect(await outcomesOf(2, api)).toEqual(['ok', 'RateLimitRejectedError']);
  });
}

describe('on a host', () => {
  scopeSuite(() => {
    const directory = scratchDirectory();
    return () => {
      const scope = new HostScope({ name: 'registry', directory });
      onTestFinished(() => scope.close());
      return scope;
    };
  });
});

describe.skipIf(!hasRedis)('on Redis', () => {
  const server = sharedServer();
  scopeSuite(() => {
    const options = strictOptions(server);
    return () => openScope(options);
  });

  test('a circuit stays open through a reload during an outage, and takes its new rules afterwards', async () => {
    const own = await ownServer();
    const scope = openScope({ url: own.url, timeoutMs: 10_000 });
    const { api, change } = registryOf({ breaker: { failureThreshold: 1, breakDuration: 600_000 } }, { scope });
    await outcomeOf(api, fail);
    await own.kill();
    await vi.waitFor(() => expect(scope.available).toBe(false), SLOW);
    for (const failureThreshold of [9, 3]) change({ breaker: { failureThreshold } });
    expect(await outcomeOf(api)).toBe('CircuitOpenError');
    // The restarted server has lost the circuit.
    await own.restart();
    await vi.waitFor(() => expect(scope.available).toBe(true), SLOW);
    expect(await outcomesOf(4, api, fail)).toEqual(['Error', 'Error', 'Error', 'CircuitOpenError']);
  });
});
