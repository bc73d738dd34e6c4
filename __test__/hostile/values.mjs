// Values that no argument should be, each as its text and a function that makes it afresh.
import { runInNewContext } from 'node:vm';

function raise() {
  throw new Error('hostile');
}

function revoked() {
  const { proxy, revoke } = Proxy.revocable({}, {});
  revoke();
  return proxy;
}

function cyclic() {
  const value = {};
  value.self = value;
  return value;
}

const NUMBERS = [0, -0, -1, 0.5, 1, 1e-9, Number.MIN_VALUE, 2 ** 31, 2 ** 32, 2 ** 32 + 1, 2 ** 53, 30 * 86_400_000];
NUMBERS.push(1e300, Number.MAX_VALUE, -Number.MAX_VALUE, Number.NaN, Infinity, -Infinity);

export const HOSTILE_NUMBERS = NUMBERS.map((number) => [`${number}`, () => number]);

export const HOSTILE = [
  ...HOSTILE_NUMBERS,
  ...[
    () => undefined,
    () => null,
    () => true,
    () => 10n ** 400n,
    () => '',
    () => ' 7 ',
    () => 'Infinity',
    () => '__proto__',
    () => 'a\0b',
    () => '\ud800',
    () => 'x'.repeat(100_000),
    () => Symbol('hostile'),
    () => ({}),
    () => Object.create(null),
    () => Object.freeze([]),
    () => new Array(2 ** 32 - 1),
    () => new Map([[1, 2]]),
    () => new Date(Number.NaN),
    () => new Float64Array(3),
    () => runInNewContext('new Error("foreign")'),
    () => Promise.resolve(1),
    () => AbortSignal.abort(),
    () => ({ valueOf: raise, toString: raise }),
    () => ({ addEventListener() {} }),
    () => new Proxy({}, { get: raise, has: raise, ownKeys: raise }),
    () => revoked(),
    () => cyclic(),
    () => raise,
    () => class {},
    () => () => undefined,
    () => () => Number.NaN,
    () => () => -1,
    () => () => Symbol('hostile'),
    () => () => revoked(),
    () => () => Object.create(null),
  ].map((make) => [`${make}`.slice('() => '.length), make]),
];
