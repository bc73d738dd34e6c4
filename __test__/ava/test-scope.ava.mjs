import FakeTimers from '@sinonjs/fake-timers';
import test from 'ava';
import { cases } from '../testing/fake-clock-cases.mjs';

for (const { title, run } of cases) {
  test.serial(title, async (t) => {
    const installClock = () => {
      const clock = FakeTimers.install({ toFake: ['setTimeout', 'clearTimeout', 'Date'] });
      t.teardown(() => clock.uninstall());
      return (ms) => clock.tickAsync(ms);
    };
    await t.notThrowsAsync(run(installClock));
  });
}
