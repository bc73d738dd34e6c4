// The addon's readers of scopes. Their answers hold text, which the operands cannot carry.
import { MemoryScopeCore, type RedisScopeCore } from './generated.js';
import { type Native, native } from './load.js';

export type BudgetReading = Native.BudgetReading;
export type BudgetSettings = Native.BudgetSettings;
export type MemoryReaderCore = Native.MemoryReader;
export type NameReading = Native.NameReading;
export type NoteWrite = Native.NoteWrite;
export type RedisTask = Native.RedisTask;

/** The caller must hold `scope` for as long as the result. */
export function openMemoryReader(scope: MemoryScopeCore): MemoryReaderCore {
  return new native.MemoryReader(scope.handle);
}

/** Another object for the reader's scope, which can be closed on its own. */
export function reopenScope(reader: MemoryReaderCore): MemoryScopeCore {
  return new MemoryScopeCore(reader.reopenScope());
}

/** `listener` is called once the task has ended. Node holds it until the task's `take`. */
export function newRedisTask(scope: RedisScopeCore, keepsAlive: boolean, listener: () => void): RedisTask {
  return new native.RedisTask(scope.handle, keepsAlive, listener);
}

/** Changes whenever the scope has had calls answered. */
export function redisBatches(scope: RedisScopeCore): number {
  return native.redisBatches(scope.handle);
}
