import { ScopeError, ScopeUnavailableError } from '../common/errors.js';
import { startBackgroundTimer, stopTimer, type Timer } from '../common/timers.js';
import { OutageReporter, type OutageSettings } from '../scopes/outages.js';
import { type LinkListener, REDIS_SCOPE_NAME } from '../scopes/redis-link.js';

/**
 * Where a test scope's clock starts. An unshared core's clock starts at 0, so the time of a charge tells whether the
 * scope made it, or an unshared stand-in during an outage.
 */
export const CLOCK_START = 1e12;

/** A lease on Redis is given up when this share of `leaseMs` has passed with no renewal, a little before it expires. */
const LEASE_LIFE_SHARE = 0.75;

/** What the states in one `TestScope` have in common: the time, and whether the scope is failing. */
export class SimulatedLink {
  readonly settings: OutageSettings;
  readonly reporter: OutageReporter;
  /** The limiters that have waiters for slots, or leases. */
  readonly listeners = new Set<LinkListener>();
  /** What must be done when the current outage ends, by the name of the state that it concerns. */
  readonly atRecovery = new Map<string, () => void>();
  /** The `policyName` of the scope's errors. */
  readonly name: string;
  /** How many outages have begun. */
  outageCount = 0;
  isClosed = false;
  readonly #isRemote: boolean;
  readonly #standIns = new Map<string, unknown>();
  readonly #leaseLivesMs = new Set<number>();
  #leaseTimers: Timer[] = [];
  #lastReading = Date.now();
  #time = CLOCK_START;

  constructor(isRemote: boolean, settings: OutageSettings) {
    this.#isRemote = isRemote;
    this.name = isRemote ? REDIS_SCOPE_NAME : 'TestScope';
    this.settings = settings;
    this.reporter = new OutageReporter(settings.whenUnavailable, this.now);
  }

  /** Counts only the forward steps of `Date.now()`, since installing or removing a fake clock can set it back. */
  readonly now = (): number => {
    const reading = Date.now();
    this.#time += Math.max(reading - this.#lastReading, 0);
    this.#lastReading = reading;
    return this.#time;
  };

  /** False once the scope is closed, so that calls then get the error of a closed scope. */
  get isDown(): boolean {
    return this.reporter.isInOutage && !this.isClosed;
  }

  error(): ScopeError {
    if (this.#isRemote)
      return new ScopeUnavailableError('Redis is unavailable: TestScope.fail() was called', this.name);
    return new ScopeError('The scope cannot be used: TestScope.fail() was called', this.name);
  }

  requireUp(): void {
    if (this.isDown) throw this.error();
  }

  /** What decides for a name in an outage. Objects with the same name and settings share it, as they do on Redis. */
  standInFor<T>(identity: unknown[], create: () => T): T {
    const id = JSON.stringify(identity);
    if (!this.#standIns.has(id)) this.#standIns.set(id, create());
    return this.#standIns.get(id) as T;
  }

  /** Returns the function that says whether an outage has now outlasted the leases with that `leaseMs`. */
  watchLeases(leaseMs: number): () => boolean {
    const lifeMs = Math.floor(leaseMs * LEASE_LIFE_SHARE);
    this.#leaseLivesMs.add(lifeMs);
    return () => this.reporter.outageMs >= lifeMs;
  }

  /** Makes every waiter for slots ask again. */
  wakeWaiters(): void {
    // Deferred, since a queue may be in the middle of freeing a slot itself.
    void Promise.resolve().then(() => this.#tell((listener) => listener.onSubscribed()));
  }

  fail(): void {
    if (this.reporter.isInOutage || this.isClosed) return;
    // A real timer may fire a millisecond before `Date.now()` has moved that far.
    const startTimerFor = (lifeMs: number): Timer =>
      startBackgroundTimer(() => this.#tell((listener) => listener.onLeasesLost()), lifeMs + 1);
    this.#leaseTimers = Array.from(this.#leaseLivesMs, startTimerFor);
    this.outageCount++;
    this.reporter.begin(this.error());
  }

  recover(): void {
    if (!this.isDown) return;
    this.#leaseTimers.forEach(stopTimer);
    for (const restore of this.atRecovery.values()) restore();
    this.atRecovery.clear();
    this.wakeWaiters();
    this.reporter.end();
  }

  close(): void {
    this.#leaseTimers.forEach(stopTimer);
    this.#tell((listener) => listener.onClosing());
    this.isClosed = true;
    this.wakeWaiters();
  }

  #tell(news: (listener: LinkListener) => void): void {
    for (const listener of [...this.listeners]) news(listener);
  }
}
