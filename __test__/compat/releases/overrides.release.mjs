// A release that knows no overrides goes on beside them, and does not undo them.
import * as polly from 'polly-native';
import { describe, expect, onTestFinished, test } from 'vitest';
import { current, releases } from './builds.mjs';
import { STORES, startSharer } from './sharers.mjs';

const SETTINGS = { limit: 5, windowMs: 3_600_000_000 };
const ADA = { key: 'ada' };

/** An operator has every right, where the sharers have only those that the release asks for. */
function controlOf({ scopeClass, scopeOptions: { username, password, ...options }, name }) {
  const scope = new polly[scopeClass](options);
  onTestFinished(() => scope.close());
  return scope.control(name);
}

describe.for(releases)('release $version', (release) => {
  describe.for(STORES)('on $store', ({ use }) => {
    const newLocation = use(release);

    test('keeps its own limit on the same count, and its changes leave the overrides in force', async () => {
      const location = newLocation();
      const [old, updated, late] = [release, current, current].map(startSharer);
      for (const sharer of [old, updated]) await sharer.run('open', location, 'FixedWindowLimiter', SETTINGS);
      expect(await updated.run('take', 2)).toBe(2);
      const control = await controlOf(location);
      await control.override({ limit: 8 });
      await control.override({ limit: 12 }, ADA);
      expect([await old.run('take', 20), await updated.run('take', 20)]).toEqual([3, 3]);

      await old.run('call', 'configure', { limit: 6 });
      await old.run('call', 'reset');
      await late.run('open', location, 'FixedWindowLimiter', SETTINGS);
      expect([await old.run('take', 20, ADA), await late.run('take', 20, ADA)]).toEqual([6, 6]);
      expect(await late.run('take', 20)).toBe(8);
      if (location.scopeClass === 'HostScope') expect(await old.run('list')).toHaveLength(1);
    });
  });
});
