import type { StateKind } from '../../scopes/state-kind.js';
import { MemoryLimiterStore } from './memory-store.js';
import { RedisLimiterStore } from './redis-store.js';
import { ShardedLimiterStore } from './sharded-store.js';
import type { LimiterSpec, RemoteLimiterStore } from './store.js';

export const LIMITER_STATE_KIND: StateKind<LimiterSpec, MemoryLimiterStore | RemoteLimiterStore> = {
  label: 'limiter',
  inMemory: (spec, location) => new MemoryLimiterStore(spec, location),
  onRedis: (spec, link) => (spec.shards > 1 ? new ShardedLimiterStore(link, spec) : new RedisLimiterStore(link, spec)),
};
