// Gauges are read only when a collector asks, so they add nothing to a call.
import type { Attributes, BatchObservableCallback, Meter, ObservableGauge } from '@opentelemetry/api';
import type { Gauge } from '../common/description.js';
import { type Part, walk } from '../observation/parts.js';
import { PREFIX } from './recorder.js';

interface Series {
  readonly gaugeName: string;
  readonly attributes: Attributes;
  total: number;
}

function samplesOf(gauge: Gauge): ReturnType<Gauge['read']> {
  try {
    return gauge.read();
  } catch {
    // A gauge that cannot be read, as in a closed scope, must not keep the others from being reported.
    return [];
  }
}

/** The samples of parts with one name, such as a keyed policy's members, are added up. */
function collect(root: Part, pipelineName: string): Map<string, Series> {
  const all = new Map<string, Series>();
  for (const { description, name } of walk(root)) {
    for (const gauge of description.gauges?.() ?? []) {
      for (const sample of samplesOf(gauge)) {
        const id = `${gauge.name} ${JSON.stringify(sample.attributes)} ${name}`;
        const series = all.get(id);
        if (series !== undefined) {
          series.total += sample.value;
          continue;
        }
        const attributes = { 'pipeline.name': pipelineName, 'strategy.name': name, ...sample.attributes };
        all.set(id, { gaugeName: gauge.name, attributes, total: sample.value });
      }
    }
  }
  return all;
}

/**
 * The last sample of a series whose source is gone. For a cumulative reader, such as Prometheus's, the SDK repeats a
 * series' last sample for ever, so a circuit that was open would seem to stay open. A 0 leaves sums right, but for what
 * is available it would look like trouble.
 */
function finalValueOf(gaugeName: string): number {
  return gaugeName.endsWith('.available') ? Number.NaN : 0;
}

/** Reports the gauges of one pipeline's parts to OpenTelemetry. */
export class GaugeReporter {
  readonly #meter: Meter;
  readonly #pipelineName: string;
  readonly #instruments = new Map<string, ObservableGauge>();
  /** Unset by `stop`, so that the meter no longer keeps the pipeline alive. */
  #root: Part | undefined;
  /** The series of the latest collection. */
  #reported = new Map<string, Series>();

  constructor(meter: Meter, root: Part, pipelineName: string) {
    this.#meter = meter;
    this.#root = root;
    this.#pipelineName = pipelineName;
  }

  /** Creates an instrument for each of the part's gauges that has none yet. */
  register(part: Part): void {
    for (const { name, unit, description } of part.description.gauges?.() ?? []) {
      if (this.#instruments.has(name)) continue;
      // A batch callback is registered for a fixed list of instruments, so a longer list needs a new registration.
      this.#unregister();
      this.#instruments.set(name, this.#meter.createObservableGauge(`${PREFIX}.${name}`, { unit, description }));
      this.#meter.addBatchObservableCallback(this.#observe, [...this.#instruments.values()]);
    }
  }

  /** The series that have been reported get their final samples at the next collection. */
  stop(): void {
    this.#root = undefined;
    if (this.#reported.size === 0) this.#unregister();
  }

  readonly #observe: BatchObservableCallback = (result) => {
    const current = this.#root ? collect(this.#root, this.#pipelineName) : new Map<string, Series>();
    const observe = ({ gaugeName, attributes }: Series, value: number): void => {
      const instrument = this.#instruments.get(gaugeName);
      if (instrument !== undefined) result.observe(instrument, value, attributes);
    };
    for (const [id, series] of current) {
      if (Number.isFinite(series.total)) observe(series, series.total);
      else current.delete(id);
    }
    for (const [id, series] of this.#reported) {
      if (!current.has(id)) observe(series, finalValueOf(series.gaugeName));
    }
    this.#reported = current;
    // The SDK is walking its list of callbacks now, and would skip the next one if this one left it.
    if (this.#root === undefined) void Promise.resolve().then(() => this.#unregister());
  };

  #unregister(): void {
    if (this.#instruments.size === 0) return;
    this.#meter.removeBatchObservableCallback(this.#observe, [...this.#instruments.values()]);
  }
}
