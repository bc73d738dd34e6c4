// The types of field in a registry's settings. Each gives both its check and its JSON Schema, so the two cannot differ.
import { suggestion } from '../common/nearest.js';
import { invalidOptionMessage, isUnset } from '../common/validation.js';

export interface Field {
  readonly schema: object;
  readonly isRequired?: boolean;
  /** Returns the value in its clean form, or throws an error that names `path` and the rule. */
  read(value: unknown, path: string): unknown;
}

export type Fields = Readonly<Record<string, Field>>;

/** In JSON Schema's words. */
export interface Bounds {
  readonly type?: 'integer';
  readonly minimum?: number;
  readonly exclusiveMinimum?: number;
  readonly maximum?: number;
  readonly exclusiveMaximum?: number;
}

const NUMBER_TEXT = /^\s*(\+?\d+(\.\d+)?([eE][+-]?\d+)?|Infinity)\s*$/;
/** Much of the world writes thirty thousand as 30.000. */
const AMBIGUOUS_TEXT = /^\s*[1-9]\d{0,2}\.\d{3}\s*$/;
const FLAG_TEXT = /^\s*(true|false|True|False|TRUE|FALSE)\s*$/;

/** The parts that the fields' schemas refer to. */
export const SCHEMA_DEFINITIONS = {
  numberAsText: { type: 'string', pattern: NUMBER_TEXT.source, not: { pattern: AMBIGUOUS_TEXT.source } },
  flag: { anyOf: [{ type: 'boolean' }, { type: 'string', pattern: FLAG_TEXT.source }] },
};

const FLAG_SCHEMA = { $ref: '#/definitions/flag' };

export function pathTo(path: string, key: string): string {
  const shown = /^[\w$-]{1,80}$/.test(key) ? key : JSON.stringify(key.slice(0, 80));
  return path === '' ? shown : `${path}.${shown}`;
}

function refuse(path: string, rule: string, value: unknown): never {
  throw new TypeError(invalidOptionMessage(path, rule, value));
}

/** Takes an object of any realm, and no array, promise, `Map` or other instance of a class. */
export function requireRecord(value: unknown, path: string, rule = 'an object'): Record<string, unknown> {
  const prototype = typeof value === 'object' && value !== null ? Object.getPrototypeOf(value) : undefined;
  const isPlain = prototype === null || (prototype !== undefined && Object.getPrototypeOf(prototype) === null);
  return isPlain ? (value as Record<string, unknown>) : refuse(path, rule, value);
}

export function required(field: Field): Field {
  return { ...field, isRequired: true };
}

function describeBounds({ type, minimum, exclusiveMinimum, maximum, exclusiveMaximum }: Bounds): string {
  const noun = type === 'integer' ? 'a whole number' : 'a number';
  if (maximum !== undefined) return `${noun} from ${minimum} to ${maximum}`;
  const lower = minimum === undefined ? `above ${exclusiveMinimum}` : `of at least ${minimum}`;
  return `${noun} ${lower}${exclusiveMaximum === undefined ? '' : ` and below ${exclusiveMaximum}`}`;
}

function isWithin(value: number, bounds: Bounds): boolean {
  const { type, minimum = 0, exclusiveMinimum = -1, maximum = value, exclusiveMaximum } = bounds;
  if (type === 'integer' && value !== Math.floor(value)) return false;
  if (exclusiveMaximum !== undefined && value >= exclusiveMaximum) return false;
  return value >= minimum && value > exclusiveMinimum && value <= maximum;
}

export function number(bounds: Bounds, description: string): Field {
  return {
    schema: { description, anyOf: [{ type: 'number', ...bounds }, { $ref: '#/definitions/numberAsText' }] },
    read(value, path) {
      const rule = describeBounds(bounds);
      if (typeof value === 'string') {
        if (AMBIGUOUS_TEXT.test(value)) refuse(path, 'written without quotes, or with no dot between thousands', value);
        if (!NUMBER_TEXT.test(value)) refuse(path, `${rule}, in digits with no unit and no comma`, value);
      } else if (typeof value !== 'number') refuse(path, rule, value);
      if (isWithin(Number(value), bounds)) return Number(value);
      throw new RangeError(invalidOptionMessage(path, rule, value));
    },
  };
}

function asFlag(value: unknown): boolean | undefined {
  if (typeof value === 'boolean') return value;
  return typeof value === 'string' && FLAG_TEXT.test(value) ? /true/i.test(value) : undefined;
}

export function flag(description: string): Field {
  return {
    schema: { description, allOf: [FLAG_SCHEMA] },
    read: (value, path) => asFlag(value) ?? refuse(path, 'true or false', value),
  };
}

export function text(maxLength: number, description: string): Field {
  return {
    schema: { description, type: 'string', minLength: 1, maxLength },
    read: (value, path) =>
      typeof value === 'string' && value !== '' && [...value].length <= maxLength
        ? value
        : refuse(path, `text of 1 to ${maxLength} characters`, value),
  };
}

export function choice(choices: readonly string[], description: string): Field {
  return {
    schema: { description, enum: choices },
    read(value, path) {
      const written = typeof value === 'string' ? value.trim().toLowerCase() : undefined;
      const chosen = choices.find((known) => known.toLowerCase() === written);
      if (chosen !== undefined) return chosen;
      const message = invalidOptionMessage(path, `one of ${choices.join(', ')}`, value);
      throw new RangeError(`${message}.${typeof value === 'string' ? suggestion(value, choices) : ''}`);
    },
  };
}

/** The clean form has its fields in the order of `fields`, so equal settings have equal JSON. */
export function object(fields: Fields, description: string): Field {
  const names = Object.keys(fields);
  const requiredNames = names.filter((name) => fields[name]?.isRequired);
  return {
    schema: {
      description,
      type: 'object',
      properties: Object.fromEntries(names.map((name) => [name, fields[name]?.schema])),
      ...(requiredNames.length > 0 && { required: requiredNames }),
      additionalProperties: false,
    },
    read(value, path) {
      const given = requireRecord(value, path);
      const unknown = Object.keys(given).find((name) => !names.includes(name));
      if (unknown !== undefined) {
        const help = suggestion(unknown, names) || ` The fields here are ${names.join(', ')}.`;
        throw new TypeError(`${pathTo(path, unknown)} is an unknown field.${help}`);
      }
      const missing = requiredNames.find((name) => isUnset(given[name]));
      if (missing !== undefined) throw new TypeError(`${pathTo(path, missing)} is required`);
      const set = names.filter((name) => !isUnset(given[name]));
      return Object.fromEntries(set.map((name) => [name, fields[name]?.read(given[name], pathTo(path, name))]));
    },
  };
}

/** Settings, or `true` for the defaults, or `false` for nothing. */
export function objectOrFlag(fields: Fields, description: string): Field {
  const settings = object(fields, description);
  return {
    schema: { description, anyOf: [settings.schema, FLAG_SCHEMA] },
    read: (value, path) => asFlag(value) ?? settings.read(requireRecord(value, path, 'an object, true or false'), path),
  };
}

/** An object whose field `tag` says which other fields it has. */
export function tagged(tag: string, variants: Readonly<Record<string, Fields>>, description: string): Field {
  const tags = choice(Object.keys(variants), description);
  const objects = new Map(
    Object.entries(variants).map(([name, fields]) => [
      name,
      object({ [tag]: required(choice([name], description)), ...fields }, description),
    ]),
  );
  return {
    schema: { description, anyOf: [...objects.values()].map(({ schema }) => schema) },
    read(value, path) {
      const name = tags.read(requireRecord(value, path)[tag], pathTo(path, tag));
      return objects.get(name as string)?.read(value, path);
    },
  };
}

/** One form for an object that has the field `key`, and another for any other. */
export function byPresenceOf(key: string, withKey: Field, withoutKey: Field, description: string): Field {
  return {
    schema: { description, anyOf: [withoutKey.schema, withKey.schema] },
    read: (value, path) => (key in requireRecord(value, path) ? withKey : withoutKey).read(value, path),
  };
}

/** From 1 to `most` values, under names of the user's choice. */
export function named(member: Field, most: number, description: string): Field {
  return {
    schema: { description, type: 'object', additionalProperties: member.schema, minProperties: 1, maxProperties: most },
    read(value, path) {
      const given = requireRecord(value, path);
      const names = Object.keys(given).sort();
      if (names.length < 1 || names.length > most) {
        throw new RangeError(`${path} must have from 1 to ${most} entries, but has ${names.length}`);
      }
      return Object.fromEntries(names.map((name) => [name, member.read(given[name], pathTo(path, name))]));
    },
  };
}
