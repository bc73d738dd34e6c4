export { MemoryStateStore } from './breaker/memory-state-store.js';
export type { CircuitBreakerPolicyOptions, FailurePredicate, ResultFailurePredicate } from './breaker/options.js';
export type { CircuitState } from './breaker/reading.js';
export type { CircuitSnapshot } from './breaker/snapshot.js';
export type { CircuitBreakerStateStore } from './breaker/store.js';
export { type ICacheProvider, MemoryCacheProvider, type MemoryCacheProviderOptions } from './cache/memory-provider.js';
export { createExecutionContext } from './call/context.js';
export {
  BulkheadRejectedError,
  CircuitOpenError,
  KeyLimitError,
  PolicyError,
  RateLimitRejectedError,
  ScopeError,
  ScopeUnavailableError,
  TimeoutError,
} from './errors.js';
export { type PolicyEvent, PolicyEventEmitter, type PolicyEventListener } from './events.js';
export type { Limiter } from './limiters/limiter.js';
export {
  CombinedLimiter,
  FixedWindowLimiter,
  GcraLimiter,
  SlidingWindowLimiter,
  TokenBucketStrategy,
} from './limiters/strategies.js';
export type {
  CombinedDecision,
  CombinedLimiterOptions,
  GcraLimiterOptions,
  IRateLimiterStrategy,
  LimiterOptions,
  LimitSettings,
  PermitRequest,
  RateLimitDecision,
  TokenBucketOptions,
  WindowLimiterOptions,
} from './limiters/types.js';
export { BulkheadPolicy, type BulkheadPolicyOptions, type BulkheadRejectEventArgs } from './policies/bulkhead.js';
export {
  type CacheErrorEventArgs,
  type CacheHitEventArgs,
  type CacheMissEventArgs,
  CachePolicy,
  type CachePolicyOptions,
} from './policies/cache.js';
export { type ChaosEventArgs, ChaosPolicy, type ChaosPolicyOptions } from './policies/chaos.js';
export { CircuitBreakerPolicy, type CircuitStateChangeEventArgs } from './policies/circuit-breaker.js';
export {
  type FallbackEventArgs,
  type FallbackFactory,
  FallbackPolicy,
  type FallbackPolicyOptions,
  type FallbackPredicate,
  type FallbackResultPredicate,
} from './policies/fallback.js';
export { type HedgeEventArgs, HedgingPolicy, type HedgingPolicyOptions } from './policies/hedging.js';
export { KeyedPolicy, type KeyedPolicyOptions } from './policies/keyed.js';
export { RateLimiterPolicy, type RateLimiterPolicyOptions } from './policies/rate-limiter.js';
export {
  type FailedAttempt,
  type ResultPredicate,
  type RetryEventArgs,
  RetryPolicy,
  type RetryPolicyOptions,
  type RetryPredicate,
} from './policies/retry.js';
export {
  type TimeoutEventArgs,
  TimeoutPolicy,
  type TimeoutPolicyOptions,
  type TimeoutStrategy,
} from './policies/timeout.js';
export { PolicyWrap, pipeline } from './policies/wrap.js';
export type { RedisScopeOptions } from './redis/options.js';
export { RedisScope, type ScopeRecoveredEventArgs, type ScopeUnavailableEventArgs } from './redis/scope.js';
export {
  type BackoffStrategy,
  ConstantBackoff,
  type ConstantBackoffOptions,
  CustomBackoff,
  ExponentialBackoff,
  type ExponentialBackoffOptions,
  ExponentialBackoffWithJitter,
  type ExponentialBackoffWithJitterOptions,
  type JitterType,
  LinearBackoff,
  type LinearBackoffOptions,
} from './retry/backoff.js';
export { RetryBudget, type RetryBudgetOptions } from './retry/budget.js';
export {
  HostScope,
  type HostScopeOptions,
  ProcessScope,
  type ProcessScopeOptions,
  type ScopeEntry,
} from './scopes/memory-scopes.js';
export type { Scope } from './scopes/scope.js';
export type {
  Cost,
  ExecuteOptions,
  ExecutionContext,
  ExecutionResult,
  FailureEventArgs,
  IPolicy,
  Policy,
  PolicyOptions,
  SuccessEventArgs,
} from './types.js';
