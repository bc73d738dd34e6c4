import { callQuietly } from '../../common/callbacks.js';
import { startBackgroundTimer } from '../../common/timers.js';
import type { LimiterCore } from '../../engine/generated.js';
import { openSlotWatch, type SlotWatch } from '../../engine/scopes.js';
import type { Waiters } from './waiters.js';

/** A watch has a thread of its own, so it is kept this long for the next waiter. */
const LINGER_MS = 1000;

/** A wake-up makes each key with waiters ask. Wake-ups are spaced so that they cause no more asks than this. */
const MAX_ASKS_PER_MS = 50;

/** Wakes a limiter's waiters when another thread or process of its scope may have made room. */
export class SlotWatcher {
  /** The store counts each of its queue's asks here. */
  asks = 0;
  readonly #core: LimiterCore;
  #watch: SlotWatch | undefined;
  #waiters: Pick<Waiters, 'wakeAll'> | undefined;
  #isLingering = false;
  #isResting = false;
  #wasWokenAtRest = false;

  constructor(core: LimiterCore) {
    this.#core = core;
  }

  /** Returns the function that stops it. */
  start(waiters: Pick<Waiters, 'wakeAll'>): () => void {
    this.#waiters = waiters;
    this.#open();
    return this.#stop;
  }

  /** Without a watch, as when no thread can be started, the waiters still ask at intervals. */
  #open(): void {
    if (this.#watch?.hasEnded() === false) return;
    this.#close();
    callQuietly((core) => {
      this.#watch = openSlotWatch(core, this.#wake);
    }, this.#core);
  }

  #close(): void {
    this.#watch?.close();
    this.#watch = undefined;
  }

  readonly #stop = (): void => {
    this.#waiters = undefined;
    if (this.#isLingering) return;
    this.#isLingering = true;
    startBackgroundTimer(() => {
      this.#isLingering = false;
      if (this.#waiters === undefined) this.#close();
    }, LINGER_MS);
  };

  readonly #wake = (): void => {
    this.#wasWokenAtRest = this.#isResting;
    if (this.#waiters === undefined || this.#isResting) return;
    this.#open();
    this.asks = 0;
    this.#waiters.wakeAll();
    if (this.asks < MAX_ASKS_PER_MS) return;
    this.#isResting = true;
    startBackgroundTimer(() => {
      this.#isResting = false;
      if (this.#wasWokenAtRest) this.#wake();
    }, this.asks / MAX_ASKS_PER_MS);
  };
}
