// Checks settings field by field. The rules that join several fields are the policies' own: see `checkParts`.
import { toError } from '../common/callbacks.js';
import { pathTo, requireRecord } from './field-types.js';
import { MAX_PIPELINES, PIPELINE, PIPELINE_NAME, SCHEMA_LOCATION } from './fields.js';
import { limiterNameOf } from './options.js';
import type { PipelineConfig } from './types.js';

/** Checked settings in their clean form, by name. */
export type Pipelines = ReadonlyMap<string, PipelineConfig>;

/** Begins an error's message with the place that the error is about. */
export function errorAt(place: string, thrown: unknown): Error {
  const error = toError(thrown);
  const message = `${place}: ${error.message}`;
  // A stack that has been formatted does not follow the message.
  const stack = error.stack?.replace(error.message, () => message);
  return Object.assign(error, { message, stack });
}

/** Runs `work`, and passes what it throws through `errorAt`. */
export function at<T>(place: string, work: () => T): T {
  try {
    return work();
  } catch (thrown) {
    throw errorAt(place, thrown);
  }
}

/** Two limiters of one name would share their permits with a scope, and not without one. */
function checkLimiterNames(pipelines: Pipelines): void {
  const owners = new Map<string, string>();
  for (const [name, { limiter }] of pipelines) {
    if (limiter === undefined) continue;
    const [limiterName, path] = [limiterNameOf(name, limiter), pathTo('', name)];
    const owner = owners.get(limiterName);
    if (owner !== undefined) throw new RangeError(`${path}.limiter.name must differ from that of ${owner}.limiter`);
    owners.set(limiterName, path);
  }
}

/** Both configs must have come from `PIPELINE.read`, which puts their fields in one order. */
export function isSameConfig(a: PipelineConfig, b: PipelineConfig | undefined): boolean {
  return JSON.stringify(a) === JSON.stringify(b);
}

export function readConfig(config: unknown): Pipelines {
  const { $schema, ...given } = requireRecord(config, 'The settings', 'an object of pipelines by name');
  if ($schema !== undefined) SCHEMA_LOCATION.read($schema, '$schema');
  const names = Object.keys(given);
  if (names.length > MAX_PIPELINES) {
    throw new RangeError(`A registry holds at most ${MAX_PIPELINES} pipelines, but was given ${names.length}`);
  }
  const pipelines = new Map<string, PipelineConfig>();
  for (const name of names) {
    PIPELINE_NAME.read(name, "A pipeline's name");
    pipelines.set(name, PIPELINE.read(given[name], pathTo('', name)) as PipelineConfig);
  }
  checkLimiterNames(pipelines);
  return pipelines;
}
