import { describe, expect, test, vi } from 'vitest';
import { advance, after, listenersOn, never, watch } from './support.mjs';

export default function suite({ interval, poll, startPolling }) {
  /** The times of the first `count` ticks. */
  async function tickTimes(count, body, options) {
    const times = [];
    const loop = async () => {
      for await (const tick of interval(100, options)) {
        times.push(performance.now());
        await body?.(tick);
        if (tick.count === count) tick.stop();
      }
    };
    await Promise.all([loop(), vi.runAllTimersAsync()]);
    return times;
  }

  describe('interval', () => {
    test('does not drift by the time its body takes', async () => {
      expect(await tickTimes(4, () => after(30))).toEqual([100, 200, 300, 400]);
    });

    test('skips the ticks that a slow body missed', async () => {
      expect(await tickTimes(4, ({ count }) => count === 1 && after(350))).toEqual([100, 500, 600, 700]);
    });

    test('can tick at once', async () => {
      expect(await tickTimes(2, undefined, { immediate: true })).toEqual([0, 100]);
    });

    test.for([-3_600_000, 3_600_000])('keeps its pace when the wall clock jumps by %d', async (jumpMs) => {
      const body = ({ count }) => (count === 1 ? vi.setSystemTime(Date.now() + jumpMs + 100) : after(30));
      const times = await tickTimes(5, body);
      expect(times[1]).toBeLessThanOrEqual(200);
      expect(times.slice(2).map((time, index) => time - times[index + 1])).toEqual([100, 100, 100]);
    });

    test('ends quietly and at once by an abort, or by a stop from outside', async () => {
      const controller = new AbortController();
      const [aborted, stopped] = [interval(100, { signal: controller.signal }), interval(100, { immediate: true })];
      const tick = (await stopped.next()).value;
      const ends = [watch(aborted.next()), watch(stopped.next())];
      await advance(10);
      controller.abort();
      tick.stop();
      await advance(0);
      expect(ends).toEqual([0, 1].map(() => ({ value: { done: true }, at: 10 })));
    });

    test('leaves no listener after a break', async () => {
      const { signal } = new AbortController();
      const loop = async () => {
        for await (const _ of interval(100, signal)) break;
      };
      await Promise.all([loop(), advance(100)]);
      expect(listenersOn(signal)).toBe(0);
    });

    test('never ticks if aborted already', async () => {
      expect(await tickTimes(1, undefined, { signal: AbortSignal.abort(), immediate: true })).toEqual([]);
    });

    test.for([0, -1, Number.NaN])('of %d is refused at the call', (ms) => {
      expect(() => interval(ms)).toThrow(/^ms must be a number above 0/);
    });
  });

  describe('poll', () => {
    test('calls at once, yields values and errors, and goes on', async () => {
      const failure = new Error('down');
      const check = vi.fn().mockResolvedValueOnce({}).mockRejectedValueOnce(failure).mockRejectedValueOnce(undefined);
      check.mockReturnValue({ ready: true });
      const seen = [];
      const loop = async () => {
        for await (const result of poll(check, 3000)) {
          seen.push([Date.now(), result]);
          if (result.value?.ready) break;
        }
      };
      await Promise.all([loop(), vi.runAllTimersAsync()]);
      expect(seen).toEqual([
        [0, { value: {} }],
        [3000, { error: failure }],
        [6000, { error: expect.any(Error) }],
        [9000, { value: { ready: true } }],
      ]);
    });

    test('ends at an abort during a call, which gets the signal', async () => {
      const controller = new AbortController();
      const check = vi.fn(never);
      const first = watch(poll(check, 100, { signal: controller.signal }).next());
      await advance(10);
      controller.abort();
      await advance(0);
      expect(first).toEqual({ value: { done: true }, at: 10 });
      expect(check.mock.calls[0][0]).toBe(controller.signal);
      expect(listenersOn(controller.signal)).toBe(0);
    });
  });

  describe('startPolling', () => {
    async function callTimes(untilMs, work, ...rest) {
      const times = [];
      const handle = startPolling(() => times.push(Date.now()) && work?.(), 100, ...rest);
      await advance(untilMs);
      handle.stop();
      await advance(1000);
      return times;
    }

    test('never overlaps itself', async () => {
      expect(await callTimes(650, () => after(250))).toEqual([0, 300, 600]);
    });

    test('adds a fresh jitter to each period', async () => {
      vi.spyOn(Math, 'random').mockReturnValueOnce(0.5).mockReturnValueOnce(0).mockReturnValue(0.98);
      expect(await callTimes(400, undefined, 50)).toEqual([0, 125, 225, 374]);
    });

    test('can wait for its first call', async () => {
      expect(await callTimes(200, undefined, 0, { immediate: false })).toEqual([100, 200]);
    });

    test('outlives failures of the function and of onError', async () => {
      const onError = vi.fn().mockRejectedValue(new Error('listener'));
      expect(await callTimes(100, () => JSON.parse(''), 0, { onError })).toEqual([0, 100]);
      expect(onError.mock.calls).toEqual([[expect.any(SyntaxError)], [expect.any(SyntaxError)]]);
    });

    test.for(['stop', 'signal'])('ends by %s, aborts the call in flight and reports nothing', async (how) => {
      const controller = new AbortController();
      const [work, onError] = [vi.fn(never), vi.fn()];
      const handle = startPolling(work, 100, 0, { signal: controller.signal, onError });
      await advance(10);
      if (how === 'stop') handle.stop();
      else controller.abort();
      await advance(1000);
      expect(work.mock.calls.map(([signal]) => signal.aborted)).toEqual([true]);
      expect(onError).not.toHaveBeenCalled();
      expect(listenersOn(controller.signal)).toBe(0);
    });

    test('refuses bad arguments at the call', () => {
      expect(() => startPolling(undefined, 100)).toThrow(/^fn must be a function/);
      expect(() => startPolling(never, 100, -1)).toThrow(/^jitterMs must be/);
      expect(() => startPolling(never, 100, Number.POSITIVE_INFINITY)).toThrow(/^jitterMs must be/);
    });
  });
}
