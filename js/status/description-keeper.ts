import { ignore } from '../common/callbacks.js';
import type { NoteWrite } from '../engine/readers.js';
import { startRealTimer } from '../platform/real-timer.js';
import type { ScopeAccess } from '../scopes/reader.js';

/** So that the descriptions of many names never hold up a decision for long. */
const WRITES_AT_ONCE = 32;
/** Names may be constructed faster than they are described. Any beyond this many are stored at the next check. */
const MAX_WAITING = 5000;
/** Every description is renewed this often, which is well within the shortest time for which one is kept. */
const RENEWAL_INTERVAL_MS = 20 * 60_000;

interface Kept {
  write: NoteWrite;
  /** True until the first write, which replaces any other sharer's description. A renewal never does. */
  isNew: boolean;
  /** Keeps the keeper, and so its timer, alive while the name is in use. */
  readonly keeper: DescriptionKeeper;
}

const keptForState = new WeakMap<object, Kept>();

/**
 * Stores the descriptions of one scope object's names, and keeps them there for as long as their state is in use.
 * Each check renews one description, in turn. If that one was gone, as after a flush, all are stored again.
 * A description that cannot be stored fails nothing, and is tried again at the next check.
 */
export class DescriptionKeeper {
  readonly #access: ScopeAccess;
  /** By topic and name, in the order in which they are to be checked. */
  readonly #all = new Map<string, WeakRef<Kept>>();
  readonly #due = new Set<Kept>();
  #sending: Promise<void> | undefined;
  #renewedAt = Date.now();
  #hasTimer = false;

  constructor(access: ScopeAccess) {
    this.#access = access;
  }

  /** Keeps `write` stored until `state` is collected. */
  add(state: object, write: NoteWrite): void {
    const id = `${write.topic}:${write.name}`;
    let kept = this.#all.get(id)?.deref();
    const isKnown = kept?.write.text === write.text;
    if (kept === undefined) {
      kept = { write, isNew: true, keeper: this };
      this.#all.set(id, new WeakRef(kept));
    }
    keptForState.set(state, kept);
    this.#startTimer();
    if (isKnown && this.#access.isRemote) return;
    Object.assign(kept, { write, isNew: true });
    if (this.#access.isRemote) {
      if (this.#due.size < MAX_WAITING) this.#due.add(kept);
      this.#sendDue();
    } else {
      // The write is made before this returns, so a process may exit right after a constructor.
      this.#store(kept).catch(ignore);
    }
  }

  /** Resolves once the descriptions that are on their way have been stored, or have failed. */
  async settled(): Promise<void> {
    await this.#sending;
  }

  async check(): Promise<void> {
    for (const [id, weak] of this.#all) if (weak.deref() === undefined) this.#all.delete(id);
    const [next] = this.#all;
    const kept = next?.[1].deref();
    if (next === undefined || kept === undefined || !this.#access.mayCheck()) return;
    this.#all.delete(next[0]);
    this.#all.set(...next);
    const wasGone = (await this.#store(kept)) === null;
    const renewsAll = wasGone || Math.abs(Date.now() - this.#renewedAt) >= RENEWAL_INTERVAL_MS;
    if (renewsAll) this.#renewedAt = Date.now();
    for (const weak of this.#all.values()) {
      const other = weak.deref();
      if (other !== undefined && other !== kept && (renewsAll || other.isNew)) this.#due.add(other);
    }
    this.#sendDue();
  }

  close(): void {
    this.#all.clear();
    this.#due.clear();
  }

  /** Resolves to the note's earlier text, or to `null` if there was no note. */
  async #store(kept: Kept): Promise<string | null> {
    const { write, isNew } = kept;
    const found = await this.#access.writeNote(isNew ? write : { ...write, replaces: write.text }, false);
    if (kept.write === write) kept.isNew = false;
    return found;
  }

  #sendDue(): void {
    if (this.#due.size > 0) this.#sending ??= this.#sendBatches();
  }

  async #sendBatches(): Promise<void> {
    // Waiting one microtask puts the names that a program constructs together into one batch.
    await undefined;
    while (this.#due.size > 0) {
      const batch: Kept[] = [];
      for (const kept of this.#due) {
        this.#due.delete(kept);
        if (batch.push(kept) === WRITES_AT_ONCE) break;
      }
      const outcomes = await Promise.allSettled(batch.map((kept) => this.#store(kept)));
      // In an outage, or with a full table, the rest would fail too.
      if (batch.length > 1 && outcomes.every(({ status }) => status === 'rejected')) this.#due.clear();
    }
    this.#sending = undefined;
  }

  #startTimer(): void {
    if (this.#hasTimer || this.#all.size === 0) return;
    this.#hasTimer = true;
    startRealTimer(DescriptionKeeper.#onTimeFor(new WeakRef(this)), this.#access.checkIntervalMs);
  }

  /** The timer refers to the keeper weakly, so that an unused scope can be collected. */
  static #onTimeFor(weak: WeakRef<DescriptionKeeper>): () => void {
    return () => {
      const keeper = weak.deref();
      if (keeper === undefined) return;
      keeper.#hasTimer = false;
      keeper.check().catch(ignore);
      keeper.#startTimer();
    };
  }
}
