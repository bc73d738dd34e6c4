/** V8 hashes a longer string by its length alone, so in a `Map` all such keys of one length collide. */
const MAX_HASHED_LENGTH = 16_383;

export function isLong(key: unknown): key is string {
  return typeof key === 'string' && key.length > MAX_HASHED_LENGTH;
}

const headOf = (key: string): string => key.slice(0, MAX_HASHED_LENGTH);
const restOf = (key: string): string => key.slice(MAX_HASHED_LENGTH);

/** A map for users' keys, which stays fast however long they are. */
export class LongKeyMap<Key, Value> {
  readonly #short = new Map<Key, Value>();
  /** For each head of a long key, a map by the rest of it. */
  #long: Map<string, LongKeyMap<string, Value>> | undefined;

  get(key: Key): Value | undefined {
    return isLong(key) ? this.#long?.get(headOf(key))?.get(restOf(key)) : this.#short.get(key);
  }

  set(key: Key, value: Value): void {
    if (!isLong(key)) {
      this.#short.set(key, value);
      return;
    }
    this.#long ??= new Map();
    const head = headOf(key);
    const byRest = this.#long.get(head) ?? new LongKeyMap();
    this.#long.set(head, byRest);
    byRest.set(restOf(key), value);
  }

  delete(key: Key): void {
    if (!isLong(key)) {
      this.#short.delete(key);
      return;
    }
    const head = headOf(key);
    const byRest = this.#long?.get(head);
    if (byRest === undefined) return;
    byRest.delete(restOf(key));
    if (byRest.#short.size === 0 && !byRest.#long?.size) this.#long?.delete(head);
  }
}
