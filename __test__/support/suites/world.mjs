import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { HostScope, ProcessScope } from 'polly-native';
import { inject, onTestFinished, vi } from 'vitest';

export const TEST_CLOCK = Symbol.for('polly-native.testClock');

/**
 * A target is what a suite runs against:
 *
 * - `label` names it.
 * - `openScope(id, options)` returns a scope, having passed it `options`, which hold the clock. Scopes with the same
 *   `id` share their state. With no `openScope`, the state is unshared.
 * - `stalenessMs` is the real time that a breaker may take to send an outcome or to see a change. Default 0.
 * - `boundsKeys: false` says that `maxKeys` does not apply.
 * - `runs` is the number of cases of each property. Default 40.
 */
export const UNSHARED = { label: 'no scope' };
export const PROCESS = {
  label: 'ProcessScope',
  openScope: (name, options) => new ProcessScope({ name, ...options }),
};
export const HOST = {
  label: 'HostScope',
  openScope: (name, options) => new HostScope({ name, directory: join(inject('runDirectory'), 'scopes'), ...options }),
};

/** One test's state and clock. The clock stands still between calls of `advance`, and timers are real. */
export function createWorld({ openScope, stalenessMs = 0 }) {
  const id = randomUUID();
  const realNow = Date.now;
  const scopes = [];
  let now = 1_000_000;
  let wallOffset = 0;
  let names = 0;
  Date.now = openScope ? () => realNow() + wallOffset : () => now;
  onTestFinished(async () => {
    Date.now = realNow;
    for (const scope of scopes) await (scope.remove ? scope.remove() : scope.close());
  });
  return {
    get now() {
      return now;
    },
    advance(ms) {
      now += ms;
    },
    /** Moves the wall clock too, by which a breaker times its calls. */
    lapse(ms) {
      now += ms;
      wallOffset += ms;
    },
    newName: () => `name-${++names}`,
    /** The options that put a limiter or a breaker in the scope. Each `sharer` has a scope object of its own. */
    place(name, sharer = 0) {
      if (!openScope) return { name };
      scopes[sharer] ??= openScope(id, { [TEST_CLOCK]: () => now });
      return { name, scope: scopes[sharer] };
    },
    settle: () => (stalenessMs > 0 ? sleep(stalenessMs) : undefined),
  };
}

export function until(check) {
  return vi.waitFor(check, { timeout: 20_000, interval: 2 });
}
