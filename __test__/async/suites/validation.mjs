import { describe, expect, test } from 'vitest';

const NEVER_POSITIVE = [0, -1, Number.NaN, '1', undefined];

export default function suite(api) {
  describe.for([
    ['assertPositiveInt', [1, 2 ** 32], [...NEVER_POSITIVE, 1.5, Number.POSITIVE_INFINITY]],
    ['assertPositive', [0.5, 1, Number.POSITIVE_INFINITY], NEVER_POSITIVE],
  ])('%s', ([name, good, bad]) => {
    test.for(good)('accepts %d', (value) => {
      expect(() => api[name](value)).not.toThrow();
    });

    test.for(bad)('refuses %s', (value) => {
      expect(() => api[name](value)).toThrow(RangeError);
      expect(() => api[name](value, 'size')).toThrow(/^size must be .*, but is /);
    });
  });
}
