// Timers for any length of time. The globals are looked up at each use, so that fake timers govern them.

/** Node fires a longer timer after 1 ms. */
const MAX_TIMER_MS = 2 ** 31 - 1;

class LongTimer {
  current: Timer;
  #isBackground = false;

  constructor(callback: () => void, ms: number) {
    this.#continue(callback, ms);
  }

  unref(): void {
    this.#isBackground = true;
    unref(this.current);
  }

  #continue(callback: () => void, ms: number): void {
    const isLast = ms <= MAX_TIMER_MS;
    const onTime = isLast ? callback : (): void => this.#continue(callback, ms - MAX_TIMER_MS);
    this.current = setTimeout(onTime, isLast ? ms : MAX_TIMER_MS);
    if (this.#isBackground) unref(this.current);
  }
}

export type Timer = ReturnType<typeof setTimeout> | LongTimer | undefined;

/** `Infinity` sets no timer. */
export function startTimer(callback: () => void, ms: number): Timer {
  if (ms <= MAX_TIMER_MS) return setTimeout(callback, ms);
  return ms === Number.POSITIVE_INFINITY ? undefined : new LongTimer(callback, ms);
}

/** A fake clock's timer, or a browser's, is a plain number. */
function unref(timer: Timer): void {
  timer?.unref?.();
}

/** A timer that keeps no process alive. */
export function startBackgroundTimer(callback: () => void, ms: number): Timer {
  const timer = startTimer(callback, ms);
  unref(timer);
  return timer;
}

export function stopTimer(timer: Timer): void {
  if (timer instanceof LongTimer) stopTimer(timer.current);
  else if (timer !== undefined) clearTimeout(timer);
}

/** Node keeps an empty timer list until its time is up, so only lists of short timers are left in place. */
const MAX_KEPT_LIST_MS = 60_000;

/**
 * Stops a timer whose duration the next call will use again. Node keeps one list of timers for each duration, and drops
 * the list with its last timer unless that timer is unreferenced. Making a new list costs more than the rest of a
 * pipeline.
 */
export function stopRecurringTimer(timer: Timer, ms: number): void {
  if (ms <= MAX_KEPT_LIST_MS) unref(timer);
  stopTimer(timer);
}
