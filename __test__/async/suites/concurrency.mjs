import { describe, expect, test, vi } from 'vitest';
import { advance, after, deferred, listenersOn, watch } from './support.mjs';

export default function suite({ Semaphore, SingleFlight, LazyResource }) {
  describe('Semaphore', () => {
    test('admits as many as it has permits, and the rest in order', async () => {
      const semaphore = new Semaphore('2');
      const work = async () => {
        expect(await semaphore.acquire()).toBeUndefined();
        await after(100);
        semaphore.release();
      };
      const calls = Array.from({ length: 5 }, () => watch(work()));
      expect([semaphore.available, semaphore.waiting]).toEqual([0, 3]);
      await advance(300);
      expect(calls).toEqual([100, 100, 200, 200, 300].map((at) => ({ at })));
      expect([semaphore.available, semaphore.waiting]).toEqual([2, 0]);
    });

    test('a released permit goes to the first waiter, not to a newcomer', async () => {
      const semaphore = new Semaphore(1);
      expect(semaphore.tryAcquire()).toBe(true);
      const waiter = semaphore.acquire();
      semaphore.release();
      expect(semaphore.tryAcquire()).toBe(false);
      await waiter;
    });

    test('a release without an acquire throws, and adds no permit', async () => {
      const semaphore = new Semaphore(1);
      await semaphore.acquire();
      semaphore.release();
      expect(() => semaphore.release()).toThrow(/no permit held/);
      expect([semaphore.tryAcquire(), semaphore.tryAcquire()]).toEqual([true, false]);
    });

    test.for(['before', 'after'])('an abort just %s the release passes the permit to the next', async (when) => {
      const semaphore = new Semaphore(1);
      const controller = new AbortController();
      await semaphore.acquire();
      const waiters = [watch(semaphore.acquire(controller.signal)), watch(semaphore.acquire())];
      if (when === 'before') controller.abort('stop');
      semaphore.release();
      controller.abort('stop');
      await advance(0);
      expect(waiters).toEqual([{ error: 'stop', at: 0 }, { at: 0 }]);
      semaphore.release();
      expect([semaphore.available, semaphore.waiting, listenersOn(controller.signal)]).toEqual([1, 0, 0]);
    });

    test('an aborted caller takes no free permit', async () => {
      const semaphore = new Semaphore(1);
      await expect(semaphore.acquire({ signal: AbortSignal.abort('early') })).rejects.toBe('early');
      expect(semaphore.available).toBe(1);
    });

    test('run holds a permit until its function settles', async () => {
      const semaphore = new Semaphore(1);
      const failing = watch(semaphore.run(() => after(50).then(() => Promise.reject('bad'))));
      const next = watch(semaphore.run(() => 'ok'));
      await advance(50);
      expect([failing, next]).toEqual([
        { error: 'bad', at: 50 },
        { value: 'ok', at: 50 },
      ]);
      expect(semaphore.available).toBe(1);
    });

    test.for([0, -1, 0.5, Number.NaN])('of %d is refused', (permits) => {
      expect(() => new Semaphore(permits)).toThrow(RangeError);
    });
  });

  describe('SingleFlight', () => {
    test('shares a run for each key, and does not remember its value', async () => {
      const flight = new SingleFlight();
      let runs = 0;
      const load = () => after(10, ++runs);
      const calls = ['a', 'a', 7, '7'].map((key) => flight.do(key, load));
      await advance(10);
      calls.push(flight.do('a', load));
      await advance(10);
      expect(await Promise.all(calls)).toEqual([1, 1, 2, 2, 3]);
    });

    test('shares a failure, even a synchronous one, and does not remember it', async () => {
      const flight = new SingleFlight();
      const calls = [watch(flight.do('a', () => JSON.parse(''))), watch(flight.do('a', () => 'unused'))];
      await advance(0);
      expect(calls.map(({ error }) => error)).toEqual([expect.any(SyntaxError), calls[0].error]);
      expect(await flight.do('a', () => 'ok')).toBe('ok');
    });

    test('aborts the run only when every caller has left', async () => {
      const flight = new SingleFlight();
      const load = vi.fn(() => after(100));
      const controllers = [new AbortController(), new AbortController()];
      const calls = controllers.map(({ signal }) => watch(flight.do('a', load, signal)));
      const [[shared]] = load.mock.calls;
      controllers[0].abort('first');
      await advance(10);
      expect([calls, shared.aborted]).toEqual([[{ error: 'first', at: 0 }, {}], false]);
      controllers[1].abort('second');
      await advance(90);
      expect([calls[1], shared.aborted]).toEqual([{ error: 'second', at: 10 }, true]);
      expect(controllers.map(({ signal }) => listenersOn(signal))).toEqual([0, 0]);
    });

    test('forget lets the next call start afresh', async () => {
      const flight = new SingleFlight();
      const old = deferred();
      const first = flight.do('a', () => old.promise);
      flight.forget('a');
      expect(await flight.do('a', () => 'new')).toBe('new');
      old.resolve('old');
      expect(await first).toBe('old');
    });

    test.for([undefined, {}])('refuses the key %j, which would merge unrelated calls', (key) =>
      expect(new SingleFlight().do(key, () => 1)).rejects.toThrow(/^key must be a string/),
    );
  });

  describe('LazyResource', () => {
    class ByHand extends LazyResource {
      loads = [];

      load(signal) {
        this.loads.push({ ...deferred(), signal });
        return this.loads.at(-1).promise;
      }
    }

    test('loads at its first use, once, even if the value is undefined', async () => {
      const resource = new ByHand();
      expect(resource.loads).toEqual([]);
      const calls = [resource.get(), resource.get()];
      expect(resource.isLoaded).toBe(false);
      resource.loads[0].resolve(undefined);
      await Promise.all(calls);
      await resource.get();
      expect([resource.loads.length, resource.isLoaded]).toEqual([1, true]);
      await expect(resource.get(AbortSignal.abort('early'))).rejects.toBe('early');
    });

    test('does not remember a failure', async () => {
      const resource = new ByHand();
      const first = resource.get();
      resource.loads[0].reject('bad');
      await expect(first).rejects.toBe('bad');
      const second = resource.get();
      resource.loads[1].resolve('ok');
      expect(await second).toBe('ok');
    });

    test('does not keep a load that began before clear', async () => {
      const resource = new ByHand();
      const first = resource.get();
      resource.clear();
      resource.loads[0].resolve('old');
      expect([await first, resource.isLoaded]).toEqual(['old', false]);
      const second = resource.get();
      resource.loads[1].resolve('new');
      expect([await second, resource.isLoaded]).toEqual(['new', true]);
      resource.clear();
      expect(resource.isLoaded).toBe(false);
    });

    test('an abandoned load that ends late does not replace its successor', async () => {
      const resource = new ByHand();
      const controller = new AbortController();
      const first = resource.get(controller.signal);
      controller.abort('stop');
      await expect(first).rejects.toBe('stop');
      const second = resource.get();
      resource.loads[1].resolve('new');
      await second;
      resource.loads[0].resolve('old');
      await advance(0);
      expect([await resource.get(), resource.loads[0].signal.aborted]).toEqual(['new', true]);
    });

    test('says so if load is missing', () =>
      expect(new (class extends LazyResource {})().get()).rejects.toThrow(/load must be a function/));
  });
}
