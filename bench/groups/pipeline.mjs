import { setMaxListeners } from 'node:events';
import { wrap } from 'cockatiel';
import { pipeline } from 'polly-native';
import { compare, inFlight, mapValues, sequential } from '../harness.mjs';
import { cockatiels, ours, returnsAtOnce, yields } from '../support/policies.mjs';

const TUNED = 'cockatiel, `abortOnReturn: false`';

const threeOfCockatiel = (options) =>
  wrap(cockatiels.retry(), cockatiels.breaker(), cockatiels.timeout(undefined, options));

function withLongLivedSignal(policy, operation) {
  const { signal } = new AbortController();
  setMaxListeners(Number.POSITIVE_INFINITY, signal);
  return () => policy.execute(operation, signal);
}

const withSignalPerCall = (policy, operation) => () => policy.execute(operation, new AbortController().signal);
const withNoSignal = (policy, operation) => () => policy.execute(operation);

export default async function run() {
  const policies = {
    ours: pipeline(ours.retry(), ours.breaker(), ours.timeout()),
    cockatiel: threeOfCockatiel(),
    [TUNED]: threeOfCockatiel({ abortOnReturn: false }),
  };
  const variants = [
    { variant: '', bind: withNoSignal, targets: { cockatiel: 12, [TUNED]: 6 } },
    { variant: ', reading `context.signal`', bind: withNoSignal, readsSignal: true, targets: { cockatiel: 3 } },
    { variant: ', a long-lived signal', bind: withLongLivedSignal },
    { variant: ', a long-lived signal, reading `context.signal`', bind: withLongLivedSignal, readsSignal: true },
    { variant: ', a signal per call, reading `context.signal`', bind: withSignalPerCall, readsSignal: true },
  ];

  for (const { variant, bind, readsSignal, targets } of variants) {
    const operation = readsSignal ? async ({ signal }) => signal.aborted : returnsAtOnce;
    const contenders = mapValues(policies, (policy) => sequential(bind(policy, operation)));
    await compare(`Retry, breaker, timeout${variant}`, contenders, { targets });
  }
  for (const { variant, bind, readsSignal } of variants) {
    const operation = readsSignal ? ({ signal }) => signal.aborted || yields() : yields;
    const contenders = mapValues(policies, (policy) => inFlight(1000, bind(policy, operation)));
    await compare(`Retry, breaker, timeout, 1,000 in flight${variant}`, contenders);
  }
}
