import { type MeterProvider, metrics, type TracerProvider, trace } from '@opentelemetry/api';
import { type OptionNames, warnOfMisspellings } from '../common/misspellings.js';
import { readFlag, readKey, readOptions, requireMethods } from '../common/validation.js';
import { intercept } from '../observation/interception.js';
import { Subscriptions } from '../observation/subscriptions.js';
import { type Observable, readTarget, type Target } from '../observation/target.js';
import { GaugeReporter } from './gauges.js';
import { Recorder } from './recorder.js';
import { SpanReporter } from './spans.js';

const LIBRARY_NAME = 'polly-native';

export interface InstrumentOptions {
  /** The `pipeline.name` of everything reported. Give each pipeline its own. Default: the policy's name. */
  name?: string | undefined;
  /** Default: the global one, which must be registered first. */
  meterProvider?: MeterProvider | undefined;
  /** Starts a span for each call, and inside it one for each attempt. */
  spans?: boolean | undefined;
  /** For `spans`. Default: the global one. */
  tracerProvider?: TracerProvider | undefined;
}

const OPTIONS: OptionNames<InstrumentOptions> = {
  name: ['pipelineName'],
  meterProvider: ['meter', 'provider'],
  spans: ['tracing', 'traces'],
  tracerProvider: ['tracer'],
};

/** Returns the function that stops the spans. */
function startSpans({ policy }: Target, pipelineName: string, given: TracerProvider | undefined): () => void {
  if (policy === undefined) throw new TypeError('spans needs a policy, since a limiter alone runs no call');
  if (!Object.isExtensible(policy)) throw new TypeError('spans needs a policy that is not frozen or sealed');
  const provider = requireMethods('tracerProvider', given ?? trace.getTracerProvider(), 'getTracer');
  return intercept(policy, new SpanReporter(provider.getTracer(LIBRARY_NAME), pipelineName).aroundCall);
}

/**
 * Reports whatever `observe` takes to OpenTelemetry: counters, histograms, gauges, events on the active span and, if
 * asked, spans of its own. Returns the function that undoes it.
 */
export function instrument(target: Observable, options?: InstrumentOptions): () => void {
  const observed = readTarget(target);
  const { name, meterProvider, spans, tracerProvider } = readOptions(options);
  warnOfMisspellings('instrument', options, OPTIONS);
  if (tracerProvider != null && spans == null) throw new TypeError('tracerProvider needs spans: true');
  const pipelineName = readKey('name', name) ?? observed.root.name;
  const provider = requireMethods('meterProvider', meterProvider ?? metrics.getMeterProvider(), 'getMeter');
  const meter = provider.getMeter(LIBRARY_NAME);
  const stopSpans = readFlag(spans) ? startSpans(observed, pipelineName, tracerProvider) : undefined;
  const gauges = new GaugeReporter(meter, observed.root, pipelineName);
  const recorder = new Recorder(meter, pipelineName);
  const subscriptions = new Subscriptions(observed, {
    onPart: (part) => gauges.register(part),
    onEvent: (part, reported) => recorder.event(part, reported),
    onResult: (part, result, isWholeCall) => recorder.result(part, result, isWholeCall),
  });
  return () => {
    stopSpans?.();
    gauges.stop();
    subscriptions.end();
  };
}
