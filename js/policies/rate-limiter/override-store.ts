import type { SettingsChange } from '../../engine/generated.js';
import type { KeyUse, StoredOverride } from '../../engine/overrides.js';
import type { GiveWay } from '../../scopes/reader.js';
import type { Key } from './waiters.js';

export type { KeyUse, StoredOverride };

/** What an operator needs of a limiter's store in a scope. A store in memory sets and reads one key at once. */
export interface OverrideStore {
  /**
   * Replaces the key's override or, with no key, that of all keys. `changes` has an entry for each limit. `ttlMs` may be
   * `Infinity`, and 0 clears the override.
   */
  override(key: Key, changes: readonly SettingsChange[], ttlMs: number): Promise<void> | void;
  overrides(giveWay: GiveWay): Promise<StoredOverride[]>;
  /** Spends nothing, and creates no record. */
  useOf(key: Key): Promise<KeyUse> | KeyUse;
}
