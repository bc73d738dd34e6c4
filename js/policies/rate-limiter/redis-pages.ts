// Walks through a limiter's keys in Redis, a page at a time, for the sake of its overrides.

import { ScopeError } from '../../common/errors.js';
import type { LimitSpec, SettingsChange } from '../../engine/generated.js';
import type { OverridePage, StoredOverride } from '../../engine/overrides.js';
import { emitWarning } from '../../platform/index.js';
import { REDIS_SCOPE_NAME } from '../../scopes/redis-link.js';

type ReadPage = (cursor: string) => Promise<OverridePage>;

/** Redis's cursor before the first page, and after the last. */
const START = '0';

/** Resolves to the server's reason if it refuses. */
async function walk(readPage: ReadPage, onOverride?: (override: StoredOverride) => void): Promise<string | undefined> {
  let cursor = START;
  do {
    const page = await readPage(cursor);
    if (page.refusal !== undefined) return page.refusal;
    for (const override of page.overrides) onOverride?.(override);
    cursor = page.cursor;
  } while (cursor !== START);
  return undefined;
}

export async function collectOverrides(readPage: ReadPage): Promise<StoredOverride[]> {
  // Redis may return a key on more than one page.
  const byKey = new Map<string | undefined, StoredOverride>();
  const refusal = await walk(readPage, (it) => byKey.set(it.key, it));
  if (refusal === undefined) return [...byKey.values()];
  throw new ScopeError(
    `The overrides of single keys cannot be listed. An ACL user needs +scan. Redis said: ${refusal}`,
    REDIS_SCOPE_NAME,
  );
}

/** Whether the changes can make a permit take longer to return. In a window, only a new length can. */
export function mayProlongDebt(limits: readonly LimitSpec[], changes: readonly SettingsChange[]): boolean {
  return limits.some(({ algorithm }, index) => {
    const { limit, periodMs, burst } = changes[index] ?? {};
    if (algorithm === 'gcra' || algorithm === 'tokenBucket') return (limit ?? periodMs ?? burst) !== undefined;
    return algorithm !== 'concurrency' && periodMs !== undefined;
  });
}

/** Extends each record's expiry, which its last call set for the settings before the override. */
export async function keepRecords(name: string, readPage: ReadPage): Promise<void> {
  const refusal = await walk(readPage);
  if (refusal === undefined) return;
  emitWarning(
    `The override of ${JSON.stringify(name)} is in force, but a key that is not used again may be forgotten as soon ` +
      `as it would have been without it. An ACL user needs +scan. Redis said: ${refusal}`,
    'POLLY_REDIS_SCAN',
  );
}
