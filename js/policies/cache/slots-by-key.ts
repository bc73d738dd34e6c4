import { isLong, LongKeyMap } from '../../common/long-key-map.js';
import { hashOfKey } from './key-hash.js';

/** A `Map` whose keys come and go can throw once it holds more than 2 ** 23, so no map gets more slots than that. */
const SLOT_BITS_PER_MAP = 23;

const MAX_CELLS = 16_384;

/** Stands for no slot, and for no cell. */
const NONE = -1;

/**
 * The slot of each key of a cache, and the key of each slot.
 *
 * A `Map` finds a key fastest, but adding a key and deleting it again is most of what a full cache's `set` costs, and
 * most new keys are evicted unread. So in a bounded cache a new string first waits in the cell that its hash names. It
 * moves to a map when it is looked up, or when another key needs the cell.
 */
export class SlotsByKey {
  readonly #keys: unknown[] = [];
  readonly #map = new Map<unknown, number>();
  /** For long keys, and for the slots that `#map` has no room for. */
  readonly #otherMaps: LongKeyMap<unknown, number>[] = [];
  /** The slots of the waiting keys. The length is a power of two. */
  readonly #cells: Int32Array | undefined;
  /** By slot, the cell in which the key waits. */
  readonly #cellOf: number[] = [];
  #missedHash = 0;

  /** `maxEntries` is undefined for a cache with no bound. */
  constructor(maxEntries: number | undefined) {
    if (maxEntries === undefined) return;
    this.#cells = new Int32Array(Math.min(2 ** Math.ceil(Math.log2(maxEntries)), MAX_CELLS)).fill(NONE);
  }

  get(key: unknown): number | undefined {
    return this.#map.get(key) ?? this.#getElsewhere(key);
  }

  /** The hash of the key that `get` last failed to find. It is 0 in a cache with no bound, which needs none. */
  get missedHash(): number {
    return this.#missedHash;
  }

  /** `key` must be the key that `get` last failed to find, whose hash is then known. */
  add(key: unknown, slot: number): void {
    this.#keys[slot] = key;
    const cells = this.#cells;
    if (cells === undefined || typeof key !== 'string') {
      this.#putInMap(slot);
      return;
    }
    const cell = this.#missedHash & (cells.length - 1);
    const displaced = cells[cell] as number;
    if (displaced !== NONE) this.#putInMap(displaced);
    cells[cell] = slot;
    this.#cellOf[slot] = cell;
  }

  delete(slot: number): void {
    const cell = this.#cellOf[slot] as number;
    if (cell === NONE) this.#mapOf(slot).delete(this.#keys[slot]);
    else (this.#cells as Int32Array)[cell] = NONE;
    this.#keys[slot] = undefined;
  }

  #getElsewhere(key: unknown): number | undefined {
    const cells = this.#cells;
    if (cells !== undefined) {
      this.#missedHash = hashOfKey(key);
      const cell = this.#missedHash & (cells.length - 1);
      const slot = cells[cell] as number;
      if (slot !== NONE && this.#keys[slot] === key) {
        cells[cell] = NONE;
        this.#putInMap(slot);
        return slot;
      }
    }
    for (let index = 0; index < this.#otherMaps.length; index++) {
      const slot = this.#otherMaps[index]?.get(key);
      if (slot !== undefined) return slot;
    }
    return undefined;
  }

  #putInMap(slot: number): void {
    this.#mapOf(slot).set(this.#keys[slot], slot);
    this.#cellOf[slot] = NONE;
  }

  #mapOf(slot: number): Map<unknown, number> | LongKeyMap<unknown, number> {
    const index = slot >>> SLOT_BITS_PER_MAP;
    if (index === 0 && !isLong(this.#keys[slot])) return this.#map;
    while (this.#otherMaps.length <= index) this.#otherMaps.push(new LongKeyMap());
    return this.#otherMaps[index] as LongKeyMap<unknown, number>;
  }
}
