// What `scope.status()` and `scope.control()` give. js/status builds them.

/** Settings that replace those of every sharer, whatever it was constructed with. */
export interface Override {
  /** As `configure` takes them. */
  readonly settings: Record<string, unknown>;
  /** `undefined` if it lasts until it is cleared. */
  readonly remainingMs: number | undefined;
}

/** One name in a scope, as it is now. */
export interface StatusEntry {
  readonly name: string;
  /** As `list()` has it. */
  readonly kind: string;
  /** As last constructed, under the options' own names. `undefined` if only release 0.1 has written the name. */
  readonly settings: Record<string, unknown> | undefined;
  /** The override for all keys. */
  readonly override: Override | undefined;
  readonly keyOverrides: (Override & { readonly key: string })[];
  /** A circuit's state. A limiter is `'active'` or `'paused'`. State that cannot be read is `'unknown'`. */
  readonly state: 'closed' | 'open' | 'halfOpen' | 'isolated' | 'active' | 'paused' | 'unknown';
  /** What is left of the break or the pause. */
  readonly remainingMs: number | undefined;
  /** The limits in force. Empty for a breaker, and where `settings` is unknown. */
  readonly limits: {
    /** Set in a `CombinedLimiter`. */
    readonly name: string | undefined;
    readonly algorithm: string;
    readonly limit: number;
    readonly periodMs: number | undefined;
    /** The most that a key can have at once: a bucket's `capacity`, GCRA's `burst`, and otherwise `limit`. */
    readonly capacity: number;
    /** How much of `capacity` the fullest key has spent, or the slots that it holds. */
    readonly used: number;
  }[];
  /** How many keys have something spent, held or paused. `undefined` where they were not counted. */
  readonly keys: number | undefined;
  /** The paused keys whose text is known. */
  readonly pausedKeys: { readonly key: string; readonly remainingMs: number }[];
  /** With `trackKeys`, the most refused keys of the last five to ten minutes, summed over the sharers. */
  readonly refusedKeys: { readonly key: string; readonly refusals: number }[];
}

/** Changes one name for all its sharers. A method that the name's kind does not have rejects with a `TypeError`. */
export interface Control {
  readonly name: string;
  readonly kind: string;
  /** With a key, `state`, `remainingMs` and `limits` are that key's. */
  status(key?: string): Promise<StatusEntry>;
  /** Makes a circuit refuse every call until `reset()`. */
  isolate(): Promise<void>;
  /** Closes a circuit. For a limiter, forgets what was spent and any pause: for one key, or for all. */
  reset(key?: string): Promise<void>;
  /** Makes a limiter refuse calls for `ms`: for one key, or for all. It never shortens a pause. */
  pause(ms: number, key?: string): Promise<void>;
  /** Replaces some of a limiter's settings: for one key or for all, and for `ttlMs` or until it is cleared. */
  override(
    settings: Record<string, unknown>,
    options?: { key?: string | undefined; ttlMs?: number | undefined },
  ): Promise<void>;
  /** With no key, it clears only the override for all keys. */
  clearOverride(key?: string): Promise<void>;
}
