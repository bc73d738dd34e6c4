// Damages host files, and then uses them. It notes each damage before the use, and prints its findings.
import { appendFileSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { CircuitBreakerPolicy, HostScope, ScopeError } from 'polly-native';
import { stateFiles } from '../support/state-files.mjs';
import { ALGORITHMS } from '../support/suites/algorithms.mjs';
import { seeded } from './random.mjs';

const HEADER_BYTES = 4096;
/** Extremes, as integers and as floats. */
const WORDS = [0n, 1n, 2n ** 23n - 1n, 2n ** 63n, 2n ** 64n - 1n, 0x7ff0n << 48n, 0xfff0n << 48n, 0x7fefn << 48n];

const { pick, below, bytes: randomBytes } = seeded(process.argv[2]);
const findings = [];
const counts = { answers: 0, exceptions: 0 };

const limiters = ALGORITHMS.map(({ kind, Limiter, settings }) => ({
  kind,
  rounds: 30,
  open: (scope) => new Limiter({ ...settings(3, 5), maxKeys: 9, name: 'item', scope }),
  steps: (limiter) => [
    ...Array.from({ length: 12 }, (_, key) => () => limiter.take({ key: `${key}` })),
    () => limiter.acquire(),
    () => limiter.adjust(-1, '1'),
    () => limiter.pause(1, '2'),
    () => limiter.configure(settings(4, 5)),
    () => limiter.waitForPermit(2, { key: '3' }),
  ],
}));
const breaker = {
  kind: 'circuitBreaker',
  rounds: 12,
  open: (scope) => {
    const failureRate = { threshold: 0.5, ...pick([{ windowMs: 5 }, { windowCalls: 70 }]) };
    const failureWindow = { durationMs: 5, type: pick(['rolling', 'fixed']) };
    return new CircuitBreakerPolicy({
      failureRate,
      failureWindow,
      halfOpenMaxCalls: 1,
      shouldHandleResult: Boolean,
      name: 'item',
      scope,
    });
  },
  steps: (policy) =>
    [false, true, true].map((fails) => () => policy.execute(() => fails)).concat(() => policy.snapshot()),
};

/** The words of the body that are in use, where damage is most likely to be read. */
function liveWords(bytes) {
  const live = [];
  for (let at = HEADER_BYTES; at < bytes.length; at += 8)
    if (bytes.readInt32LE(at) || bytes.readInt32LE(at + 4)) live.push(at);
  return live;
}

/** Each gives the damaged bytes. */
const DAMAGES = {
  truncated: (bytes) => bytes.subarray(0, pick([0, 1, HEADER_BYTES, below(bytes.length), bytes.length - 1])),
  foreign: () => randomBytes(pick([100, 5000])),
  newer: (bytes) => bytes.fill(2, 16, 17),
  header(bytes) {
    bytes[below(pick([96, HEADER_BYTES]))] ^= 1 << below(8);
    return bytes;
  },
  filled: (bytes) =>
    bytes.fill(pick([Buffer.of(0xff), Buffer.of(1, 0, 0, 0, 0, 0, 0, 0), randomBytes(4099)]), HEADER_BYTES),
  words(bytes, live) {
    for (let count = pick([1, 5, 40]); count > 0; count--) bytes.writeBigUInt64LE(pick(WORDS), pick(live));
    return bytes;
  },
  bits(bytes, live) {
    for (let count = pick([1, 5, 40]); count > 0; count--) bytes[pick(live) + pick([0, 0, 6, 7])] ^= 1 << below(8);
    return bytes;
  },
};
/** The body has no checksum, so only these must be refused. */
const NOTICED = ['truncated', 'foreign', 'newer', 'header'];

/** Gives the errors. */
async function use({ open, steps }, resets) {
  const scope = new HostScope({ name: 'damaged', directory: 'files' });
  const errors = [];
  try {
    const subject = open(scope);
    for (const step of [...steps(subject), () => scope.list(), () => resets && subject.reset()]) {
      await Promise.resolve()
        .then(step)
        .catch((error) => errors.push(error));
    }
  } catch (error) {
    errors.push(error);
  }
  await scope.close();
  return errors.filter(({ name, message }) => name !== 'CircuitOpenError' && !message.includes('keys are in use'));
}

for (const item of [...limiters, breaker]) {
  rmSync('files', { recursive: true, force: true });
  await use(item, false);
  const [file] = stateFiles('files');
  const path = join('files', file);
  const sound = readFileSync(path);
  const live = liveWords(sound);
  for (let round = 0; round < item.rounds; round++) {
    const damage = [...NOTICED, 'filled'][round] ?? pick(['filled', 'words', 'words', 'bits', 'bits', pick(NOTICED)]);
    const damaged = DAMAGES[damage](Buffer.from(sound), live);
    const told = `${item.kind}, round ${round}: ${damage}`;
    appendFileSync('steps', `\n${told}`);
    rmSync(path);
    writeFileSync(path, damaged, { mode: 0o600 });
    const errors = await use(item, true);
    counts[errors.length > 0 ? 'exceptions' : 'answers']++;
    const unclear = errors.find((error) => !(error instanceof ScopeError && error.message.includes(file)));
    if (unclear) findings.push(`${told} threw ${unclear}`);
    if (!NOTICED.includes(damage)) continue;
    if (errors.length === 0) findings.push(`${told} was not refused`);
    if (!readFileSync(path).equals(damaged)) findings.push(`${told} was written to`);
  }
}
console.log(JSON.stringify({ findings, ...counts }));
