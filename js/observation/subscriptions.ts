import { callQuietly } from '../common/callbacks.js';
import type { ReportedEvent } from '../common/description.js';
import type { PolicyEvent } from '../common/events.js';
import { type CallResult, callResultsOf } from './call-results.js';
import { type Part, partOf, walk } from './parts.js';
import type { Target } from './target.js';

/** Receives everything that a target's parts report. What its methods throw is ignored. */
export interface Observer {
  /** Called for each part that the target has at first, and for each part in or under one that is added later. */
  onPart?(part: Part): void;
  onEvent(part: Part, reported: ReportedEvent): void;
  /** `isWholeCall` is set if the part is the target's own policy, and not one inside it. */
  onResult(part: Part, result: CallResult, isWholeCall: boolean): void;
}

/** Listens to every part of a target, and to the parts that are added later, such as a keyed policy's members. */
export class Subscriptions {
  readonly #target: Target;
  /** Weak, so that a member which its keyed policy drops takes its listeners with it. */
  readonly #unsubscribers = new WeakMap<object, (() => void)[]>();
  /** Remembered for `end`, since a scope outlives the keyed policy's members through which it was found. */
  readonly #scopes = new Set<object>();
  /** Unset by `end`. A member that its keyed policy has dropped cannot be found and unsubscribed, but is then silent. */
  #observer: Observer | undefined;

  constructor(target: Target, observer: Observer) {
    this.#target = target;
    this.#observer = observer;
    this.#attachAll(target.root);
  }

  end(): void {
    this.#observer = undefined;
    for (const object of [...Array.from(walk(this.#target.root), (part) => part.object), ...this.#scopes]) {
      // A user's own event may have returned no function.
      for (const unsubscribe of this.#unsubscribers.get(object) ?? []) {
        if (typeof unsubscribe === 'function') unsubscribe();
      }
      this.#unsubscribers.delete(object);
    }
    this.#scopes.clear();
  }

  #attachAll(top: Part): void {
    for (const part of walk(top)) {
      this.#observer?.onPart?.(part);
      if (!this.#unsubscribers.has(part.object)) this.#attach(part);
    }
  }

  #attach(part: Part): void {
    const { object, description } = part;
    const { role, onNewPart } = description;
    const unsubscribers: (() => void)[] = [];
    this.#unsubscribers.set(object, unsubscribers);
    // A user's own policy may call its listeners with no guard.
    const listen = <T>(events: Iterable<PolicyEvent<T>>, listener: (args: T) => void): void => {
      for (const event of events) unsubscribers.push(event((args) => callQuietly(listener, args)));
    };
    const isWholeCall = object === this.#target.policy;
    if (isWholeCall || role !== 'pipeline') {
      listen(callResultsOf(object), (result) => this.#observer?.onResult(part, result, isWholeCall));
    }
    // A limiter may serve others too. So the policy or middleware that uses it reports the verdicts on its own calls.
    const events = role === 'limiter' && object !== this.#target.root.object ? [] : (description.events?.() ?? []);
    listen(events, (reported) => this.#observer?.onEvent(part, reported));
    if (role === 'scope' && events.length > 0) this.#scopes.add(object);
    if (onNewPart !== undefined) listen([onNewPart], (added) => this.#observer && this.#attachAll(partOf(added, part)));
  }
}
