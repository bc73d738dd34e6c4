// Overrides as users write and read them: under the options' own names.

import { nearest } from '../../common/nearest.js';
import {
  ABOVE_ZERO,
  AT_LEAST_ZERO,
  invalidOptionMessage,
  readChoice,
  readKey,
  readNumber,
  readOptions,
  requireObject,
} from '../../common/validation.js';
import { type LimitSpec, MAX_KEY_UNITS, type SettingsChange } from '../../engine/generated.js';
import type { GiveWay } from '../../scopes/reader.js';
import { optionsOf, readChange, SETTING_OPTIONS } from './algorithms.js';
import type { OverrideStore } from './override-store.js';
import type { Key } from './waiters.js';

/** What decides how a limiter's settings are spelled. */
export interface OverriddenLimiter {
  readonly limits: readonly LimitSpec[];
  /** The names of a `CombinedLimiter`'s limits, in the order of `limits`. */
  readonly limitNames: readonly string[] | undefined;
  /** A shared bulkhead has no keys, and calls its limit `maxConcurrent`. */
  readonly isBulkhead: boolean;
}

export interface ListedOverride {
  /** `undefined` for the override of all keys. */
  readonly key: Key;
  readonly settings: Record<string, unknown>;
  readonly remainingMs: number | undefined;
}

function refuseUnknown(settings: object, known: readonly string[], path = ''): void {
  const unknown = Object.keys(settings).find((name) => !known.includes(name));
  if (unknown === undefined) return;
  const meant = nearest(unknown, known);
  throw new TypeError(
    `An override cannot set ${JSON.stringify(path + unknown)}. ${meant ? `Did you mean ${path + meant}? ` : ''}` +
      `It can set ${known.map((name) => path + name).join(', ')}.`,
  );
}

function readLimitOverride(limit: LimitSpec, settings: object, path = ''): SettingsChange {
  const { algorithm, ...given } = settings as { algorithm?: unknown };
  readChoice(`${path}algorithm`, algorithm, [limit.algorithm], limit.algorithm);
  refuseUnknown(given, Object.keys(SETTING_OPTIONS[limit.algorithm]), path);
  return readChange(limit, given, path);
}

function readBulkheadOverride(settings: { maxConcurrent?: unknown }): SettingsChange {
  refuseUnknown(settings, ['maxConcurrent']);
  return { limit: readNumber('maxConcurrent', settings.maxConcurrent, AT_LEAST_ZERO) };
}

/** Sets, clears and lists one limiter's overrides. Bad input rejects, and changes nothing. */
export class Overrides {
  readonly #store: OverrideStore;
  readonly #limiter: OverriddenLimiter;

  constructor(store: OverrideStore, limiter: OverriddenLimiter) {
    this.#store = store;
    this.#limiter = limiter;
  }

  async set(settings: unknown, options?: { key?: unknown; ttlMs?: unknown }): Promise<void> {
    const { key, ttlMs, ...others } = readOptions(options);
    // A mistyped option would make the override last for ever, or reach every key.
    const [other] = Object.keys(others);
    if (other !== undefined) throw new TypeError(invalidOptionMessage("An override's option", 'key or ttlMs', other));
    const changes = this.#readChanges(requireObject('settings', settings as object));
    if (this.#settingsOf(changes) === undefined) throw new TypeError('An override must give at least one setting');
    const lastsMs = readNumber('ttlMs', ttlMs, ABOVE_ZERO, Number.POSITIVE_INFINITY);
    await this.#store.override(this.#readKey(key), changes, lastsMs);
  }

  async clear(key?: unknown): Promise<void> {
    const noChanges = this.#limiter.limits.map(() => ({}));
    await this.#store.override(this.#readKey(key), noChanges, 0);
  }

  /** The overrides in force: that of all keys first, and the others in order of key. */
  async list(giveWay: GiveWay): Promise<ListedOverride[]> {
    const listed: ListedOverride[] = [];
    for (const { key, changes, remainingMs } of await this.#store.overrides(giveWay)) {
      listed.push({
        key,
        settings: this.#settingsOf(changes) ?? {},
        remainingMs: Number.isFinite(remainingMs) ? Math.ceil(remainingMs) : undefined,
      });
      await giveWay();
    }
    return listed.sort((a, b) => (a.key === undefined || (b.key !== undefined && a.key < b.key) ? -1 : 1));
  }

  #readKey(value: unknown): Key {
    const key = readKey('key', value);
    if (key === undefined) return key;
    if (this.#limiter.isBulkhead) throw new TypeError('A bulkhead has no keys, so its override cannot have one');
    if (key.length <= MAX_KEY_UNITS) return key;
    throw new RangeError(
      invalidOptionMessage("The length of an override's key", `at most ${MAX_KEY_UNITS}`, key.length),
    );
  }

  #readChanges(settings: object): SettingsChange[] {
    const { limits, limitNames, isBulkhead } = this.#limiter;
    if (isBulkhead) return [readBulkheadOverride(settings)];
    if (limitNames === undefined) return limits.map((limit) => readLimitOverride(limit, settings));
    const byName = requireObject('limits', (settings as { limits?: object }).limits);
    refuseUnknown(settings, ['limits']);
    refuseUnknown(byName, limitNames, 'limits.');
    return limitNames.map((name, index) => {
      if (!Object.hasOwn(byName, name)) return {};
      const own = requireObject(`limits.${name}`, Reflect.get(byName, name));
      return readLimitOverride(limits[index] as LimitSpec, own, `limits.${name}.`);
    });
  }

  /** `undefined` if the changes set nothing. */
  #settingsOf(changes: readonly SettingsChange[]): Record<string, unknown> | undefined {
    const { limits, limitNames, isBulkhead } = this.#limiter;
    if (isBulkhead) return { maxConcurrent: changes[0]?.limit };
    const given = limits
      .map(({ algorithm }, index) => [limitNames?.[index], optionsOf(algorithm, changes[index] ?? {})] as const)
      .filter(([, options]) => Object.keys(options).length > 0);
    if (given.length === 0) return undefined;
    return limitNames === undefined ? given[0]?.[1] : { limits: Object.fromEntries(given) };
  }
}
