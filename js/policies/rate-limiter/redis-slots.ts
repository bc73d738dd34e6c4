import { ScopeError, ScopeUnavailableError } from '../../common/errors.js';
import { type LinkListener, REDIS_SCOPE_NAME, type RedisLink } from '../../scopes/redis-link.js';
import type { HeldLease } from './lease.js';
import type { Key, Waiters } from './waiters.js';

/** A key that has not been asked for in this long is forgotten. Any waiters that it still has then ask on their timer. */
const TOPIC_LIFE_MS = 5000;

const LOST =
  'The lease has lost its slots: Redis could not be reached for leaseMs, or no longer lists the lease. ' +
  'Another caller may have them now.';
const CLOSED = 'The lease has lost its slots, since its scope was closed.';

type News = Pick<RedisLink, 'listeners' | 'isClosed'>;

/** What only the store that granted a lease can do for it. */
export interface GrantedSlots {
  isLost(): boolean;
  free(): void;
}

/** Passes Redis's news to one limiter's waiters and leases. It listens only while it has either. */
export class RedisSlots implements LinkListener {
  readonly #link: News;
  readonly #leases = new Map<HeldLease, GrantedSlots>();
  #waiters: Pick<Waiters, 'wake' | 'wakeAll'> | undefined;
  /** The keys that were asked for since `#topicsSince`, and those of the period before, by topic. */
  #keys = new Map<number, Key>();
  #olderKeys = new Map<number, Key>();
  #topicsSince = 0;

  constructor(link: News) {
    this.#link = link;
  }

  watch(waiters: Pick<Waiters, 'wake' | 'wakeAll'>): () => void {
    this.#waiters = waiters;
    this.#link.listeners.add(this);
    return () => {
      this.#waiters = undefined;
      this.#keys.clear();
      this.#olderKeys.clear();
      this.#leaveIfIdle();
    };
  }

  /** Notes that the key has waiters. */
  expect(topic: number, key: Key): void {
    const now = performance.now();
    if (now - this.#topicsSince > TOPIC_LIFE_MS) {
      [this.#olderKeys, this.#keys, this.#topicsSince] = [this.#keys, new Map(), now];
    }
    this.#keys.set(topic, key);
  }

  track(lease: HeldLease, slots: GrantedSlots): void {
    if (this.#link.isClosed) {
      lease.lose(new ScopeError(CLOSED, REDIS_SCOPE_NAME));
      return;
    }
    this.#leases.set(lease, slots);
    this.#link.listeners.add(this);
    lease.onFreed = () => {
      this.#leases.delete(lease);
      this.#leaveIfIdle();
    };
    // A grant can lie unread, behind a blocked event loop, until after the news of its loss.
    this.#checkLease(slots, lease);
  }

  onPublished(topic: number): void {
    const keys = this.#keys.has(topic) ? this.#keys : this.#olderKeys;
    if (keys.has(topic)) this.#waiters?.wake(keys.get(topic));
  }

  onSubscribed(): void {
    this.#waiters?.wakeAll();
  }

  onLeasesLost(): void {
    this.#leases.forEach(this.#checkLease);
  }

  /** Nothing could release a lease after the close, so its slots are freed now. */
  onClosing(): void {
    for (const [lease, slots] of this.#leases) {
      lease.lose(new ScopeError(CLOSED, REDIS_SCOPE_NAME));
      // A listener of the signal may have released the lease.
      if (this.#leases.delete(lease)) slots.free();
    }
  }

  readonly #checkLease = (slots: GrantedSlots, lease: HeldLease): void => {
    if (slots.isLost()) lease.lose(new ScopeUnavailableError(LOST, REDIS_SCOPE_NAME));
  };

  #leaveIfIdle(): void {
    if (this.#waiters === undefined && this.#leases.size === 0) this.#link.listeners.delete(this);
  }
}
