import type { BulkheadPolicyOptions } from '../policies/bulkhead/options.js';
import type { CircuitBreakerPolicyOptions } from '../policies/circuit-breaker/options.js';
import type { HedgingPolicyOptions } from '../policies/hedging/policy.js';
import type { LimiterOptions, LimitSettings } from '../policies/rate-limiter/types.js';
import type {
  ConstantBackoffOptions,
  ExponentialBackoffOptions,
  ExponentialBackoffWithJitterOptions,
  LinearBackoffOptions,
} from '../policies/retry/backoff.js';
import type { RetryBudgetOptions } from '../policies/retry/budget.js';
import type { RetryPolicyOptions } from '../policies/retry/policy.js';

/** The options that are data. Names and scopes are left out too, since the registry gives them. */
export type DataOptions<TOptions> = {
  [Option in keyof TOptions as NonNullable<TOptions[Option]> extends (...args: never[]) => unknown
    ? never
    : Exclude<Option, 'name' | 'scope' | 'stateStore' | 'backoff' | 'breakBackoff' | 'budget'>]: TOptions[Option];
};

export type BackoffConfig =
  | ({ type: 'constant' } & ConstantBackoffOptions)
  | ({ type: 'linear' } & LinearBackoffOptions)
  | ({ type: 'exponential' } & ExponentialBackoffOptions)
  | ({ type: 'exponentialWithJitter' } & ExponentialBackoffWithJitterOptions);

export type BudgetConfig = DataOptions<RetryBudgetOptions> | boolean;

export type RetryConfig = Omit<DataOptions<RetryPolicyOptions>, 'maxDuration'> & {
  backoff?: BackoffConfig | undefined;
  budget?: BudgetConfig | undefined;
};

export type BreakerConfig = DataOptions<CircuitBreakerPolicyOptions> & { breakBackoff?: BackoffConfig | undefined };

export type HedgingConfig = DataOptions<HedgingPolicyOptions> & { budget?: BudgetConfig | undefined };

export type LimiterConfig = (LimitSettings | { limits: Record<string, LimitSettings> }) &
  Pick<LimiterOptions, 'name' | 'maxQueue' | 'reservedShare' | 'leaseMs' | 'trackKeys'>;

/** `standardPipeline`'s options as JSON. */
export interface PipelineConfig {
  timeoutMs?: number | undefined;
  attemptTimeoutMs?: number | undefined;
  retry?: RetryConfig | boolean | undefined;
  breaker?: BreakerConfig | boolean | undefined;
  bulkhead?: DataOptions<BulkheadPolicyOptions> | boolean | undefined;
  limiter?: LimiterConfig | undefined;
  hedging?: HedgingConfig | boolean | undefined;
}

/** Pipelines by name. Only `$schema` may be text. */
export type RegistryConfig = Readonly<Record<string, PipelineConfig | string>>;
