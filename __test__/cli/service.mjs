// One process of the service in night.test.mjs. It answers each message with the outcome of the action that it names.
import { setTimeout as sleep } from 'node:timers/promises';
import { HostScope, RedisScope, SlidingWindowLimiter } from 'polly-native';
import { PolicyRegistry } from 'polly-native/config';

const { POLLY_HOST, POLLY_DIRECTORY, POLLY_REDIS_URL } = process.env;
const scope = POLLY_REDIS_URL
  ? new RedisScope({ url: POLLY_REDIS_URL, timeoutMs: 20_000 })
  : new HostScope({ name: POLLY_HOST, directory: POLLY_DIRECTORY });
const registry = new PolicyRegistry({ file: process.argv[2], scope });
const api = new SlidingWindowLimiter({ name: 'api', scope, limit: 3, windowMs: 86_400_000, trackKeys: true });

function outcomeOf(name, operation) {
  return registry
    .get(name)
    .execute(operation)
    .then(
      () => 'ok',
      ({ name, timeoutMs }) => (timeoutMs === undefined ? name : `${name} ${timeoutMs}`),
    );
}

const traffic = {};
let callers;
let isCalling = false;

const ACTIONS = {
  request: async (key) => (await api.takeAsync({ key })).allowed,
  call: (name) => outcomeOf(name, () => {}),
  fail: (name) => outcomeOf(name, () => Promise.reject(new Error('down'))),
  hang: (name) => outcomeOf(name, () => new Promise(() => {})),
  reloaded: () => new Promise((resolve) => registry.onReload(() => resolve(true))),
  startTraffic(name) {
    isCalling = true;
    callers = Array.from({ length: 20 }, async () => {
      while (isCalling) {
        const outcome = await outcomeOf(name, () => sleep(10));
        traffic[outcome] = (traffic[outcome] ?? 0) + 1;
      }
    });
    return true;
  },
  async stopTraffic() {
    isCalling = false;
    await Promise.all(callers);
    return traffic;
  },
};

process.on('message', async ({ id, action, argument }) =>
  process.send({ id, answer: await ACTIONS[action](argument) }),
);
