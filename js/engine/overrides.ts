// Sets and reads a limiter's overrides, which only the addon has, and whose keys the operands cannot carry back.
import type { CoreSettings, LimiterCore, RedisLimiterCore, SettingsChange } from './generated.js';
import { type Native, native } from './load.js';

type Key = string | undefined;
type Now = number | undefined;

/** An override that is in force. */
export interface StoredOverride {
  /** Left out for the override of all keys. */
  readonly key?: Key;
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

export type OverridePage = Native.OverridePage;
export type UseOfKeys = Native.UseOfKeys;

/** A `ttlMs` of 0 clears the override. */
export function setOverride(
  core: LimiterCore,
  key: Key,
  changes: readonly SettingsChange[],
  ttlMs: number,
  now: Now,
): void {
  native.setOverride(core.handle, key, changes as Native.LimitNumbers[], ttlMs, now);
}

/** Pages count from 0. */
export function listOverrides(core: LimiterCore, page: number, now: Now): Native.OverridesInMemory {
  return native.listOverrides(core.handle, page, now);
}

export function useOfKey(core: LimiterCore, key: Key, now: Now): KeyUse {
  return native.useOfKey(core.handle, key, now) as KeyUse;
}

/** Pages count from 0. */
export function useOfKeys(core: LimiterCore, page: number, now: Now): UseOfKeys {
  return native.useOfKeys(core.handle, page, now);
}

/** The answer to `listOverrides` or `keepRecords`. */
export function takeOverridePage(core: RedisLimiterCore): OverridePage {
  return native.takeOverridePage(core.handle);
}

/** The answer to `readUse`. */
export function takeUseOfKey(core: RedisLimiterCore): KeyUse {
  return native.takeUseOfKey(core.handle) as KeyUse;
}
