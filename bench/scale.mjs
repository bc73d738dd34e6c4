// Usage: node bench/scale.mjs [pattern of the jobs' names]
// Runs each job at its usual size and at ten times that. Prints the time and peak memory for one item, and the event
// loop's longest stall beside that of a Map which grows to the same size.
import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { cleanUp } from './harness/measure.mjs';
import { formatFigure, formatNumber, printHeader, printRow } from './harness/tables.mjs';
import { jobs, mapJob } from './support/scale-jobs.mjs';

/** A stall may last this long, or as long as the Map's. */
const TARGET_STALL_MS = 50;
const MAP = 'Map';

/** The longest time between two turns of the event loop during `work`. */
async function longestStall(work) {
  let [longestMs, lastTurn] = [0, performance.now()];
  const endTurn = () => {
    const now = performance.now();
    [longestMs, lastTurn] = [Math.max(longestMs, now - lastTurn), now];
  };
  let immediate = setImmediate(function onTurn() {
    endTurn();
    immediate = setImmediate(onTurn);
  });
  try {
    await work();
    endTurn();
    return longestMs;
  } finally {
    clearImmediate(immediate);
  }
}

async function measure(job, size) {
  const before = process.memoryUsage.rss();
  const work = await (job === MAP ? mapJob : jobs[job][1])(size);
  const start = performance.now();
  const stallMs = await longestStall(work);
  const ns = ((performance.now() - start) * 1e6) / size;
  return { ns, stallMs, bytes: (process.resourceUsage().maxRSS * 1024 - before) / size };
}

/** Resident memory does not return to where it began, so each measurement has a process of its own. */
const measureApart = (job, size) =>
  JSON.parse(execFileSync(process.execPath, [fileURLToPath(import.meta.url), job, size]));

function printTable(pattern) {
  const [maps, missed] = [{}, []];
  const stalls = ['Longest stall', 'Tenfold', "A `Map`'s, tenfold"];
  printHeader(['Job', 'Usual size', 'Time for one', 'Tenfold', 'Memory for one', 'Tenfold', ...stalls], ['Job']);
  for (const [job, [usual]] of Object.entries(jobs).filter(([job]) => pattern.test(job))) {
    const both = [usual, 10 * usual].map((size) => measureApart(job, size));
    maps[usual] ??= measureApart(MAP, 10 * usual);
    printRow(
      job,
      formatNumber(usual),
      ...both.map(({ ns }) => formatFigure(ns, 'ns')),
      ...both.map(({ bytes }) => formatFigure(bytes, 'B')),
      ...[...both, maps[usual]].map(({ stallMs }) => `${stallMs.toFixed(0)} ms`),
    );
    if (both[1].stallMs > Math.max(TARGET_STALL_MS, maps[usual].stallMs)) missed.push(job);
  }
  console.log(`\nTenfold stalls over both ${TARGET_STALL_MS} ms and the Map's: ${missed.join('; ') || 'none'}.`);
}

const [job = '', size] = process.argv.slice(2);
if (size === undefined) printTable(new RegExp(job, 'i'));
else console.log(JSON.stringify(await measure(job, Number(size)).finally(cleanUp)));
