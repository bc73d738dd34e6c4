// A reload builds a new standard pipeline, so that calls in flight end under their old settings. The parts that hold a
// dependency's state are carried over into it, and changed in place.
import { RECONFIGURE } from '../common/symbols.js';
import type { Policy } from '../execution/types.js';
import { isAdaptive } from '../policies/bulkhead/options.js';
import { BulkheadPolicy } from '../policies/bulkhead/policy.js';
import { CircuitBreakerPolicy } from '../policies/circuit-breaker/policy.js';
import { RetryBudget } from '../policies/retry/budget.js';
import { StandardHedging } from '../policies/standard-pipeline/hedging.js';
import { OperationJudge } from '../policies/standard-pipeline/judge.js';
import { readPart, type StandardPipelineOptions } from '../policies/standard-pipeline/options.js';
import { type PauseLimiter, readPause } from '../policies/standard-pipeline/pause.js';
import { assemble } from '../policies/standard-pipeline/pipeline.js';
import type { Scope } from '../scopes/scope.js';
import { pathTo } from './field-types.js';
import { KeptLimiter, LimiterLayer } from './kept-limiter.js';
import { toOptions } from './options.js';
import { at } from './read-config.js';
import type { PipelineConfig } from './types.js';

/** Puts a prepared change in force, and does not throw. */
type Commit = () => void;

/** One part that outlasts reloads, also while the settings leave it out. */
class Kept<TOptions, TPart extends object> {
  readonly #create: (options: TOptions) => TPart;
  #part: TPart | undefined;
  #optionsJson: string | undefined;

  constructor(create: (options: TOptions) => TPart) {
    this.#create = create;
  }

  /** The part for these options, once `commits` have run. A part with no `RECONFIGURE` is replaced if they differ. */
  prepare(options: TOptions, commits: Commit[]): TPart {
    const json = JSON.stringify(options);
    if (json === this.#optionsJson) return this.#part as TPart;
    const change = (this.#part as { [RECONFIGURE]?(options: TOptions): Commit } | undefined)?.[RECONFIGURE]?.(options);
    const part = change ? (this.#part as TPart) : this.#create(options);
    commits.push(() => {
      [this.#part, this.#optionsJson] = [part, json];
      change?.();
    });
    return part;
  }
}

type OptionsOf<TClass extends new (options: never) => unknown> = NonNullable<ConstructorParameters<TClass>[0]>;

function keep<TClass extends new (options: never) => object>(
  Class: TClass,
): Kept<OptionsOf<TClass>, InstanceType<TClass>> {
  return new Kept((options) => new Class(options as never) as InstanceType<TClass>);
}

/** Builds each version of one named pipeline. */
export class KeptParts {
  readonly #name: string;
  readonly #scope: Scope | undefined;
  readonly #judge: OperationJudge;
  readonly #limiter: KeptLimiter;
  readonly #bulkhead = keep(BulkheadPolicy);
  readonly #breaker = keep(CircuitBreakerPolicy);
  readonly #budgets = { retry: keep(RetryBudget), hedging: keep(RetryBudget) };
  readonly #hedging: Kept<Exclude<StandardPipelineOptions['hedging'], boolean | undefined>, StandardHedging<unknown>>;
  #pauseLimiter: PauseLimiter | undefined;

  constructor(name: string, scope: Scope | undefined) {
    this.#name = name;
    this.#scope = scope;
    this.#judge = new OperationJudge(`${name}.attempt`, (outcome) => this.#pauseLimiter?.(outcome));
    this.#limiter = new KeptLimiter(name, scope);
    this.#hedging = new Kept((given) => new StandardHedging(`${name}.hedging`, given, this.#judge));
  }

  /** Finds what `prepare` would miss, and what it would find only after it had written to the scope. */
  check(config: PipelineConfig): void {
    if (this.#scope !== undefined) checkParts(this.#name, config);
    at(`${pathTo('', this.#name)}.limiter`, () => this.#limiter.check(config.limiter));
  }

  /** Builds the pipeline for `config`. No running part changes until `commit`. */
  prepare(config: PipelineConfig): { pipeline: Policy; commit: Commit } {
    const path = pathTo('', this.#name);
    const commits = [at(`${path}.limiter`, () => this.#limiter.prepare(config.limiter))];
    const options = toOptions(config, (part, budget) => this.#budgets[part].prepare(budget, commits));
    const hedging = readPart('hedging', options.hedging);
    const hasAdaptiveBulkhead = isAdaptive(readPart('bulkhead', options.bulkhead) ?? {});
    const pipeline = assemble(this.#name, options, this.#scope, {
      judge: this.#judge,
      hedging: hedging && at(`${path}.hedging`, () => this.#hedging.prepare(hedging, commits)),
      limiter: config.limiter && new LimiterLayer(`${this.#name}.limiter`, this.#limiter, hasAdaptiveBulkhead),
      createBulkhead: (given) => at(`${path}.bulkhead`, () => this.#bulkhead.prepare(given, commits)),
      createBreaker: (given) => at(`${path}.breaker`, () => this.#breaker.prepare(given, commits)),
    });
    const commit = (): void => {
      for (const each of commits) each();
      this.#pauseLimiter = readPause({ retry: options.retry, limiter: this.#limiter.limiter });
    };
    return { pipeline, commit };
  }
}

/** Checks the rules that join several fields. Only the policies know those, so the pipeline is built, with no scope. */
export function checkParts(name: string, config: PipelineConfig): void {
  // Without a scope, `trackKeys` would cause a warning.
  const limiter = config.limiter && { ...config.limiter, trackKeys: false };
  new KeptParts(name, undefined).prepare({ ...config, limiter });
}
