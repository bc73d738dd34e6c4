import { isLong, LongKeyMap } from '../../common/long-key-map.js';
import { hashOfKey } from './key-hash.js';

/** The entries are listed in pages, because growing one array of a million is a long pause. */
const SLOT_BITS_PER_PAGE = 13;
const PAGE_MASK = 2 ** SLOT_BITS_PER_PAGE - 1;

const MAX_CELLS = 16_384;
const NO_CELL = -1;

/**
 * Which map holds the key of a slot. The first has 2 ** 18 slots, and each later one as many as all before it, so the
 * pause to resize one is about half of a single map's. None has more than 2 ** 23, past which a `Map` can throw.
 */
function mapIndexOf(slot: number): number {
  return slot < 2 ** 24 ? Math.max(0, 14 - Math.clz32(slot)) : 5 + (slot >>> 23);
}

/** What JS keeps for one of the core's slots. The object is reused for each key that gets the slot. */
export class Entry {
  readonly slot: number;
  key: unknown;
  /** If Rust held a value, a cycle through it would leak. */
  value: unknown;
  /** The provider's last round in which the entry was used. */
  usedInRound = 0;
  /** The cell in which the entry waits, if it is in no map. */
  cell = NO_CELL;

  constructor(slot: number) {
    this.slot = slot;
  }
}

/**
 * A cache's entries, by key and by slot.
 *
 * A `Map` finds a key fastest, but adding a key and deleting it again is a large part of a full cache's `set`, and most
 * new keys are evicted unread. So in a bounded cache the entry of a new string first waits in the cell that its hash
 * names. The entry moves to a map when it is looked up, or when another key needs the cell.
 */
export class Entries {
  readonly #pages: Entry[][] = [];
  readonly #map = new Map<unknown, Entry>();
  /** For long keys, and for the slots of a large cache: see `mapIndexOf`. */
  readonly #otherMaps: LongKeyMap<unknown, Entry>[] = [];
  /** The length is a power of two. */
  readonly #cells: (Entry | undefined)[] | undefined;
  #missedHash = 0;

  /** `maxEntries` is undefined for a cache with no bound. */
  constructor(maxEntries: number | undefined) {
    if (maxEntries === undefined) return;
    this.#cells = new Array(Math.min(2 ** Math.ceil(Math.log2(maxEntries)), MAX_CELLS)).fill(undefined);
  }

  /** The hash of the key that `find` last missed. It is 0 in a cache with no bound, which needs none. */
  get missedHash(): number {
    return this.#missedHash;
  }

  find(key: unknown): Entry | undefined {
    return this.#map.get(key) ?? this.#findElsewhere(key);
  }

  /** The core hands out new slots in order, and a slot's first use makes its entry. */
  at(slot: number): Entry {
    if (slot >>> SLOT_BITS_PER_PAGE === this.#pages.length) this.#pages.push([]);
    const page = this.#pages[slot >>> SLOT_BITS_PER_PAGE] as Entry[];
    if ((slot & PAGE_MASK) === page.length) page.push(new Entry(slot));
    return page[slot & PAGE_MASK] as Entry;
  }

  /** Gives an empty entry to `key`, which must be the key that `find` last missed. */
  assign(entry: Entry, key: unknown): void {
    entry.key = key;
    const cells = this.#cells;
    if (cells === undefined || typeof key !== 'string') {
      this.#putInMap(entry);
      return;
    }
    entry.cell = this.#missedHash & (cells.length - 1);
    const displaced = cells[entry.cell];
    if (displaced !== undefined) this.#putInMap(displaced);
    cells[entry.cell] = entry;
  }

  /** Lets go of the entry's key and value. */
  clear(entry: Entry): void {
    if (entry.cell === NO_CELL) this.#mapOf(entry).delete(entry.key);
    else (this.#cells as unknown[])[entry.cell] = undefined;
    entry.key = undefined;
    entry.value = undefined;
  }

  #findElsewhere(key: unknown): Entry | undefined {
    const cells = this.#cells;
    if (cells !== undefined) {
      this.#missedHash = hashOfKey(key);
      const entry = cells[this.#missedHash & (cells.length - 1)];
      if (entry !== undefined && entry.key === key) {
        cells[entry.cell] = undefined;
        this.#putInMap(entry);
        return entry;
      }
    }
    for (let index = 0; index < this.#otherMaps.length; index++) {
      const entry = this.#otherMaps[index]?.get(key);
      if (entry !== undefined) return entry;
    }
    return undefined;
  }

  #putInMap(entry: Entry): void {
    this.#mapOf(entry).set(entry.key, entry);
    entry.cell = NO_CELL;
  }

  #mapOf({ slot, key }: Entry): Map<unknown, Entry> | LongKeyMap<unknown, Entry> {
    const index = mapIndexOf(slot);
    if (index === 0 && !isLong(key)) return this.#map;
    while (this.#otherMaps.length <= index) this.#otherMaps.push(new LongKeyMap());
    return this.#otherMaps[index] as LongKeyMap<unknown, Entry>;
  }
}
