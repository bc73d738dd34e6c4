// Checks settings as a whole, with no lasting effect.
import { toError } from '../common/callbacks.js';
import { readFileNow } from '../platform/config-file.js';
import { RetryBudget } from '../policies/retry/budget.js';
import { standardPipeline } from '../policies/standard-pipeline/pipeline.js';
import { pathTo, requireRecord } from './field-types.js';
import { MAX_PIPELINES, PIPELINE, PIPELINE_NAME, SCHEMA_LOCATION } from './fields.js';
import { parseJson } from './json.js';
import { createLimiter, limiterNameOf, toOptions } from './options.js';
import type { PipelineConfig } from './types.js';

/** Checked settings in their clean form, by name. */
export type Pipelines = ReadonlyMap<string, PipelineConfig>;

/** Begins the message of an error from `work` with the place that the error is about. */
export function at<T>(place: string, work: () => T): T {
  try {
    return work();
  } catch (thrown) {
    const error = toError(thrown);
    const message = `${place}: ${error.message}`;
    // A stack that has been formatted does not follow the message.
    const stack = error.stack?.replace(error.message, () => message);
    throw Object.assign(error, { message, stack });
  }
}

/** Checks the rules that involve several fields. Only the policies know those, so each part is constructed, with no scope. */
function checkParts(name: string, config: PipelineConfig): void {
  const path = pathTo('', name);
  const options = toOptions(config, (_, budget) => new RetryBudget(budget));
  const none = { retry: false, breaker: false, bulkhead: false };
  for (const part of ['breaker', 'bulkhead', 'hedging'] as const) {
    if (config[part]) at(`${path}.${part}`, () => standardPipeline({ ...none, [part]: options[part] }));
  }
  const { limiter } = config;
  if (limiter) at(`${path}.limiter`, () => createLimiter(limiter, name, undefined));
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

/** A pipeline that is the same in `inForce` is spared the slow part of the check. */
export function readConfig(config: unknown, inForce?: Pipelines): Pipelines {
  const { $schema, ...given } = requireRecord(config, 'The settings', 'an object of pipelines by name');
  if ($schema !== undefined) SCHEMA_LOCATION.read($schema, '$schema');
  const names = Object.keys(given);
  if (names.length > MAX_PIPELINES) {
    throw new RangeError(`A registry holds at most ${MAX_PIPELINES} pipelines, but was given ${names.length}`);
  }
  const pipelines = new Map<string, PipelineConfig>();
  for (const name of names) {
    PIPELINE_NAME.read(name, "A pipeline's name");
    const pipeline = PIPELINE.read(given[name], pathTo('', name)) as PipelineConfig;
    if (!isSameConfig(pipeline, inForce?.get(name))) checkParts(name, pipeline);
    pipelines.set(name, pipeline);
  }
  checkLimiterNames(pipelines);
  return pipelines;
}

export function readConfigBytes(bytes: Uint8Array, inForce?: Pipelines): Pipelines {
  return readConfig(parseJson(bytes), inForce);
}

/** Reads a file as a new registry would, and returns its pipelines' names. An error's message begins with `file`. */
export function checkConfigFile(file: string): string[] {
  return at(file, () => [...readConfigBytes(readFileNow(file)).keys()]);
}
