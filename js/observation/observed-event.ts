// The events of `observe`: flat data that a logger can print as it is.
import type { ReportedEvent } from '../common/description.js';
import type { CallResult } from './call-results.js';
import { limiterNameOf, type Part } from './parts.js';

/** One thing that happened. Its enumerable fields are texts and numbers, with no key and no error's message. */
export interface ObservedEvent {
  /** What happened, such as `'retry'` or `'circuit_open'`. */
  readonly event: string;
  /** The name of the logger's method that suits the event. */
  readonly severity: 'debug' | 'info' | 'warn' | 'error';
  /** The name of the policy, limiter or middleware. A `KeyedPolicy`'s member goes by that policy's name and its kind. */
  readonly source: string;
  /** The source's class, such as `'RetryPolicy'`. A policy of your own is a `'Policy'`. */
  readonly kind: string;
  readonly correlationId?: string;
  /** The error's `name`, `code` and HTTP status, as far as it has them. */
  readonly errorType?: string;
  readonly errorCode?: string;
  readonly errorStatus?: number;
  /** At the end of a call. */
  readonly durationMs?: number;
  readonly attempts?: number;
  /** On a rate limiter's refusal. `retryAfterMs` is left out if no wait would help. */
  readonly limiterName?: string;
  readonly limitName?: string;
  readonly reason?: string;
  readonly retryAfterMs?: number;
  /** What may hold a secret. It is not enumerable, so a logger prints it only if you pass it on. */
  readonly sensitive: {
    readonly error: unknown;
    /** A limiter's or a cache's key. */
    readonly key: string | undefined;
    /** The source's own name, which for a `KeyedPolicy`'s member often holds its key. */
    readonly sourceName: string | undefined;
  };
  /** The figures of one kind of event, such as `retryDelayMs`. */
  readonly [figure: string]: unknown;
}

/** Any other event is `'debug'`, since it can come with every healthy call. */
const SEVERITIES: Record<string, ObservedEvent['severity']> = {
  call_failure: 'error',
  circuit_open: 'error',
  scope_unavailable: 'error',
  cache_error: 'warn',
  circuit_isolated: 'warn',
  fallback: 'warn',
  rejected: 'warn',
  retry: 'warn',
  shedding_started: 'warn',
  timeout: 'warn',
  chaos_fault: 'info',
  chaos_latency: 'info',
  chaos_result: 'info',
  circuit_closed: 'info',
  circuit_half_open: 'info',
  hedge: 'info',
  limit_changed: 'info',
  scope_recovered: 'info',
  shedding_stopped: 'info',
};

/** An error's name or code is shown only if it looks like one, since either can be set to any text. */
function identifier(value: unknown): string | undefined {
  return typeof value === 'string' && /^[\w.-]{1,64}$/.test(value) ? value : undefined;
}

function errorFields(error: unknown): object {
  const { name, code, status, statusCode } = Object(error) as Record<string, unknown>;
  const errorStatus = [status, statusCode].find(Number.isInteger);
  return { errorType: identifier(name), errorCode: identifier(code), errorStatus };
}

/** A span attribute's name as a field's: `retry.delay_ms` becomes `retryDelayMs`. */
function fieldName(attribute: string): string {
  return attribute.replace(/[._](.)/g, (_, letter: string) => letter.toUpperCase());
}

/** @internal */
export function toObservedEvent(part: Part, reported: ReportedEvent): ObservedEvent {
  const { event, correlationId, error, key, refusal, details = {} } = reported;
  const fields = Object.entries({
    event,
    severity: SEVERITIES[event] ?? 'debug',
    source: part.name,
    kind: part.description.kind,
    correlationId,
    ...errorFields(error),
    ...(refusal && {
      limiterName: limiterNameOf(part, refusal),
      limitName: refusal.limitName,
      reason: refusal.reason,
      retryAfterMs: refusal.retryAfterMs,
    }),
  });
  for (const [attribute, value] of Object.entries(details)) fields.push([fieldName(attribute), value]);
  // JSON has no infinity.
  const shown = fields.filter(([, value]) => typeof value === 'string' || Number.isFinite(value));
  const sensitive = { error, key, sourceName: Reflect.get(part.object, 'name') };
  return Object.defineProperty(Object.fromEntries(shown), 'sensitive', { value: sensitive }) as ObservedEvent;
}

/** @internal */
export function resultAsEvent(result: CallResult, isWholeCall: boolean): ReportedEvent {
  const { outcome, duration, attempts, correlationId, error } = result;
  const event = isWholeCall ? `call_${outcome}` : outcome;
  return { event, correlationId, error, details: { 'duration.ms': duration, attempts } };
}
