import { Redis } from 'ioredis';
import { CircuitBreakerPolicy, RedisScope } from 'polly-native';
import { RateLimiterRedis } from 'rate-limiter-flexible';
import { isInstalled, startRedis } from '../../__test__/support/redis.mjs';
import {
  check,
  compare,
  inFlight,
  interleave,
  keepInFlight,
  mapValues,
  report,
  scaled,
  sequential,
} from '../harness.mjs';
import { returnsAtOnce } from '../support/policies.mjs';
import { roomyLimiters } from '../support/warm-up.mjs';

const PEER = '`RateLimiterRedis` on ioredis';
const KEYS = Array.from({ length: 10_000 }, (_, index) => `user:${index}`);
const oneKey = () => KEYS[0];
const distinctKeys = (index) => KEYS[index % KEYS.length];

/** A contender whose figure is the server's own count of nanoseconds in scripts, for each decision. */
function serverTime(server, width, call) {
  return async () => {
    const count = scaled(width === 1 ? 1000 : 10_000);
    await server.admin.config('RESETSTAT');
    await keepInFlight(width, count, call);
    return ((await server.usage('evalsha')).microseconds * 1000) / count;
  };
}

async function compareLimiters(server, scope, client) {
  const peer = new RateLimiterRedis({ storeClient: client, points: 1e9, duration: 1 });
  const takers = mapValues(roomyLimiters, (create, name) => {
    const limiter = create({ name, scope });
    return async (key) => check((await limiter.takeAsync({ key })).allowed);
  });
  // It rejects when it refuses.
  takers[PEER] = (key) => peer.consume(key);
  await Promise.all(Object.values(takers).map((take) => take(KEYS[0])));

  for (const [work, measure, keyOf, target] of [
    ['100 in flight, one key', (call) => inFlight(100, call), oneKey, 2],
    ['100 in flight, distinct keys', (call) => inFlight(100, call), distinctKeys, 1.3],
    ['one in flight', sequential, oneKey, 1 / 1.25],
    ['server time, 100 in flight, one key', (call) => serverTime(server, 100, call), oneKey],
    ['server time, 100 in flight, distinct keys', (call) => serverTime(server, 100, call), distinctKeys],
    ['server time, one in flight', (call) => serverTime(server, 1, call), oneKey],
  ]) {
    const samples = await interleave(mapValues(takers, (take) => measure((index) => take(keyOf(index)))));
    for (const name of Object.keys(roomyLimiters)) {
      const targets = target ? { [PEER]: target } : {};
      report(`\`${name}\` on Redis, ${work}`, { ours: samples[name], [PEER]: samples[PEER] }, { targets });
    }
  }
}

function compareBreakers(scope) {
  const breakers = {
    ours: new CircuitBreakerPolicy({ name: 'breaker', scope }),
    'ours, unshared': new CircuitBreakerPolicy(),
  };
  const contenders = mapValues(breakers, (breaker) => sequential(() => breaker.execute(returnsAtOnce)));
  return compare('A healthy breaker on Redis', contenders);
}

export default async function run() {
  if (!isInstalled('redis-server')) return;
  const server = await startRedis();
  // No call may be answered by a fallback.
  const scope = new RedisScope({ url: server.url, timeoutMs: 60_000, whenUnavailable: 'reject' });
  const client = new Redis(server.url);
  try {
    await compareLimiters(server, scope, client);
    await compareBreakers(scope);
  } finally {
    client.disconnect();
    await scope.close();
    await server.stop();
  }
}
