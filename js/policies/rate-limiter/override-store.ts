import type { CoreSettings, SettingsChange } from '../../engine/generated.js';
import type { Key } from './waiters.js';

/** An override that is in force. */
export interface StoredOverride {
  /** `undefined` for the override of all keys. */
  readonly key: Key;
  /** One change for each limit. */
  readonly changes: readonly SettingsChange[];
  /** `Infinity` if it does not expire. */
  readonly remainingMs: number;
}

/** How much of its limits one key has used. Each list has an entry for each limit. */
export interface KeyUse {
  /** The settings in force for the key, with `configure` and the overrides applied. */
  readonly settings: readonly CoreSettings[];
  /** The permits that have not returned yet, or the slots that are held. */
  readonly used: readonly number[];
  /** What is left of the key's own pause or of the pause of all keys, or 0. */
  readonly pausedMs: number;
}

/** What an operator needs of a limiter's store in a scope. A store in memory answers at once. */
export interface OverrideStore {
  /** Replaces the key's override or, with no key, that of all keys. `ttlMs` may be `Infinity`. */
  override(key: Key, changes: readonly SettingsChange[], ttlMs: number): Promise<void> | void;
  clearOverride(key: Key): Promise<void> | void;
  overrides(): Promise<StoredOverride[]> | StoredOverride[];
  /** Spends nothing, and creates no record. */
  useOf(key: Key): Promise<KeyUse> | KeyUse;
}
