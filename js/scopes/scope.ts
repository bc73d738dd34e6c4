import type { Description } from '../common/description.js';
import { DESCRIBE, OPEN, OPERATIONS } from '../common/symbols.js';
import { invalidOptionMessage } from '../common/validation.js';
import { utf8Length } from '../platform/index.js';
import type { StateKind } from './state-kind.js';
import type { Control, StatusEntry } from './status.js';

/** The longest name, in UTF-8 bytes of its stored form. */
const MAX_NAME_BYTES = 1000;

/** @internal What a scope does for operators. */
export interface Operations extends Pick<Scope, 'status' | 'control'> {
  /** For `trackKeys`: the function that counts a key's refusal by the limiter of this stored name. */
  refusalCounterOf(name: string): (key: string) => void;
}

/** Where limiters and breakers keep shared state. Within a scope, those with the same `name` share one state. */
export abstract class Scope {
  /** @internal */
  abstract [OPEN]<Spec, State>(kind: StateKind<Spec, State>, spec: Spec): State;

  /** @internal */
  abstract [DESCRIBE](): Description;

  /** @internal */
  abstract [OPERATIONS](): Operations;

  /** Every name in the scope, in order, with its settings and its state. It needs nothing constructed, and creates nothing. */
  status(): Promise<StatusEntry[]> {
    return this[OPERATIONS]().status();
  }

  /** Lets an operator change one name for all its sharers. An unknown name rejects with a `ScopeError`. */
  control(name: string): Promise<Control> {
    return this[OPERATIONS]().control(name);
  }

  /** Detaches from the state, which remains for other sharers. Whatever was made with this scope then fails. */
  abstract close(): Promise<void>;
}

/** @internal The message leaves the value out, since a Redis URL with its password may stand in the scope's place. */
export function invalidScopeError(rule: string, value: unknown): TypeError {
  const given = value instanceof Scope ? `a ${value.constructor.name}` : `of type ${typeof value}`;
  return new TypeError(`scope must be ${rule}, but is ${given}`);
}

/** @internal */
export function readScope(scope: unknown): Scope | undefined {
  if (scope == null || scope instanceof Scope) return scope ?? undefined;
  throw invalidScopeError('a ProcessScope, a HostScope or a RedisScope', scope);
}

/** @internal A name as it is stored: escaped as in JSON, so that lone surrogates stay distinct in UTF-8. */
export function storedName(option: string, name: unknown): string {
  if (typeof name !== 'string' || name === '')
    throw new TypeError(invalidOptionMessage(option, 'a string that is not empty', name));
  const stored = JSON.stringify(name.slice(0, MAX_NAME_BYTES + 1)).slice(1, -1);
  if (utf8Length(stored) <= MAX_NAME_BYTES) return stored;
  throw new RangeError(invalidOptionMessage(option, `at most ${MAX_NAME_BYTES} bytes long`, name));
}

/** @internal Reverses `storedName`. A name that was cut short may end in half an escape, which is left as it is. */
export function displayedName(stored: string): string {
  return stored.replace(/\\(?:u[\da-f]{4}|["\\bfnrt])/g, (sequence) => JSON.parse(`"${sequence}"`));
}
