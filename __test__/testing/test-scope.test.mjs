import { FixedWindowLimiter } from 'polly-native';
import { TestScope } from 'polly-native/testing';
import { afterEach, expect, test, vi } from 'vitest';
import { cases } from './fake-clock-cases.mjs';

afterEach(() => vi.useRealTimers());

test.for(cases.map(({ title, run }) => [title, run]))('%s', ([, run]) =>
  run(() => {
    vi.useFakeTimers();
    return (ms) => vi.advanceTimersByTimeAsync(ms);
  }),
);

test('two scopes share nothing', () => {
  const limiterIn = (scope) => new FixedWindowLimiter({ limit: 1, windowMs: 60_000, name: 'q', scope });
  expect([limiterIn(new TestScope()).acquire(), limiterIn(new TestScope()).acquire()]).toEqual([true, true]);
});

test('a bad option is named', () => {
  expect(() => new TestScope({ whenUnavailable: 'allow' })).toThrow(/need remote: true/);
  expect(() => new TestScope({ remote: true, whenUnavailable: 'open' })).toThrow(/^whenUnavailable must be/);
  expect(() => new TestScope({ remote: true, localShare: 2 })).toThrow(/^localShare must be/);
});
