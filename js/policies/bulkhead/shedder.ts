import { type Gauge, gauge, type ReportedEvent } from '../../common/description.js';
import type { PolicyEventEmitter } from '../../common/events.js';
import { startBackgroundTimer } from '../../common/timers.js';
import { SheddingCore } from '../../engine/generated.js';

/** The shedding core, and the timer by whose lateness it knows the event loop's delay. */
export class Shedder {
  isOverloaded = false;
  readonly maxDelayMs: number;
  readonly #changes: PolicyEventEmitter<ReportedEvent>;
  readonly #core: SheddingCore;
  /** The `setTimeout` that runs the ticks, if they run. A fake clock that is removed takes its timers with it. */
  #timers: typeof setTimeout | undefined;
  #run = 0;

  constructor(maxDelayMs: number, changes: PolicyEventEmitter<ReportedEvent>) {
    this.maxDelayMs = maxDelayMs;
    this.#changes = changes;
    this.#core = new SheddingCore(maxDelayMs);
  }

  /** Ends the ticks, and any shedding. */
  stop(): void {
    this.#run++;
    this.#follow({ goesOn: false, isOverloaded: false });
  }

  gauges(): Gauge[] {
    return [
      gauge(
        'bulkhead.event_loop_delay',
        's',
        "How late a bulkhead's timer last ran",
        () => this.#core.delayMs() / 1000,
      ),
      gauge('bulkhead.shedding', '1', 'Whether a bulkhead is shedding load', () => Number(this.isOverloaded)),
    ];
  }

  admit(priority: number, now: number): boolean {
    if (this.#timers !== setTimeout) this.#start(now);
    return this.#follow(this.#core.admit(priority, now));
  }

  #start(now: number): void {
    const tickMs = this.#core.start(now);
    const run = ++this.#run;
    this.#timers = setTimeout;
    const tick = (): void => {
      if (run !== this.#run) return;
      if (this.#timers === setTimeout && this.#follow(this.#core.tick(Date.now()))) startBackgroundTimer(tick, tickMs);
      else this.#timers = undefined;
    };
    startBackgroundTimer(tick, tickMs);
  }

  #follow({ goesOn, isOverloaded }: { goesOn: boolean; isOverloaded: boolean }): boolean {
    if (isOverloaded !== this.isOverloaded) {
      this.isOverloaded = isOverloaded;
      this.#changes.emit({ event: isOverloaded ? 'shedding_started' : 'shedding_stopped' });
    }
    return goesOn;
  }
}
