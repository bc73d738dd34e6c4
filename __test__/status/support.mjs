import { randomUUID } from 'node:crypto';
import { HostScope, ProcessScope } from 'polly-native';
import { afterAll, beforeAll, onTestFinished } from 'vitest';
import { newDirectory } from '../scopes/peers.mjs';
import { startCluster } from '../support/redis.mjs';
import { hasRedis, openScope, sharedServer, strictOptions } from '../support/redis-scopes.mjs';

export const HOUR_MS = 3_600_000;
export const fail = () => Promise.reject(new Error('down'));

function inMemory(Scope, optionsOf) {
  return () => () => {
    const options = { name: randomUUID(), ...optionsOf() };
    onTestFinished(() => new Scope(options).remove());
    return () => new Scope(options);
  };
}

function onRedis(server) {
  return () => {
    // The prefix has what a pattern of SCAN would read as syntax.
    const options = { ...strictOptions(server), prefix: `[${randomUUID()}]*{:`, maxStalenessMs: 0 };
    return () => openScope(options);
  };
}

function sharedCluster() {
  const first = {};
  let nodes = [];
  beforeAll(async () => {
    nodes = await startCluster();
    first.url = nodes[0].url;
  }, 60_000);
  afterAll(() => Promise.all(nodes.map((node) => node.stop())));
  return first;
}

/**
 * `use()`, called in a `describe`, gives a function that makes a new, empty scope. That scope is a function too, and
 * each call of it opens another object for the scope, as another sharer or an operator would.
 */
export const PLACES = [
  { place: 'a process', isRemote: false, use: inMemory(ProcessScope, () => ({})) },
  { place: 'a host', isRemote: false, use: inMemory(HostScope, () => ({ directory: newDirectory() })) },
  { place: 'Redis', isRemote: true, use: () => onRedis(sharedServer()) },
  { place: 'a cluster', isRemote: true, use: () => onRedis(sharedCluster()) },
].filter(({ isRemote }) => hasRedis || !isRemote);

/** Asks `count` times, one after another, and counts the permits. */
export async function takeMany(limiter, count, request) {
  let granted = 0;
  for (let asked = 0; asked < count; asked++) granted += Number((await limiter.takeAsync(request)).allowed);
  return granted;
}
