import { createHash } from 'node:crypto';

/** A repeatable source of choices. */
export function seeded(seed) {
  let draws = 0;
  const bytes = (count) => createHash('shake128', { outputLength: count }).update(`${seed}/${draws++}`).digest();
  const below = (bound) => bytes(4).readUInt32LE() % bound;
  return { bytes, below, pick: (choices) => choices[below(choices.length)] };
}
