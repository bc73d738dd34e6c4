// Walks a policy down to its parts, and gives each a name that does not depend on a key, so that metrics have few series.
import { type Description, describe, type LimiterRefusal } from '../common/description.js';
import { unproxied } from '../common/proxies.js';

export interface Part {
  /** A policy, a limiter, a scope or a middleware. */
  readonly object: object;
  readonly description: Description;
  /** The part's `strategy.name`. A limiter or a scope takes the name of the policy that uses it. */
  readonly name: string;
  /** The name of the outermost keyed policy that the part is inside, if any. */
  readonly keyedName: string | undefined;
}

/** `owner` is the part that `given` belongs to. */
export function partOf(given: object, owner?: Part): Part {
  // A policy that is reached both directly and through a proxy is still one part.
  const object = unproxied(given);
  const description = describe(object);
  const { kind, role } = description;
  const keyedName = owner?.keyedName ?? (owner?.description.role === 'keyed' ? owner.name : undefined);
  if (owner && (role === 'limiter' || role === 'scope')) return { object, description, name: owner.name, keyedName };
  // A keyed policy's members are often named after their keys, so their kind stands in for their name.
  const name = keyedName === undefined ? (description.name ?? Reflect.get(object, 'name')) : `${keyedName}/${kind}`;
  return { object, description, name: typeof name === 'string' ? name : kind, keyedName };
}

/** The name of the limiter behind a part's refusal. Inside a keyed policy, a limiter too may be named after its key. */
export function limiterNameOf(part: Part, { limiterName }: LimiterRefusal): string {
  return part.keyedName === undefined && limiterName ? limiterName : part.name;
}

/** Yields the part and everything that is inside it now, each object once. */
export function* walk(part: Part, seen = new Set<object>()): Generator<Part, void> {
  if (seen.has(part.object)) return;
  seen.add(part.object);
  yield part;
  for (const inner of part.description.parts?.() ?? []) yield* walk(partOf(inner, part), seen);
}
