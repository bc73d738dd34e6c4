import type { OptionNames } from '../../common/misspellings.js';
import { unproxied } from '../../common/proxies.js';
import { recordOptions } from '../../common/settings.js';
import { COUNT, invalidOptionMessage, readLimitMs, readNumber, readOptions } from '../../common/validation.js';
import { CacheCore, MAX_CACHE_USES } from '../../engine/generated.js';
import { Entries, type Entry } from './entries.js';

/** Where a `CachePolicy` keeps values. Each method may return a promise. */
export interface ICacheProvider {
  /** Anything but `undefined` is a hit. */
  get(key: string): unknown;
  /** A `ttlMs` of 0 means forever. */
  set(key: string, value: unknown, ttlMs?: number): void | Promise<void>;
  delete(key: string): void | Promise<void>;
}

export interface MemoryCacheProviderOptions {
  /** The most entries kept. Eviction weighs how often and how lately each was used. Default: no limit. */
  maxEntries?: number | undefined;
}

const OPTIONS: OptionNames<MemoryCacheProviderOptions> = {
  maxEntries: ['max', 'maxSize', 'maxKeys', 'maxItems', 'capacity'],
};

const MAX_ENTRIES = 2 ** 32 - 1;

/** Bounds the pause when very many entries expire together. */
const MAX_EXPIRED_PER_USE = 16_384;

/** Rounds are numbered modulo this mask, so that V8 stores them as small integers. */
const ROUND_MASK = 2 ** 30 - 1;

/** A synchronous cache in this thread's memory. It returns the very object stored, and needs no timer. */
export class MemoryCacheProvider implements ICacheProvider {
  readonly #core: CacheCore;
  readonly #isBounded: boolean;
  readonly #entries: Entries;

  // A call to the core costs more than a whole hit, and the core needs to know of hits only when it next evicts. So hits
  // are collected, and an entry counts as used at most once in a round, which lasts from one new key to the next.
  #round = 0;
  /** The used slots that the core has not been told of. */
  readonly #used: number[] = [];

  /** False only if no entry can expire, and then the clock is not read. */
  #mayExpire = false;
  /** The clock's reading when the core last had no expired entry left. Undefined while it has some. */
  #sweptAt: number | undefined;

  constructor(options?: MemoryCacheProviderOptions) {
    const maxEntries = readNumber('maxEntries', readOptions(options).maxEntries, COUNT, MAX_ENTRIES);
    this.#core = new CacheCore(Math.min(maxEntries, MAX_ENTRIES));
    this.#isBounded = maxEntries < MAX_ENTRIES;
    this.#entries = new Entries(this.#isBounded ? maxEntries : undefined);
    recordOptions(this, MemoryCacheProvider, options, OPTIONS);
  }

  get(key: string): unknown {
    const self = #core in this ? this : unproxied<MemoryCacheProvider>(this);
    if (self.#mayExpire) self.#sweep();
    const entry = self.#find(key);
    if (entry === undefined) return undefined;
    if (self.#mayExpire && self.#sweptAt === undefined && self.#core.isExpired(entry.slot)) return undefined;
    if (entry.usedInRound !== self.#round) self.#noteUse(entry);
    return entry.value;
  }

  set(key: string, value: unknown, ttlMs?: number): void {
    const self = #core in this ? this : unproxied<MemoryCacheProvider>(this);
    const lifeMs = readLimitMs('ttlMs', ttlMs);
    const expires = lifeMs !== Number.POSITIVE_INFINITY;
    if (self.#mayExpire || expires) self.#sweep();
    if (expires) self.#mayExpire = true;
    let entry = self.#find(key);
    if (entry === undefined) {
      entry = self.#insert(key, lifeMs);
    } else {
      if (self.#mayExpire) self.#core.setTtl(entry.slot, lifeMs);
      if (entry.usedInRound !== self.#round) self.#noteUse(entry);
    }
    entry.value = value;
  }

  delete(key: string): void {
    const self = #core in this ? this : unproxied<MemoryCacheProvider>(this);
    if (self.#mayExpire) self.#sweep();
    const entry = self.#find(key);
    if (entry === undefined) return;
    self.#core.remove(entry.slot);
    self.#entries.clear(entry);
  }

  #find(key: unknown): Entry | undefined {
    const entry = this.#entries.find(key);
    if (entry === undefined && typeof key === 'symbol') {
      throw new TypeError(invalidOptionMessage('A cache key', 'a string', key));
    }
    return entry;
  }

  #insert(key: unknown, lifeMs: number): Entry {
    const { slot, hasEvicted } = this.#core.insert(this.#entries.missedHash >>> 0, lifeMs, this.#used);
    this.#clearUsed();
    const entry = this.#entries.at(slot);
    if (hasEvicted) this.#entries.clear(entry);
    this.#entries.assign(entry, key);
    entry.usedInRound = this.#round;
    // A cache with no bound evicts nothing, so it stays in one round and reports no use.
    if (this.#isBounded) this.#round = (this.#round + 1) & ROUND_MASK;
    return entry;
  }

  #noteUse(entry: Entry): void {
    if (this.#used.length === MAX_CACHE_USES) {
      this.#core.touch(this.#used);
      this.#clearUsed();
    }
    this.#used.push(entry.slot);
    entry.usedInRound = this.#round;
  }

  /** Setting the length to 0 would free the array's storage, for the next hit to allocate again. */
  #clearUsed(): void {
    while (this.#used.length > 0) this.#used.pop();
  }

  /** Gives the core the time, and lets go of what has expired. Nothing more expires until the clock moves. */
  #sweep(): void {
    const now = Date.now();
    if (now === this.#sweptAt) return;
    this.#sweptAt = undefined;
    for (let count = 0; count < MAX_EXPIRED_PER_USE; count++) {
      const slot = this.#core.takeExpired(now);
      if (slot === undefined) {
        this.#sweptAt = now;
        this.#mayExpire = this.#core.hasExpiries();
        return;
      }
      this.#entries.clear(this.#entries.at(slot));
    }
  }
}
