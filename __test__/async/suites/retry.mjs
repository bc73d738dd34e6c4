import { describe, expect, test, vi } from 'vitest';
import { advance, listenersOn, never, watch } from './support.mjs';

export default function suite({ retry, ExponentialStrategy, FixedStrategy, DynamicStrategy }, { PolicyError }) {
  describe('retry', () => {
    test('calls until done, and gives a strategy of your own the attempt and its hint', async () => {
      const strategy = { delay: vi.fn((attempt) => attempt * 100) };
      const results = [{ done: false, retryAfterMs: 7 }, { done: false }, { done: true, value: 'ok' }];
      const call = watch(retry(5, strategy, async (attempt) => results[attempt - 1]));
      await advance(1000);
      expect(call).toEqual({ value: 'ok', at: 300 });
      expect(strategy.delay.mock.calls).toEqual([
        [1, 7],
        [2, undefined],
      ]);
    });

    test.for([1, 3])('makes %d calls in all, and rejects with no last wait', async (max) => {
      const fn = vi.fn((attempt) => ({ done: false, error: attempt }));
      const call = watch(retry(max, new FixedStrategy({ delayMs: 50 }), fn));
      await advance(1000);
      expect(call.error).toBeInstanceOf(PolicyError);
      expect([fn.mock.calls.length, call.error.cause, call.at]).toEqual([max, max, (max - 1) * 50]);
    });

    test('passes on what the function throws, as it is and with no retry', async () => {
      const fn = vi.fn().mockRejectedValue('bad');
      await expect(retry(3, new FixedStrategy(), fn)).rejects.toBe('bad');
      expect(fn).toHaveBeenCalledOnce();
    });

    test.for([
      ['an attempt', never],
      ['a wait', () => ({ done: false })],
    ])('ends at an abort during %s', async ([, attempt]) => {
      const controller = new AbortController();
      const fn = vi.fn(attempt);
      const call = watch(retry(3, new FixedStrategy(100), fn, controller.signal));
      await advance(10);
      controller.abort('stop');
      await advance(0);
      expect(call).toEqual({ error: 'stop', at: 10 });
      expect(fn.mock.calls).toEqual([[1, controller.signal]]);
      expect(listenersOn(controller.signal)).toBe(0);
    });

    test('makes no attempt if aborted already', async () => {
      const fn = vi.fn();
      await expect(retry(3, new FixedStrategy(), fn, { signal: AbortSignal.abort('early') })).rejects.toBe('early');
      expect(fn).not.toHaveBeenCalled();
    });

    test('names a bad argument or result', async () => {
      await expect(retry(0, new FixedStrategy(), never)).rejects.toThrow(/^max must be a whole number/);
      await expect(retry(3, { getDelay() {} }, never)).rejects.toThrow(/^strategy must be an object with delay\(\)/);
      await expect(retry(3, new FixedStrategy(), () => 'ok')).rejects.toThrow(/^fn's result must be \{ done/);
    });
  });

  describe('retry strategies', () => {
    const delays = (strategy, attempts) => attempts.map((attempt) => strategy.delay(attempt));

    test('ExponentialStrategy takes a random share of a doubling, capped delay', () => {
      vi.spyOn(Math, 'random').mockReturnValue(0.5);
      expect(delays(new ExponentialStrategy(), [1, 2, 3, 6, 5000])).toEqual([50, 100, 200, 1000, 1000]);
      expect(delays(new ExponentialStrategy({ baseMs: '1000', maxMs: 5000 }), [1, 3, 4])).toEqual([500, 2000, 2500]);
      expect(() => new ExponentialStrategy({ baseMs: -1 })).toThrow(/^baseMs must be/);
    });

    test('FixedStrategy takes options or a number', () => {
      const strategies = [undefined, 0, '30', { delayMs: 40 }].map((options) => new FixedStrategy(options));
      expect(strategies.map((strategy) => strategy.delay(9))).toEqual([100, 0, 30, 40]);
      expect(() => new FixedStrategy(Number.NaN)).toThrow(/^delayMs must be/);
    });

    test('DynamicStrategy follows a capped hint, and its fallback with no usable one', () => {
      const strategy = new DynamicStrategy({ maxMs: 5000, fallback: new FixedStrategy(70) });
      const hints = [0, 2000, '2000', 1e12, -1, undefined, null, Number.NaN];
      expect(hints.map((hint) => strategy.delay(1, hint))).toEqual([0, 2000, 2000, 5000, 0, 70, 70, 70]);
      vi.spyOn(Math, 'random').mockReturnValue(0.5);
      expect([new DynamicStrategy().delay(2), new DynamicStrategy().delay(1, 1e12)]).toEqual([100, 60_000]);
    });
  });
}
