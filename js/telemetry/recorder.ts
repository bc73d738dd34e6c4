import { type Attributes, type Counter, type Histogram, type Meter, trace } from '@opentelemetry/api';
import type { LimiterRefusal, ReportedEvent } from '../common/description.js';
import type { CallResult } from '../observation/call-results.js';
import { limiterNameOf, type Part } from '../observation/parts.js';
import { BoundedValues, ErrorTypes } from './bounded-values.js';

export const PREFIX = 'resilience.polly';

/** The SDK's own boundaries, which end at 10 s, and then enough for a call that waits through backoffs or a queue. */
const DURATION_BOUNDARIES_MS = [
  0, 5, 10, 25, 50, 75, 100, 250, 500, 750, 1000, 2500, 5000, 7500, 10_000, 20_000, 30_000, 45_000, 60_000, 120_000,
  300_000,
];

/** Writes one pipeline's events and durations to OpenTelemetry. */
export class Recorder {
  readonly #pipelineName: string;
  readonly #events: Counter;
  readonly #refusals: Counter;
  readonly #strategyDuration: Histogram;
  readonly #pipelineDuration: Histogram;
  readonly #errorTypes = new ErrorTypes();
  /** A middleware may choose among any number of limiters. */
  readonly #limiterNames = new BoundedValues(100, 1000);

  constructor(meter: Meter, pipelineName: string) {
    const duration = { unit: 'ms', advice: { explicitBucketBoundaries: DURATION_BOUNDARIES_MS } };
    this.#pipelineName = pipelineName;
    this.#events = meter.createCounter(`${PREFIX}.strategy.events`, {
      unit: '{event}',
      description: 'What policies did: retries, timeouts, rejections and the like',
    });
    this.#refusals = meter.createCounter(`${PREFIX}.rate_limiter.refusals`, {
      unit: '{call}',
      description: 'Calls that a rate limiter refused',
    });
    this.#strategyDuration = meter.createHistogram(`${PREFIX}.strategy.duration`, {
      ...duration,
      description: 'How long a call took in one policy and everything inside it',
    });
    this.#pipelineDuration = meter.createHistogram(`${PREFIX}.pipeline.duration`, {
      ...duration,
      description: 'How long a whole call took, waits included',
    });
  }

  /** Counts an event, and adds it to the active span. */
  event(part: Part, { event, error, details, refusal }: ReportedEvent): void {
    const attributes = this.#count(part, event, error);
    if (refusal !== undefined) this.#countRefusal(part, refusal);
    // A scope's events belong to no call, and an admission is too common to be worth a place on a span.
    if (part.description.role === 'scope' || event === 'admitted') return;
    const span = trace.getActiveSpan();
    // A background refresh may outlive the span of the call that started it.
    if (span?.isRecording()) span.addEvent(`${PREFIX}.${event}`, { ...attributes, ...details });
  }

  result(part: Part, { outcome, duration, error }: CallResult, isWholeCall: boolean): void {
    if (isWholeCall) record(this.#pipelineDuration, duration, this.#attributes({ outcome }, error));
    if (part.description.role === 'pipeline') return;
    this.#count(part, outcome, error);
    record(this.#strategyDuration, duration, this.#attributes({ 'strategy.name': part.name, outcome }, error));
  }

  #count(part: Part, event: string, error: unknown): Attributes {
    const attributes = this.#attributes({ 'strategy.name': part.name, 'event.name': event }, error);
    this.#events.add(1, attributes);
    return attributes;
  }

  #countRefusal(part: Part, refusal: LimiterRefusal): void {
    const { reason, limitName } = refusal;
    const limiterName = this.#limiterNames.of(limiterNameOf(part, refusal));
    const own: Attributes = { 'strategy.name': part.name, 'limiter.name': limiterName };
    if (reason !== undefined) own.reason = reason;
    if (limitName !== undefined) own['limit.name'] = limitName;
    this.#refusals.add(1, this.#attributes(own, undefined));
  }

  #attributes(own: Attributes, error: unknown): Attributes {
    own['pipeline.name'] = this.#pipelineName;
    if (error !== undefined) own['exception.type'] = this.#errorTypes.of(error);
    return own;
  }
}

/** A duration is negative if the wall clock was set back, and the SDK would then drop the call from its count. */
function record(histogram: Histogram, durationMs: number, attributes: Attributes): void {
  histogram.record(Math.max(durationMs || 0, 0), attributes);
}
