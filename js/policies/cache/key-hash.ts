let lastObjectHash = 0;

/**
 * The 32 bits that choose a new key's cell, and by which the core recognises a key that it has evicted. The hash needs no
 * secret: nothing searches among keys that collide, so they cost neither time nor a wrong value.
 */
export function hashOfKey(key: unknown): number {
  // Untyped code uses other keys than strings. Turning an object into text could throw, so each counts as a new key.
  const text = typeof key === 'string' ? key : String(Object(key) === key ? ++lastObjectHash : key);
  // FNV-1a, followed by a round that spreads the last characters over all the bits.
  let hash = 0x811c9dc5 | 0;
  for (let index = 0; index < text.length; index++) hash = Math.imul(hash ^ text.charCodeAt(index), 0x01000193);
  hash = Math.imul(hash ^ (hash >>> 15), 0x85ebca6b);
  return hash ^ (hash >>> 13);
}
