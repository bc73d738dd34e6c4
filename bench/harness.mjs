// A contender is an async function that takes one measurement and returns its figure.
import { execFile } from 'node:child_process';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

const commandLine = process.argv.slice(2);
export const isSmokeRun = commandLine.includes('--smoke');
export const filters = commandLine.filter((argument) => argument !== '--smoke');

const ROUNDS = 13;
const ROUND_MS = isSmokeRun ? 0 : 50;
const CALLS_PER_TURN = 1000;

/** `size`, or a thousandth of it in a smoke run. */
export const scaled = (size) => (isSmokeRun ? Math.ceil(size / 1000) : size);

/** An assertion that is cheap enough for a timed loop. */
export function check(isExpected) {
  if (!isExpected) throw new Error('A contender did not do the work being measured');
}

/**
 * A contender whose figure is nanoseconds per operation. `loop(count)` performs `count` operations, a multiple of
 * `step`. The count grows until a run lasts a whole round, which also warms the code up.
 */
export function timed(loop, step = 100) {
  let count = step;
  return async () => {
    for (; ; count *= 2) {
      const start = performance.now();
      await loop(count);
      const elapsedMs = performance.now() - start;
      if (elapsedMs >= ROUND_MS) return (elapsedMs * 1e6) / count;
    }
  };
}

/** Times `call(index)`, awaited one at a time. The event loop turns as in a service, so deferred work counts too. */
export function sequential(call) {
  return timed(async (count) => {
    for (let index = 1; index <= count; index++) {
      await call(index);
      if (index % CALLS_PER_TURN === 0) await nextTurn();
    }
  });
}

/** Awaits `call(index)` `count` times in all, `width` at a time. */
export function keepInFlight(width, count, call) {
  let started = 0;
  const lane = async () => {
    while (started < count) await call(started++);
  };
  return Promise.all(Array.from({ length: width }, lane));
}

/** Times `call(index)` with `width` calls in flight. */
export const inFlight = (width, call) => timed((count) => keepInFlight(width, count, call), 2 * width);

/** A contender that runs a script in a new process. Its figure is the JSON that the script prints. */
export function inNewProcess(scriptUrl, ...args) {
  return async () => {
    const command = ['--expose-gc', fileURLToPath(scriptUrl), ...args, ...(isSmokeRun ? ['--smoke'] : [])];
    const { stdout } = await promisify(execFile)(process.execPath, command);
    return JSON.parse(stdout);
  };
}

export const mapValues = (object, convert) =>
  Object.fromEntries(Object.entries(object).map(([name, value]) => [name, convert(value, name)]));

/** Each contender's figures, from rounds in which all take a turn and a different one goes first. */
export async function interleave(contenders, rounds = ROUNDS) {
  const names = Object.keys(contenders);
  const samples = mapValues(contenders, () => []);
  for (let round = 0; round < (isSmokeRun ? 1 : rounds); round++) {
    for (let turn = 0; turn < names.length; turn++) {
      const name = names[(round + turn) % names.length];
      // Nobody pays for the garbage of the one before.
      globalThis.gc();
      await nextTurn();
      samples[name].push(await contenders[name]());
    }
  }
  return samples;
}

const median = (figures) => figures.toSorted((a, b) => a - b)[figures.length >> 1];
const format = (figure) => figure.toLocaleString('en-US', { maximumSignificantDigits: 3 });
const printRow = (...cells) => console.log(`| ${cells.join(' | ')} |`);
const verdicts = [];

function judge(target, isMet) {
  verdicts.push(isMet);
  return [target, isMet ? 'yes' : '**no**'];
}

/**
 * Prints a row for each peer. `samples` holds figures by contender: `ours`, and the peers under their names.
 * `targets` gives the least ratio wanted against a peer; `below` is a bound on our own figure.
 */
export function report(work, { ours, ...peers }, { unit = 'ns', higherIsBetter = false, targets = {}, below } = {}) {
  const unmeasured = Object.keys(targets).find((name) => !(name in peers));
  if (unmeasured) throw new Error(`"${work}" has a target against "${unmeasured}", which it does not measure`);
  const withUnit = (figure) => `${format(figure)} ${unit}`;
  const ourFigure = median(ours);
  if (below !== undefined) {
    printRow(work, withUnit(ourFigure), '', '', '', ...judge(`< ${withUnit(below)}`, ourFigure < below));
  }
  for (const [name, figures] of Object.entries(peers)) {
    const peerFigure = median(figures);
    // A shared machine's speed drifts, so each figure is compared with ours from the same round.
    const ratio = median(
      figures.map((figure, round) => (higherIsBetter ? ours[round] / figure : figure / ours[round])),
    );
    const verdict = name in targets ? judge(`≥ ${format(targets[name])}×`, ratio >= targets[name]) : ['', ''];
    printRow(work, withUnit(ourFigure), name, withUnit(peerFigure), `${format(ratio)}×`, ...verdict);
  }
}

/**
 * Measures and reports one piece of work. `options` are those of `report`, and `rounds`.
 *
 * @example
 * await compare('Retry', { ours: sequential(callOurs), peer: sequential(callPeer) }, { targets: { peer: 1 } });
 */
export async function compare(work, contenders, options = {}) {
  report(work, await interleave(contenders, options.rounds), options);
}

export function printHeader(group) {
  console.log(`\n### ${group}\n`);
  printRow('Work', 'Ours', 'Peer', "Peer's", 'Ratio', 'Target', 'Met');
  printRow('---', '---:', '---', '---:', '---:', '---:', '---');
}

export function printSummary() {
  console.log(`\n${verdicts.filter(Boolean).length} of ${verdicts.length} targets met.`);
}
