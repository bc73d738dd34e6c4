import { describe, expect, test, vi } from 'vitest';
import { advance, after, deferred, listenersOn, never, watch } from './support.mjs';

export default function suite({ sleep, yieldEvent, raceAbort, raceWithTimeout, TimeoutError }) {
  describe('sleep', () => {
    test.for([
      [100, 100],
      ['100', 100],
      [0, 0],
      [-5, 0],
      [2 ** 32, 2 ** 32],
    ])('of %j ends at %d, and leaves no listener', async ([ms, at]) => {
      const { signal } = new AbortController();
      const slept = watch(sleep(ms, signal));
      await vi.runAllTimersAsync();
      expect(slept).toEqual({ at });
      expect(listenersOn(signal)).toBe(0);
    });

    test.for([Number.NaN, undefined, 'soon'])('of %s is refused', (ms) =>
      expect(sleep(ms)).rejects.toThrow(/^ms must be a number/),
    );

    test('refuses what is no signal', () => expect(sleep(1, 5)).rejects.toThrow(/^signal must be an AbortSignal/));
  });

  describe.for([
    ['sleep', (signal) => sleep(1000, signal)],
    ['sleep for ever', (signal) => sleep(Number.POSITIVE_INFINITY, { signal })],
    ['raceAbort', (signal) => raceAbort(signal, never())],
    ['raceWithTimeout', (signal) => raceWithTimeout(never(), 1000, signal)],
  ])('%s', ([, wait]) => {
    test('rejects with the reason of an abort, and leaves no listener', async () => {
      const controller = new AbortController();
      const waited = watch(wait(controller.signal));
      await advance(10);
      controller.abort('stop');
      await advance(0);
      expect(waited).toEqual({ error: 'stop', at: 10 });
      expect(listenersOn(controller.signal)).toBe(0);
    });

    test('rejects if aborted already', () => expect(wait(AbortSignal.abort('early'))).rejects.toBe('early'));
  });

  test('yieldEvent lets queued microtasks run, and needs no timer', async () => {
    const order = [];
    Promise.resolve().then(() => order.push('queued'));
    await yieldEvent();
    expect(order).toEqual(['queued']);
    await expect(yieldEvent(AbortSignal.abort('early'))).rejects.toBe('early');
  });

  describe.for([
    ['raceAbort', (task, signal) => raceAbort(signal, task)],
    ['raceWithTimeout', (task, signal) => raceWithTimeout(task, 1000, signal)],
  ])('%s', ([, race]) => {
    test('passes on the outcome of a promise or a function', async () => {
      const { signal } = new AbortController();
      await expect(race(Promise.resolve(1), signal)).resolves.toBe(1);
      await expect(race(async () => 2)).resolves.toBe(2);
      await expect(race(Promise.reject('bad'), signal)).rejects.toBe('bad');
      await expect(race(() => JSON.parse(''), signal)).rejects.toThrow(SyntaxError);
      expect(listenersOn(signal)).toBe(0);
    });

    test('once aborted, starts no function and leaves no rejection unhandled', async () => {
      const task = vi.fn();
      await expect(race(task, AbortSignal.abort('early'))).rejects.toBe('early');
      await expect(race(Promise.reject('ignored'), AbortSignal.abort('early'))).rejects.toBe('early');
      expect(task).not.toHaveBeenCalled();
    });
  });

  test('raceWithTimeout rejects at its time, and ignores a later failure', async () => {
    const { signal } = new AbortController();
    const task = deferred();
    const [late, inTime] = [task.promise, after(4999, 'ok')].map((each) => watch(raceWithTimeout(each, 5000, signal)));
    await advance(5000);
    expect(inTime).toEqual({ value: 'ok', at: 4999 });
    expect(late.error).toBeInstanceOf(TimeoutError);
    expect(late).toMatchObject({ error: { timeoutMs: 5000 }, at: 5000 });
    expect(listenersOn(signal)).toBe(0);
    task.reject(new Error('late'));
    await advance(0);
  });
}
