import { describe, expect, test, vi } from 'vitest';
import { scratchDirectory } from '../../support/tarball.mjs';
import { advance, listenersOn, watch } from './support.mjs';

/** `grants` are the times at which five callers who come at once get their permits. */
const KINDS = [
  { kind: 'TokenBucket', options: { capacity: 2, refillRate: 10 }, grants: [0, 0, 100, 200, 300] },
  { kind: 'LeakyBucket', options: { capacity: 3, leakRate: '4' }, grants: [0, 0, 0, 250, 500] },
  { kind: 'Linear', options: { duration: 70 }, grants: [0, 70, 140, 210, 280] },
  { kind: 'SlidingWindow', options: { duration: 1000, limit: 2 }, grants: [0, 0, 1100, 1100, 2200] },
];

const times = (count, make) => Array.from({ length: count }, make);

export default function suite(api, root) {
  const { Throttler, LinearThrottler, LinearStrategy, TokenBucketStrategy } = api;

  describe.for(KINDS)('$kind', ({ kind, options, grants }) => {
    const [Ready, Strategy] = [api[`${kind}Throttler`], api[`${kind}Strategy`]];
    const burst = grants.lastIndexOf(0) + 1;
    const justTheBurst = [...times(burst, () => true), false];
    const tries = (throttler) => times(burst + 1, () => throttler.tryAcquire());

    test('its strategy works alone, and the wait that it gives is exact', async () => {
      const strategy = new Strategy(options);
      expect(times(burst, () => strategy.tryAcquire().allowed)).not.toContain(false);
      expect(strategy.tryAcquire()).toEqual({ allowed: false, retryAfterMs: grants[burst] });
      await advance(grants[burst] - 1);
      expect(strategy.tryAcquire().allowed).toBe(false);
      await advance(1);
      expect(strategy.tryAcquire().allowed).toBe(true);
    });

    describe.for([
      ['its throttler', () => new Ready(options)],
      ['its strategy in a Throttler', () => new Throttler(new Strategy(options))],
      [
        'a strategy of your own around it',
        () => {
          const inner = new Strategy(options);
          return new Throttler({ tryAcquire: () => inner.tryAcquire(), clear: () => inner.clear() });
        },
      ],
    ])('%s', ([, create]) => {
      test('serves callers in order, each as early as allowed, on one timer', async () => {
        const throttler = create();
        const calls = times(5, () => watch(throttler.acquire()));
        expect(vi.getTimerCount()).toBe(1);
        await advance(5000);
        expect(calls).toEqual(grants.map((at) => ({ at })));
        expect(throttler).toBeInstanceOf(Throttler);
      });

      test('saves up no more than its burst', async () => {
        const throttler = create();
        expect(tries(throttler)).toEqual(justTheBurst);
        await advance(3_600_000);
        expect(tries(throttler)).toEqual(justTheBurst);
      });

      test('an abort spends nothing, and leaves no listener', async () => {
        const throttler = create();
        const controller = new AbortController();
        await expect(throttler.acquire(AbortSignal.abort('early'))).rejects.toBe('early');
        expect(tries(throttler)).toEqual(justTheBurst);
        const calls = [watch(throttler.acquire(controller.signal)), watch(throttler.acquire())];
        await advance(10);
        controller.abort('stop');
        await advance(5000);
        expect(calls).toEqual([{ error: 'stop', at: 10 }, { at: grants[burst] }]);
        expect(listenersOn(controller.signal)).toBe(0);
      });

      test('tryAcquire does not overtake a waiter whose timer is late', async () => {
        const throttler = create();
        tries(throttler);
        const waiter = throttler.acquire();
        vi.setSystemTime(60_000);
        expect(throttler.tryAcquire()).toBe(false);
        await Promise.all([waiter, vi.runAllTimersAsync()]);
      });

      test('clear restores the burst, and serves a waiter from it', async () => {
        const throttler = create();
        tries(throttler);
        throttler.clear();
        expect(tries(throttler)).toEqual(justTheBurst);
        const waiter = watch(throttler.acquire());
        throttler.clear();
        await advance(0);
        expect(waiter).toEqual({ at: 0 });
      });
    });

    test.for(Object.keys(options))('names a bad or missing %s', (option) => {
      expect(() => new Ready({ ...options, [option]: -1 })).toThrow(`${option} must be`);
      expect(() => new Ready({ ...options, [option]: undefined })).toThrow(`${option} must be`);
    });

    test.for(['ProcessScope', 'HostScope'])('is shared by name in a %s', async (scopeKind) => {
      const scope = new root[scopeKind]({ name: 'async', directory: scratchDirectory() });
      // A shared clock is real, so no permit may return while the test runs.
      const slow = { ...options, refillRate: 1e-4, leakRate: 1e-4, duration: 1e7, scope };
      const [one, same, other] = ['a', 'a', 'b'].map((name) => new Ready({ ...slow, name }));
      expect(tries(one)).toEqual(justTheBurst);
      expect([same.tryAcquire(), other.tryAcquire()]).toEqual([false, true]);
      same.clear();
      await one.acquire();
      await scope.remove();
      expect(() => one.clear()).toThrow(root.ScopeError);
    });
  });

  describe('Throttler', () => {
    test("obeys a subclass's tryAcquire", async () => {
      class NotBefore500 extends LinearStrategy {
        tryAcquire() {
          return Date.now() < 500 ? { allowed: false, retryAfterMs: 500 - Date.now() } : super.tryAcquire();
        }
      }
      const throttler = new Throttler(new NotBefore500({ duration: 100 }));
      const calls = times(2, () => watch(throttler.acquire()));
      await advance(1000);
      expect(calls).toEqual([{ at: 500 }, { at: 600 }]);
    });

    test('does not spin on a refusal with no wait', async () => {
      const call = watch(
        new Throttler({ tryAcquire: () => ({ allowed: Date.now() >= 3, retryAfterMs: 0 }) }).acquire(),
      );
      await advance(3);
      expect(call).toEqual({ at: 3 });
    });

    test('rejects if the strategy says never', async () => {
      const throttler = new Throttler({
        tryAcquire: () => ({ allowed: false, retryAfterMs: Number.POSITIVE_INFINITY }),
      });
      await expect(throttler.acquire()).rejects.toThrow(root.RateLimitRejectedError);
    });

    test("a strategy's failure or bad answer rejects that caller alone", async () => {
      const tryAcquire = vi.fn().mockReturnValueOnce({ allowed: false, retryAfterMs: 10 });
      tryAcquire.mockImplementationOnce(() => JSON.parse('')).mockReturnValueOnce(true);
      tryAcquire.mockReturnValueOnce({ allowed: false }).mockReturnValue({ allowed: true });
      const throttler = new Throttler({ tryAcquire });
      const calls = times(4, () => watch(throttler.acquire()));
      await advance(10);
      expect(calls.map(({ error }) => String(error))).toEqual([
        expect.stringMatching(/^SyntaxError/),
        expect.stringMatching(/tryAcquire's result must be/),
        expect.stringMatching(/retryAfterMs must be/),
        'undefined',
      ]);
      expect(calls[3].at).toBe(10);
    });

    test('a duration of 0 does not throttle', () => {
      const throttler = new LinearThrottler({ duration: 0 });
      expect(times(100, () => throttler.tryAcquire())).not.toContain(false);
    });

    test('the two TokenBucketStrategy classes cannot be mixed up in silence', () => {
      const options = { capacity: 1, refillRate: 1 };
      expect(() => new Throttler(new root.TokenBucketStrategy(options))).toThrow(/tryAcquire\(\)/);
      expect(() => new root.RateLimiterPolicy({ strategy: new TokenBucketStrategy(options) })).toThrow(/acquire\(\)/);
      expect(() => new TokenBucketStrategy({ ...options, refillIntervalMs: 60_000 })).toThrow(/belongs to the root's/);
    });

    test('takes only an in-memory scope, and that with a name', () => {
      expect(() => new LinearThrottler({ duration: 1, name: 'a', scope: {} })).toThrow(/a ProcessScope or a HostScope/);
      expect(() => new LinearThrottler({ duration: 1, scope: new root.ProcessScope() })).toThrow(/name must be/);
    });
  });
}
