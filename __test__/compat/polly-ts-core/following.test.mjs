// Correction 1: how long a context's signal follows the caller's.
import { addAbortListener, getEventListeners, once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { pipeline, RetryPolicy, TimeoutPolicy } from 'polly-native';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { caller, reason, untilAborted } from '../../support/calls.mjs';
import { collect } from '../../support/collect-garbage.mjs';
import { serve } from '../../support/http-server.mjs';
import { KINDS, passing } from '../../support/policy-kinds.mjs';

const policy = pipeline(new RetryPolicy(), new TimeoutPolicy({ timeoutMs: Infinity }));

/** Ways to notice an abort that keep no reference to the signal, or only the one that they return. */
const OBSERVERS = {
  addEventListener: (signal, note) => signal.addEventListener('abort', note),
  "EventTarget's own method": (signal, note) => EventTarget.prototype.addEventListener.call(signal, 'abort', note),
  onabort: (signal, note) => void Object.assign(signal, { onabort: note }),
  'events.addAbortListener': (signal, note) => void addAbortListener(signal, note),
  'events.once': (signal, note) => void once(signal, 'abort').then(note),
  'the signal option of a listener': (signal, note) => {
    const target = new EventTarget();
    target.addEventListener('ping', note, { signal });
    return () => getEventListeners(target, 'ping').length === 0 && note();
  },
  'a kept signal': (signal, note) => () => signal.aborted && note(),
};

describe.for([
  ["the caller's signal", (signal) => signal],
  ["an AbortSignal.any of the caller's", (signal) => AbortSignal.any([signal])],
])('after settling and a collection, an abort of %s', ([, derive]) => {
  test('reaches every kind of observer', async () => {
    const { signal, abort } = caller();
    const noticed = new Set();
    const polls = [];
    for (const [name, observe] of Object.entries(OBSERVERS)) {
      const note = noticed.add.bind(noticed, name);
      polls.push(await policy.execute((context) => observe(context.signal, note), derive(signal)));
    }
    await collect();
    abort();
    for (const poll of polls) poll?.();
    await new Promise(setImmediate);
    expect([...noticed].sort()).toEqual(Object.keys(OBSERVERS).sort());
  });

  test('reaches a listener under every policy, and a call that nothing else refers to', async () => {
    const { signal, abort } = caller();
    const reasons = [];
    const listen = (context) => context.signal.addEventListener('abort', ({ target }) => reasons.push(target.reason));
    for (const kind of KINDS) await passing(kind).execute(listen, derive(signal));
    const combined = (context) => untilAborted({ signal: AbortSignal.any([context.signal]) });
    for (const fn of [untilAborted, combined]) policy.execute(fn, derive(signal)).catch((error) => reasons.push(error));
    await collect();
    abort();
    await new Promise(setImmediate);
    expect(reasons).toEqual([...KINDS, untilAborted, combined].map(() => reason));
  });

  test('cancels a response body that is still streaming', async () => {
    const url = await serve((_, response) => response.write('first'));
    const { signal, abort } = caller();
    const response = await policy.execute((context) => fetch(url, { signal: context.signal }), derive(signal));
    await collect();
    abort();
    await expect(response.text()).rejects.toThrow(/caller left|aborted/);
  });
});

test('a signal that nobody could notice is collected, and then no listener is left', async () => {
  const { signal } = caller();
  const listener = () => {};
  const uses = [
    () => {},
    (inner) => inner.addEventListener('other', listener),
    (inner) => inner.removeEventListener('abort', listener, inner.addEventListener('abort', listener)),
  ];
  const references = [];
  for (const use of uses)
    references.push(await policy.execute((context) => new WeakRef(context.signal, use(context.signal)), signal));
  await collect();
  expect(references.filter((reference) => reference.deref())).toEqual([]);
  // The listener goes in a finalizer, which the engine runs when it sees fit.
  for (let tries = 0; tries < 100 && getEventListeners(signal, 'abort').length > 0; tries++) await collect();
  expect(getEventListeners(signal, 'abort')).toEqual([]);
});

test.for([
  ['reads', (context) => context.signal.aborted],
  ['does not read', () => {}],
])(
  'a per-call AbortSignal.any over a long-lived signal is collected when the operation %s its signal',
  async ([, fn]) => {
    const shutdown = caller();
    const waiting = pipeline(passing('HedgingPolicy', { maxHedges: 1, delayMs: 3_600_000 }), policy);
    const call = async () => {
      const signal = AbortSignal.any([shutdown.signal, caller().signal]);
      await waiting.execute(fn, signal);
      return new WeakRef(signal);
    };
    const references = await Promise.all(Array.from({ length: 50 }, call));
    await collect();
    await collect();
    expect(references.filter((reference) => reference.deref())).toEqual([]);
    shutdown.abort();
  },
);

test("concurrent calls share one listener on the caller's signal, and all hear its abort in order", async () => {
  const { signal, abort } = caller();
  const order = [];
  const indexes = Array.from({ length: 100 }, (_, index) => index);
  const calls = indexes.map((index) => policy.execute(untilAborted, signal).catch(() => order.push(index)));
  expect(getEventListeners(signal, 'abort')).toHaveLength(1);
  abort();
  await Promise.all(calls);
  expect([order, getEventListeners(signal, 'abort')]).toEqual([indexes, []]);
});

describe('a kept signal that had no listener when the caller aborted', () => {
  const READERS = {
    aborted: (signal) => signal.aborted && signal.reason,
    reason: (signal) => signal.reason,
    throwIfAborted: async (signal) => signal.throwIfAborted(),
    'AbortSignal.any': (signal) => AbortSignal.any([signal]).reason,
    Request: (signal) => new Request('http://127.0.0.1/', { signal }).signal.reason,
    'timers/promises': (signal) => sleep(60_000, undefined, { signal }).catch(({ cause }) => cause),
    execute: (signal) => policy.execute(() => {}, signal),
  };

  async function abortedLater() {
    const { signal, abort } = caller();
    const kept = await policy.execute((context) => context.signal, signal);
    abort();
    return kept;
  }

  test.for(Object.entries(READERS))('shows the abort to %s', async ([, read]) => {
    expect(await Promise.resolve(read(await abortedLater())).catch((error) => error)).toBe(reason);
  });

  test('does not fire the abort at a listener that is added now', async () => {
    const [kept, heard] = [await abortedLater(), []];
    kept.addEventListener('abort', () => heard.push('abort'));
    expect([kept.aborted, heard]).toEqual([true, []]);
  });
});

test("a signal that is only read puts no listener on the caller's", async () => {
  const { signal } = caller();
  const kept = await policy.execute((context) => context.signal, signal);
  expect([kept.aborted, kept instanceof AbortSignal, getEventListeners(signal, 'abort')]).toEqual([false, true, []]);
});

test("a signal of a class that is not Node's follows for as long as it is in use", async () => {
  class ForeignController {
    signal = Object.assign(new EventTarget(), { aborted: false });
    abort(reason) {
      Object.assign(this.signal, { aborted: true, reason }).dispatchEvent(new Event('abort'));
    }
  }
  const { signal, abort } = caller();
  vi.stubGlobal('AbortController', ForeignController);
  onTestFinished(vi.unstubAllGlobals);
  const heard = [];
  const listener = ({ target }) => heard.push(target.reason);
  const kept = await policy.execute((context) => context.signal, signal);
  const dropped = await policy.execute((context) => new WeakRef(context.signal), signal);
  await policy.execute((context) => context.signal.addEventListener('abort', listener), signal);
  await collect();
  abort();
  expect([kept instanceof AbortSignal, kept.reason, dropped.deref(), heard]).toEqual([
    false,
    reason,
    undefined,
    [reason],
  ]);
});

test("a nested execute follows the outermost caller's signal after a collection", async () => {
  const { signal, abort } = caller();
  const inner = await policy.execute((outer) => policy.execute((context) => context.signal, outer.signal), signal);
  await collect();
  abort();
  expect(inner.reason).toBe(reason);
});

describe("an AbortSignal.any of the context's signal, kept after the call", () => {
  /** From Node 24, nothing tells a signal of a dependant that has no listener. */
  const isAnnounced = Number.parseInt(process.versions.node, 10) < 24;
  const combine = ({ signal }) => AbortSignal.any([signal, caller().signal]);

  test.for([
    ['made directly', combine],
    ['made from another', (context) => AbortSignal.any([combine(context)])],
  ])('follows after a collection, when %s', async ([, fn]) => {
    const { signal, abort } = caller();
    const [listened, polled] = [await policy.execute(fn, signal), await policy.execute(fn, signal)];
    const heard = [];
    listened.addEventListener('abort', () => heard.push(listened.reason));
    await collect();
    abort();
    expect(heard).toEqual([reason]);
    if (isAnnounced) expect(polled.reason).toBe(reason);
  });

  test('leaves nothing on a long-lived signal once it is dropped', async () => {
    const { signal } = caller();
    await policy.execute((context) => void combine(context), signal);
    for (let tries = 0; tries < 100 && getEventListeners(signal, 'abort').length > 0; tries++) await collect();
    expect(getEventListeners(signal, 'abort')).toEqual([]);
  });
});
