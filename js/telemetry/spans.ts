// A span for each call, and inside it one for each attempt.
import { type Context, context, type Span, SpanStatusCode, type Tracer, trace } from '@opentelemetry/api';
import { TimeoutError } from '../common/errors.js';
import type { Execution } from '../execution/execution.js';
import type { AroundCall } from '../observation/interception.js';
import { ErrorTypes } from './bounded-values.js';

/** Its value in a context is the span of the innermost call. */
const CALL_SPAN = Symbol('callSpan');

export class SpanReporter {
  readonly #tracer: Tracer;
  readonly #pipelineName: string;
  readonly #errorTypes = new ErrorTypes();

  constructor(tracer: Tracer, pipelineName: string) {
    this.#tracer = tracer;
    this.#pipelineName = pipelineName;
  }

  readonly aroundCall: AroundCall = (run) => {
    const span = this.#tracer.startSpan(this.#pipelineName, { attributes: { 'pipeline.name': this.#pipelineName } });
    const inCall = trace.setSpan(context.active(), span).setValue(CALL_SPAN, span);
    let attempts = 0;
    const running = runIn(inCall, () =>
      run((attempt, call) => {
        attempts++;
        // A user's policy on the way may have added to the context. A queue may have lost it, or resumed in another's.
        const active = context.active();
        return this.#attempt(attempt, call, active.getValue(CALL_SPAN) === span ? active : inCall);
      }),
    );
    return this.#endAfter(running, span, () => span.setAttribute('attempt.count', attempts));
  };

  #attempt(run: () => Promise<unknown>, { attempt, cancellation }: Execution, parent: Context): Promise<unknown> {
    const attributes = { 'pipeline.name': this.#pipelineName, 'attempt.number': attempt || 1 };
    const span = this.#tracer.startSpan(`${this.#pipelineName} attempt`, { attributes }, parent);
    // An operation may ignore its signal and never end, and a span that never ends is never exported.
    const onAbort = (): void => {
      const { reason } = cancellation;
      this.#end(span, reason instanceof TimeoutError ? 'failure' : 'aborted', reason);
    };
    if (!cancellation.aborted) cancellation.addListener(onAbort);
    const running = runIn(trace.setSpan(parent, span), run);
    return this.#endAfter(running, span, () => cancellation.removeListener(onAbort));
  }

  #endAfter(running: Promise<unknown>, span: Span, beforeEnd: () => void): Promise<unknown> {
    return running.then(
      (result) => {
        beforeEnd();
        this.#end(span, 'success', undefined);
        return result;
      },
      (error) => {
        beforeEnd();
        this.#end(span, 'failure', error);
        throw error;
      },
    );
  }

  /** The error's message and stack stay off the span, since they may hold secrets. */
  #end(span: Span, outcome: 'success' | 'failure' | 'aborted', error: unknown): void {
    // False for an attempt's span that its abort has ended, and for a span that is not sampled.
    if (!span.isRecording()) return;
    span.setAttribute('outcome', outcome);
    if (error !== undefined) span.setAttribute('exception.type', this.#errorTypes.of(error));
    if (outcome === 'failure') span.setStatus({ code: SpanStatusCode.ERROR });
    span.end();
  }
}

function runIn(active: Context, run: () => Promise<unknown>): Promise<unknown> {
  try {
    return context.with(active, run);
  } catch (error) {
    return Promise.reject(error);
  }
}
