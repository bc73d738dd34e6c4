// ava runs each file in a worker thread, so this also loads the addon off the main thread.
import FakeTimers from '@sinonjs/fake-timers';
import test from 'ava';
import * as api from 'polly-native';
import scenarios from '../package/fixtures/scenarios.cjs';

for (const [title, scenario] of Object.entries(scenarios)) {
  test.serial(title, async (t) => {
    const clock = FakeTimers.install({ now: 0, toFake: ['setTimeout', 'clearTimeout', 'Date'] });
    t.teardown(() => clock.uninstall());
    await scenario(api, (ms) => clock.tickAsync(ms));
    t.is(clock.countTimers(), 0);
  });
}

test('t.throwsAsync recognises a rejection', async (t) => {
  const policy = new api.CircuitBreakerPolicy({ name: 'payments' });
  await policy.isolate();
  const error = await t.throwsAsync(policy.execute(t.fail), { instanceOf: api.CircuitOpenError });
  t.is(error.policyName, 'payments');
});
