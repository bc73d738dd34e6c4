import { type OptionNames, warnOfMisspellings } from '../../common/misspellings.js';
import { isUnset, readKey, readOptions } from '../../common/validation.js';
import type { IPolicy, Policy } from '../../execution/types.js';
import { readScope, type Scope, storedName } from '../../scopes/scope.js';
import { pipeline } from '../pipeline.js';
import { StandardHedging } from './hedging.js';
import { OperationJudge } from './judge.js';
import { readPart, SHARED_OPTIONS, type StandardPipelineOptions } from './options.js';
import { type PartFactories, StandardParts } from './parts.js';
import { readPause } from './pause.js';

const OPTIONS: OptionNames<StandardPipelineOptions> = { ...SHARED_OPTIONS, hedging: ['hedge'] };

/**
 * A time budget, a bulkhead, retries, a breaker, a limiter and a limit for each attempt, in a safe order. Refusals and
 * the caller's aborts are neither retried nor counted. The operation must be safe to repeat, or needs `retry: false`.
 */
export function standardPipeline<TResult = unknown>(options?: StandardPipelineOptions<TResult>): Policy<TResult> {
  const given = readOptions(options);
  warnOfMisspellings('standardPipeline', given, OPTIONS);
  const chosenName = readKey('name', given.name);
  const scope = readScope(given.scope);
  // Under a default name, unrelated dependencies would share one circuit.
  if (scope !== undefined) storedName('With a scope, name', chosenName);
  if (readPart('bulkhead', given.bulkhead)?.scope !== undefined) storedName('With bulkhead.scope, name', chosenName);
  const name = chosenName || 'standard';
  const hedging = isUnset(given.hedging) ? undefined : readPart('hedging', given.hedging);
  const judge = new OperationJudge(`${name}.attempt`, readPause(given));
  return assemble(name, given, scope, {
    judge,
    hedging: hedging && new StandardHedging<TResult>(`${name}.hedging`, hedging, judge),
  });
}

/** The parts that the caller of `assemble` makes. */
interface OwnParts<TResult> extends PartFactories<TResult> {
  readonly judge: OperationJudge;
  readonly hedging: IPolicy<TResult> | undefined;
  /** Takes the place of the layer for `options.limiter`. */
  readonly limiter?: IPolicy<TResult> | undefined;
}

/** @internal Puts the parts of a standard pipeline in their order. */
export function assemble<TResult>(
  name: string,
  options: StandardPipelineOptions<TResult>,
  scope: Scope | undefined,
  { hedging, limiter, ...own }: OwnParts<TResult>,
): Policy<TResult> {
  const variant = { ...own, failureThreshold: 5, hasOtherRepeater: hedging !== undefined };
  const parts = new StandardParts<TResult>(name, options, variant);
  return pipeline<TResult>(
    parts.timeBudget(),
    ...parts.guards('', scope, hedging),
    limiter ?? parts.limiter(),
    parts.attemptLimit(),
  );
}
