import { callQuietly, ignore } from '../../common/callbacks.js';
import { ScopeUnavailableError } from '../../common/errors.js';
import { type NoteWrite, newRedisTask, type RedisTask, redisBatches } from '../../engine/readers.js';
import { redisProblem } from '../../engine/scopes.js';
import { inScope, scopeError } from '../location.js';
import { CHECK_INTERVAL_MS, type ScopeAccess, type ScopeReader } from '../reader.js';
import { REDIS_SCOPE_NAME, type RedisLink } from '../redis-link.js';

/** Bounds the commands that a decision may have to wait behind. */
const NAMES_AT_ONCE = 64;

export class RedisAccess implements ScopeAccess {
  readonly name = REDIS_SCOPE_NAME;
  readonly isRemote = true;
  readonly checkIntervalMs: number;
  readonly #link: RedisLink;
  readonly #isSilentWhenIdle: boolean;
  #batchesAtLastCheck = 0;

  constructor(link: RedisLink, heartbeatMs: number) {
    this.#link = link;
    this.#isSilentWhenIdle = heartbeatMs === 0;
    this.checkIntervalMs = Math.max(CHECK_INTERVAL_MS, heartbeatMs);
  }

  mayCheck(): boolean {
    if (!this.#isSilentWhenIdle) return true;
    const before = this.#batchesAtLastCheck;
    this.#batchesAtLastCheck = redisBatches(this.#link.core);
    return this.#batchesAtLastCheck !== before;
  }

  writeNote(write: NoteWrite, awaited: boolean): Promise<string | null> {
    return this.#run((task) => task.writeNote(write), awaited);
  }

  keepAliveUntil<T>(promise: Promise<T>): Promise<T> {
    if (this.#link.isClosed) return promise;
    // A task that is never started holds the event loop until it is taken, which throws for want of an answer.
    const task = newRedisTask(this.#link.core, true, ignore);
    return promise.finally(() => callQuietly(() => task.take(), undefined));
  }

  openReader(): ScopeReader {
    return {
      // Each step already waits for Redis.
      giveWay: ignore,
      namesAtOnce: NAMES_AT_ONCE,
      list: () => this.#run((task) => task.scan()),
      read: (name) => this.#run((task) => task.read(name)),
      readBudget: (name, settings) => this.#run((task) => task.readBudget(name, settings)),
      pauseRecord: (name, key, ms) => this.#run((task) => task.pauseRecord(name, key, ms)),
      use: async (kind, spec, work) => work(kind.onRedis(spec, this.#link)),
      close: ignore,
    };
  }

  /** `T` is what the method that `start` calls answers with. */
  async #run<T>(start: (task: RedisTask) => void, keepsAlive = true): Promise<T> {
    const task = await new Promise<RedisTask>((resolve) => {
      const made = inScope(this.name, () => newRedisTask(this.#link.core, keepsAlive, () => resolve(made)));
      start(made);
    });
    const isUnavailable = task.isUnavailable();
    try {
      return task.take() as T;
    } catch (thrown) {
      if (!isUnavailable) throw scopeError(this.name, thrown);
      const problem = this.#link.isClosed ? 'the scope is closed' : redisProblem(this.#link.core);
      throw new ScopeUnavailableError((thrown as Error).message || problem, this.name);
    }
  }
}
