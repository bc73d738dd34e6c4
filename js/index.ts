export {
  BulkheadRejectedError,
  CircuitOpenError,
  KeyLimitError,
  PolicyError,
  RateLimitRejectedError,
  ScopeError,
  ScopeUnavailableError,
  TimeoutError,
} from './common/errors.js';
export { type PolicyEvent, PolicyEventEmitter, type PolicyEventListener } from './common/events.js';
export { engine } from './engine/load.js';
export { createExecutionContext } from './execution/context.js';
export { type DrainOptions, drain } from './execution/drain.js';
export { protect } from './execution/protect.js';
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
} from './execution/types.js';
export { observe } from './observation/observe.js';
export type { ObservedEvent } from './observation/observed-event.js';
export { AdaptiveThrottlePolicy, type AdaptiveThrottlePolicyOptions } from './policies/adaptive-throttle/policy.js';
export type { BulkheadPolicyOptions } from './policies/bulkhead/options.js';
export {
  BulkheadPolicy,
  type BulkheadRejectEventArgs,
  type LimitChangeEventArgs,
} from './policies/bulkhead/policy.js';
export {
  type ICacheProvider,
  MemoryCacheProvider,
  type MemoryCacheProviderOptions,
} from './policies/cache/memory-provider.js';
export {
  type CacheErrorEventArgs,
  type CacheHitEventArgs,
  type CacheMissEventArgs,
  CachePolicy,
  type CachePolicyOptions,
} from './policies/cache/policy.js';
export { type ChaosEventArgs, ChaosPolicy, type ChaosPolicyOptions } from './policies/chaos.js';
export { MemoryStateStore } from './policies/circuit-breaker/memory-state-store.js';
export type {
  CircuitBreakerPolicyOptions,
  FailurePredicate,
  ResultFailurePredicate,
} from './policies/circuit-breaker/options.js';
export { CircuitBreakerPolicy } from './policies/circuit-breaker/policy.js';
export type { CircuitSnapshot } from './policies/circuit-breaker/snapshot.js';
export type { CircuitStateChangeEventArgs } from './policies/circuit-breaker/state-change.js';
export type { CircuitState } from './policies/circuit-breaker/status.js';
export type { CircuitBreakerStateStore } from './policies/circuit-breaker/store.js';
export {
  type FallbackEventArgs,
  type FallbackFactory,
  FallbackPolicy,
  type FallbackPolicyOptions,
  type FallbackPredicate,
  type FallbackResultPredicate,
} from './policies/fallback.js';
export { type HedgeEventArgs, HedgingPolicy, type HedgingPolicyOptions } from './policies/hedging/policy.js';
export { KeyedPolicy, type KeyedPolicyOptions } from './policies/keyed.js';
export { PolicyWrap, pipeline } from './policies/pipeline.js';
export type { Limiter } from './policies/rate-limiter/limiter.js';
export { RateLimiterPolicy, type RateLimiterPolicyOptions } from './policies/rate-limiter/policy.js';
export {
  CombinedLimiter,
  ConcurrencyLimiter,
  FixedWindowLimiter,
  GcraLimiter,
  SlidingWindowLimiter,
  TokenBucketStrategy,
} from './policies/rate-limiter/strategies.js';
export type {
  CombinedDecision,
  CombinedLimiterOptions,
  ConcurrencyLimiterOptions,
  GcraLimiterOptions,
  IRateLimiterStrategy,
  Lease,
  LeaseRequest,
  LimiterOptions,
  LimitSettings,
  PermitRequest,
  RateLimitDecision,
  TokenBucketOptions,
  WindowLimiterOptions,
} from './policies/rate-limiter/types.js';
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
} from './policies/retry/backoff.js';
export { RetryBudget, type RetryBudgetOptions } from './policies/retry/budget.js';
export {
  type FailedAttempt,
  type ResultPredicate,
  type RetryEventArgs,
  RetryPolicy,
  type RetryPolicyOptions,
  type RetryPredicate,
} from './policies/retry/policy.js';
export type { StandardPipelineOptions } from './policies/standard-pipeline/options.js';
export { standardPipeline } from './policies/standard-pipeline/pipeline.js';
export { type StreamOptions, stream } from './policies/stream/stream.js';
export {
  type TimeoutEventArgs,
  TimeoutPolicy,
  type TimeoutPolicyOptions,
  type TimeoutStrategy,
} from './policies/timeout.js';
export {
  HostScope,
  type HostScopeOptions,
  type MemoryScope,
  ProcessScope,
  type ProcessScopeOptions,
  type ScopeEntry,
} from './scope-classes/memory-scopes.js';
export { RedisScope } from './scope-classes/redis-scope.js';
export type { ScopeRecoveredEventArgs, ScopeUnavailableEventArgs } from './scopes/outages.js';
export type { RedisScopeOptions, RedisSentinelScopeOptions } from './scopes/redis/options.js';
export type { Scope } from './scopes/scope.js';
export type { Control, Override, StatusEntry } from './scopes/status.js';
