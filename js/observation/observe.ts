import { callQuietly } from '../common/callbacks.js';
import type { ReportedEvent } from '../common/description.js';
import { requireFunction } from '../common/validation.js';
import { type ObservedEvent, resultAsEvent, toObservedEvent } from './observed-event.js';
import type { Part } from './parts.js';
import { Subscriptions } from './subscriptions.js';
import { type Observable, readTarget } from './target.js';

/**
 * Gives `listener` everything that happens in a policy or a pipeline, a limiter, a scope, a `createFetch` function or a
 * middleware, as events that are ready to log. A listener that throws or rejects is ignored. Returns the function that
 * stops the events.
 */
export function observe(target: Observable, listener: (event: ObservedEvent) => unknown): () => void {
  const observed = readTarget(target);
  requireFunction('listener', listener);
  const onEvent = (part: Part, reported: ReportedEvent): void => callQuietly(listener, toObservedEvent(part, reported));
  const subscriptions = new Subscriptions(observed, {
    onEvent,
    onResult: (part, result, isWholeCall) => onEvent(part, resultAsEvent(result, isWholeCall)),
  });
  return () => subscriptions.end();
}
