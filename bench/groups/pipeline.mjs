import { inFlight, sequential } from '../harness/measure.mjs';
import { oursAndCockatiel, returnsAtOnce, yields } from '../support/policies.mjs';

const readsSignal = async ({ signal }) => signal.aborted;
const readsSignalAndYields = ({ signal }) => signal.aborted || yields();
const onAbort = () => {};

/** As a client does for each request. Only a listener makes our signal subscribe to the caller's. */
async function listensToSignal({ signal }) {
  signal.addEventListener('abort', onAbort);
  await undefined;
  signal.removeEventListener('abort', onAbort);
}

const withPipeline = (setUp) =>
  oursAndCockatiel(({ compose, retry, breaker, timeout }) => setUp(compose(retry(), breaker(), timeout())));

/** Signals are costly to collect. With short turns, much of that work would be done unseen between the turns. */
const schedule = { warmUpTurns: 2, turns: 4, turnMs: 200 };

export default [
  {
    name: 'request-signal',
    work: 'Retry, breaker, timeout; a signal for each call, read by the operation',
    contenders: withPipeline((policy) => sequential(() => policy.execute(readsSignal, new AbortController().signal))),
    targets: { cockatiel: 1.5 },
    schedule,
  },
  {
    name: 'listened-signal',
    work: 'Retry, breaker, timeout; a signal for each call, listened to by the operation',
    contenders: withPipeline((policy) =>
      sequential(() => policy.execute(listensToSignal, new AbortController().signal)),
    ),
    schedule,
  },
  {
    name: 'request-signal-1000',
    work: 'Retry, breaker, timeout; a signal for each call, read; 1,000 in flight',
    contenders: withPipeline((policy) =>
      inFlight(1000, () => policy.execute(readsSignalAndYields, new AbortController().signal)),
    ),
    schedule: { warmUpTurns: 2, turns: 4 },
  },
  {
    name: 'lasting-signal',
    work: 'Retry, breaker, timeout; one signal for all calls, read',
    contenders: withPipeline((policy) => {
      const { signal } = new AbortController();
      return sequential(() => policy.execute(readsSignal, signal));
    }),
    schedule,
  },
  {
    name: 'no-signal',
    work: 'Retry, breaker, timeout; no signal passed or read',
    contenders: withPipeline((policy) => sequential(() => policy.execute(returnsAtOnce))),
    targets: { cockatiel: 6 },
  },
];
