// Tests of a TestScope that vitest and ava both run, each under its own fake timers. `tick(ms)` advances them.
import assert from 'node:assert/strict';
import * as polly from 'polly-native';
import { TestScope } from 'polly-native/testing';

const down = () => Promise.reject(new Error('down'));
const after = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const allowed = async (limiter, request) => (await limiter.takeAsync(request)).allowed;

/** Resolves with the time that `promise` took, on the fake clock. */
function timed(promise) {
  const startedAt = Date.now();
  return promise.then(() => Date.now() - startedAt);
}

const inEitherForm = {
  async 'two limiters of one name share a quota, which returns with the clock'(scope, tick) {
    const [first, second] = [0, 1].map(
      () => new polly.FixedWindowLimiter({ limit: 1, windowMs: 60_000, name: 'q', scope }),
    );
    assert.deepEqual([await allowed(first), await allowed(second)], [true, false]);
    await tick(59_999);
    assert.equal(await allowed(second), false);
    await tick(1);
    assert.equal(await allowed(second), true);
  },

  async 'waiters get their permits at the rate, and give up at their deadline'(scope, tick) {
    const limiter = new polly.GcraLimiter({ limit: 10, periodMs: 1000, name: 'q', scope });
    const waits = Promise.all([0, 1, 2].map(() => timed(limiter.waitForPermit())));
    await tick(0);
    const impatient = limiter.waitForPermit(50);
    await tick(1000);
    assert.deepEqual([await waits, await impatient], [[0, 100, 200], false]);
  },

  async 'a lease corrects its charge'(scope) {
    const limiter = new polly.SlidingWindowLimiter({ limit: 100, windowMs: 60_000, name: 'q', scope });
    await (await limiter.lease({ cost: 80 })).release(30);
    assert.equal((await limiter.peek({ cost: 0 })).remaining, 70);
  },

  async 'a slot is held beyond leaseMs, and its release wakes the waiter of another limiter at once'(scope, tick) {
    const [first, second] = [0, 1].map(() => new polly.ConcurrencyLimiter({ limit: 1, name: 'q', scope }));
    const lease = await first.lease();
    const wait = timed(second.lease());
    setTimeout(lease.release, 25_050);
    await tick(26_000);
    assert.deepEqual([await wait, lease.signal.aborted], [25_050, false]);
  },

  async 'two breakers of one name open together, and the break ends with the clock'(scope, tick) {
    const [first, second] = [0, 1].map(
      () => new polly.CircuitBreakerPolicy({ failureThreshold: 1, name: 'db', scope }),
    );
    await assert.rejects(first.execute(down), /down/);
    await assert.rejects(second.execute(down), { name: 'CircuitOpenError', retryAfterMs: 30_000 });
    await tick(30_000);
    assert.equal(await second.getState(), 'halfOpen');
  },

  async 'two bulkheads of one name share their slots'(scope, tick) {
    const pools = [0, 1].map(() => new polly.BulkheadPolicy({ maxConcurrent: 1, maxQueue: 1, name: 'pool', scope }));
    const calls = Promise.all(pools.map((pool) => timed(pool.execute(() => after(70)))));
    await tick(1000);
    assert.deepEqual(await calls, [70, 140]);
  },

  async 'two retry budgets of one name share their retries, which return with the clock'(scope, tick) {
    const options = { ratio: 0, minPerSecond: 0.2, windowMs: 10_000, name: 'retries', scope };
    const [budget, other] = [0, 1].map(() => new polly.RetryBudget(options));
    const retry = new polly.RetryPolicy({ maxAttempts: 9, budget, backoff: new polly.ConstantBackoff({ delay: 10 }) });
    const call = timed(assert.rejects(retry.execute(down), /down/));
    await tick(100);
    assert.deepEqual([await call, other.available], [20, 0]);
    await tick(12_000);
    assert.equal(other.available, 2);
  },

  async 'status shows the state, and an override expires with the clock'(scope, tick) {
    const limiter = new polly.FixedWindowLimiter({ limit: 1, windowMs: 86_400_000, name: 'api', scope });
    const breaker = new polly.CircuitBreakerPolicy({ name: 'db', scope });
    await (await scope.control('db')).isolate();
    await (await scope.control('api')).override({ limit: 5 }, { key: 'ada', ttlMs: 3_600_000 });
    await tick(600_000);
    const [api, db] = await scope.status();
    assert.deepEqual([api.keyOverrides[0].remainingMs, db.state], [3_000_000, 'isolated']);
    assert.equal(await breaker.getState(), 'isolated');
    assert.equal(await allowed(limiter, { key: 'ada', cost: 2 }), true);
    await tick(3_000_000);
    assert.equal(await allowed(limiter, { key: 'ada' }), false);
  },

  async 'fail and recover each announce themselves once'(scope, tick) {
    const events = [];
    polly.observe(scope, ({ event, outageMs }) => events.push([event, outageMs, scope.available]));
    for (const step of ['recover', 'fail', 'fail', 'recover', 'recover']) {
      scope[step]();
      await tick(500);
    }
    assert.deepEqual(events, [
      ['scope_unavailable', undefined, false],
      ['scope_recovered', 1000, true],
    ]);
  },
};

const withoutRemote = {
  async 'between fail and recover every use throws a ScopeError, and no slot is lost'(scope) {
    const limiter = new polly.GcraLimiter({ limit: 1, periodMs: 1000, name: 'q', scope });
    const slots = new polly.ConcurrencyLimiter({ limit: 1, name: 'slots', scope });
    const breaker = new polly.CircuitBreakerPolicy({ name: 'db', scope });
    await breaker.execute(() => 1);
    const lease = await slots.lease();
    const waiting = assert.rejects(slots.lease(), { name: 'ScopeError' });
    scope.fail();
    assert.throws(() => limiter.take(), { name: 'ScopeError' });
    await assert.rejects(breaker.execute(down), { name: 'ScopeError' });
    await assert.rejects(scope.status(), { name: 'ScopeError' });
    await lease.release();
    await waiting;
    scope.recover();
    assert.deepEqual([limiter.acquire(), await breaker.execute(() => 1)], [true, 1]);
    await slots.lease({ wait: false });
  },
};

const withRemote = {
  async 'waiters go on at the rate through an outage'(scope, tick) {
    const limiter = new polly.GcraLimiter({ limit: 10, periodMs: 1000, name: 'q', scope });
    const waits = Promise.all([0, 1, 2, 3].map(() => timed(limiter.waitForPermit())));
    await tick(150);
    scope.fail();
    await tick(1000);
    assert.deepEqual(await waits, [0, 100, 200, 300]);
  },

  async 'a lease outlasts a short outage, and loses its slots in a long one'(scope, tick) {
    const limiter = new polly.ConcurrencyLimiter({ limit: 1, name: 'q', scope });
    const lease = await limiter.lease();
    for (const outageMs of [5000, 5000, 10_000]) {
      assert.equal(lease.signal.aborted, false);
      scope.fail();
      await tick(outageMs);
      scope.recover();
    }
    assert.equal(lease.signal.reason.name, 'ScopeUnavailableError');
    await limiter.lease({ wait: false });
    await lease.release();
    await assert.rejects(limiter.lease({ wait: false }), { name: 'RateLimitRejectedError' });
  },

  async 'a break goes on running out during an outage'(scope, tick) {
    const breaker = new polly.CircuitBreakerPolicy({ failureThreshold: 1, name: 'db', scope });
    await assert.rejects(breaker.execute(down), /down/);
    scope.fail();
    await tick(30_000);
    await assert.rejects(breaker.execute(down), /down/);
    assert.equal(await breaker.getState(), 'open');
    scope.recover();
    assert.equal(await breaker.getState(), 'halfOpen');
  },
};

function casesFor(remote, cases) {
  return Object.entries(cases).map(([title, run]) => ({
    title: `${remote ? 'remote' : 'local'}: ${title}`,
    /** `installClock` returns `tick`. It is called after the scope is made, as when a module makes the scope. */
    async run(installClock) {
      const scope = new TestScope({ remote });
      scope.onUnavailable(() => {});
      try {
        await run(scope, installClock());
      } finally {
        await scope.close();
      }
    },
  }));
}

export const cases = [
  ...casesFor(false, { ...inEitherForm, ...withoutRemote }),
  ...casesFor(true, { ...inEitherForm, ...withRemote }),
];
