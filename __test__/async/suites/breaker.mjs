import { describe, expect, test, vi } from 'vitest';
import { advance, deferred, never } from './support.mjs';

export default function suite(api) {
  const { CircuitBreaker, CircuitOpenError, ConsecutiveFailureStrategy, FixedWindowStrategy, RollingWindowStrategy } =
    api;

  /** A breaker whose function does whatever it is passed. */
  function setUp(options) {
    const states = [];
    const breaker = new CircuitBreaker({
      fn: (action) => action(),
      strategy: new ConsecutiveFailureStrategy({ threshold: 2 }),
      cooldownMs: 1000,
      onStateChange: (state) => states.push(state),
      ...options,
    });
    const fail = async (times = 1) => {
      for (let call = 0; call < times; call++) {
        await expect(breaker.execute(() => Promise.reject('bad'))).rejects.toBe('bad');
      }
    };
    return { breaker, states, fail, succeed: () => breaker.execute(() => 'ok') };
  }

  describe('CircuitBreaker', () => {
    test('passes on every argument and the result', async () => {
      expect(await new CircuitBreaker({ fn: (a, b) => a + b }).execute(1, 2)).toBe(3);
    });

    test('opens, refuses with the time left, and closes after enough successes', async () => {
      const { breaker, states, fail, succeed } = setUp({ successThreshold: 2 });
      await fail(2);
      await advance(400);
      const refusal = await succeed().catch((error) => error);
      expect(refusal).toBeInstanceOf(CircuitOpenError);
      expect(refusal.retryAfterMs).toBe(600);
      await advance(600);
      await succeed();
      expect(breaker.state).toBe('half-open');
      await succeed();
      await fail();
      expect(states).toEqual(['open', 'half-open', 'closed']);
    });

    test('by default opens at 5 failures in a row, for 30 s', async () => {
      const { fail, succeed } = setUp({ strategy: undefined, cooldownMs: undefined });
      await fail(4);
      await succeed();
      await fail(5);
      await expect(succeed()).rejects.toMatchObject({ retryAfterMs: 30_000 });
    });

    test('a failed probe opens it again, for a whole cooldown', async () => {
      const { states, fail, succeed } = setUp();
      await fail(2);
      await advance(1000);
      await fail();
      await expect(succeed()).rejects.toMatchObject({ retryAfterMs: 1000 });
      expect(states).toEqual(['open', 'half-open', 'open']);
    });

    test('limits its probes, and replaces one that hangs', async () => {
      const { breaker, fail, succeed } = setUp();
      await fail(2);
      await advance(1000);
      breaker.execute(never);
      await expect(succeed()).rejects.toThrow(CircuitOpenError);
      await advance(1000);
      await succeed();
      expect(breaker.state).toBe('closed');
    });

    test('calls from before it opened count for nothing, then or after it has closed', async () => {
      const { breaker, states, fail, succeed } = setUp();
      const [early, late] = [deferred(), deferred()];
      const slowCalls = [early, early, late, late].map(({ promise }) => breaker.execute(() => promise).catch(String));
      await fail(2);
      await advance(900);
      early.reject('bad');
      await advance(100);
      await succeed();
      late.reject('bad');
      await Promise.all(slowCalls);
      expect(states).toEqual(['open', 'half-open', 'closed']);
    });

    test('follows a strategy of your own, which hears only of a closed circuit', async () => {
      const heard = [];
      const strategy = {
        failure: () => heard.push('failure') > 9,
        success: () => heard.push('success'),
        clear: () => heard.push('clear'),
      };
      const { breaker, fail, succeed } = setUp({ strategy });
      await succeed();
      await fail(9);
      expect(breaker.state).toBe('open');
      await advance(1000);
      await succeed();
      expect(heard).toEqual(['success', ...Array(9).fill('failure'), 'clear']);
    });

    test('reset closes it and clears the count, in any state', async () => {
      const { breaker, states, fail } = setUp();
      await fail();
      breaker.reset();
      await fail(2);
      breaker.reset();
      await fail();
      expect(states).toEqual(['open', 'closed']);
    });

    test('a throwing onStateChange changes no outcome', async () => {
      const { breaker, fail } = setUp({ onStateChange: () => JSON.parse('') });
      await fail(2);
      expect(breaker.state).toBe('open');
    });

    test.for([{ fn: 1 }, { strategy: {} }, { cooldownMs: -1 }, { successThreshold: 0 }])('refuses %j', (bad) => {
      expect(() => setUp(bad)).toThrow(`${Object.keys(bad)[0]} must be`);
    });
  });

  describe('breaker strategies, alone', () => {
    const failuresAt = (strategy, times) =>
      times.map((time) => {
        vi.setSystemTime(time);
        return strategy.failure();
      });

    test('ConsecutiveFailureStrategy starts again at a success', () => {
      const strategy = new ConsecutiveFailureStrategy({ threshold: 2 });
      expect(failuresAt(strategy, [0, 1e9, 1e9])).toEqual([false, true, true]);
      strategy.success();
      expect(failuresAt(strategy, [1e9, 1e9])).toEqual([false, true]);
    });

    test.for([
      ['FixedWindowStrategy', [false, false, false, false, true, false]],
      ['RollingWindowStrategy', [false, false, false, true, true, false]],
    ])('%s counts within its window', ([name, trips]) => {
      const strategy = new api[name]({ threshold: 3, duration: 1000 });
      expect(failuresAt(strategy, [0, 900, 1000, 1100, 1200, 5000])).toEqual(trips);
    });

    test.for([FixedWindowStrategy, RollingWindowStrategy])('a success does not empty a window (%#)', (Strategy) => {
      const strategy = new Strategy({ threshold: 2, duration: 1000 });
      strategy.failure();
      strategy.success();
      expect(strategy.failure()).toBe(true);
      expect(() => new Strategy({ threshold: 2, windowMs: 1000 })).toThrow(/^duration must be/);
    });

    test.for([ConsecutiveFailureStrategy, FixedWindowStrategy, RollingWindowStrategy])(
      'clear forgets (%#)',
      (Strategy) => {
        const strategy = new Strategy({ threshold: 2, duration: 1000 });
        failuresAt(strategy, [0, 0]);
        strategy.clear();
        expect(failuresAt(strategy, [0, 0])).toEqual([false, true]);
        expect(() => new Strategy({ threshold: 0, duration: 1000 })).toThrow(/^threshold must be/);
      },
    );
  });
}
