// The real OpenTelemetry SDK, with in-memory exporters.
import { context } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import {
  AggregationTemporality,
  InMemoryMetricExporter,
  MeterProvider,
  PeriodicExportingMetricReader,
} from '@opentelemetry/sdk-metrics';
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-base';
import { onTestFinished, vi } from 'vitest';

const PREFIX = 'resilience.polly.';

context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());

/** The in-memory exporter answers by a timer. */
const withExporterTimers = (work) => Promise.all([work, vi.isFakeTimers() && vi.advanceTimersByTimeAsync(0)]);

/** Each collection holds only what was recorded or observed since the one before. */
export function startMetrics() {
  const exporter = new InMemoryMetricExporter(AggregationTemporality.DELTA);
  const reader = new PeriodicExportingMetricReader({ exporter, exportIntervalMillis: 2 ** 30 });
  const meterProvider = new MeterProvider({ readers: [reader] });
  onTestFinished(() => withExporterTimers(meterProvider.shutdown()));

  async function collect() {
    exporter.reset();
    await withExporterTimers(reader.forceFlush());
    const all = exporter.getMetrics().flatMap(({ scopeMetrics }) => scopeMetrics.flatMap(({ metrics }) => metrics));
    const points = (name) => all.find(({ descriptor }) => descriptor.name === PREFIX + name)?.dataPoints ?? [];
    /** The values, by those attributes joined with spaces. */
    const table = (name, ...attributes) => {
      const labelOf = (point) => attributes.flatMap((attribute) => point.attributes[attribute] ?? []).join(' ');
      return Object.fromEntries(points(name).map((point) => [labelOf(point), point.value]));
    };
    const events = table('strategy.events', 'strategy.name', 'event.name', 'exception.type');
    return { all, points, table, events };
  }

  return { meterProvider, collect };
}

export function startTracing() {
  const exporter = new InMemorySpanExporter();
  const provider = new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });
  return {
    tracerProvider: provider,
    finished: () => exporter.getFinishedSpans(),
    inSpan: (name, work) =>
      provider.getTracer('test').startActiveSpan(name, (span) => work().finally(() => span.end())),
    eventsOf: (name) => exporter.getFinishedSpans().find((span) => span.name === name).events,
  };
}
