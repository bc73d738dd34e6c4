// Makes the objects that a pipeline's settings describe.
import type { Limiter } from '../policies/rate-limiter/limiter.js';
import {
  CombinedLimiter,
  ConcurrencyLimiter,
  FixedWindowLimiter,
  GcraLimiter,
  SlidingWindowLimiter,
  TokenBucketStrategy,
} from '../policies/rate-limiter/strategies.js';
import {
  type BackoffStrategy,
  ConstantBackoff,
  ExponentialBackoff,
  ExponentialBackoffWithJitter,
  LinearBackoff,
} from '../policies/retry/backoff.js';
import type { RetryBudget, RetryBudgetOptions } from '../policies/retry/budget.js';
import type { StandardPipelineOptions } from '../policies/standard-pipeline/options.js';
import type { Scope } from '../scopes/scope.js';
import type { BackoffConfig, BudgetConfig, LimiterConfig, PipelineConfig } from './types.js';

const BACKOFFS = {
  constant: ConstantBackoff,
  linear: LinearBackoff,
  exponential: ExponentialBackoff,
  exponentialWithJitter: ExponentialBackoffWithJitter,
};

const LIMITERS = {
  slidingWindow: SlidingWindowLimiter,
  fixedWindow: FixedWindowLimiter,
  gcra: GcraLimiter,
  tokenBucket: TokenBucketStrategy,
  concurrency: ConcurrencyLimiter,
};

function createBackoff(config: BackoffConfig | undefined): BackoffStrategy | undefined {
  if (config === undefined) return undefined;
  const { type, ...options } = config;
  return new BACKOFFS[type](options);
}

export function limiterNameOf(pipelineName: string, config: LimiterConfig): string {
  return config.name ?? `${pipelineName}.limiter`;
}

export function createLimiter(config: LimiterConfig, name: string, scope: Scope | undefined): Limiter {
  if ('limits' in config) return new CombinedLimiter({ ...config, name, scope });
  const { algorithm, ...settings } = config;
  return new LIMITERS[algorithm]({ ...settings, name, scope } as never);
}

/** The options of `standardPipeline`, but for the limiter. `budgetFor` gives a part's budget. */
export function toOptions(
  { retry = true, breaker, hedging = false, limiter: _, ...others }: PipelineConfig,
  budgetFor: (part: 'retry' | 'hedging', options: RetryBudgetOptions) => RetryBudget,
): StandardPipelineOptions {
  const settingsOf = <T extends object>(part: T | true): Partial<T> => (part === true ? {} : part);
  const budgetOf = (part: 'retry' | 'hedging', budget: BudgetConfig = true): RetryBudget | false =>
    budget && budgetFor(part, settingsOf(budget));
  const retrying = retry && settingsOf(retry);
  const hedges = hedging && settingsOf(hedging);
  return {
    ...others,
    retry: retrying && {
      ...retrying,
      backoff: createBackoff(retrying.backoff),
      budget: budgetOf('retry', retrying.budget),
    },
    breaker: typeof breaker === 'object' ? { ...breaker, breakBackoff: createBackoff(breaker.breakBackoff) } : breaker,
    hedging: hedges && { ...hedges, budget: budgetOf('hedging', hedges.budget) },
  };
}
