// Each job at a usual size and at ten times that, in a process of its own. The figures are for one item.
import { inNewProcess, interleave, mapValues, report, scaled } from '../harness.mjs';

const JOBS = ['limiter keys', 'limiter waiters', 'bulkhead waiters', 'cache entries', 'calls in flight'];
const USUAL = 'ours, at 100,000';
const FIGURES = { ns: 'time', B: 'resident memory' };

const probe = (job, size) => inNewProcess(new URL('../support/scale-probe.mjs', import.meta.url), job, scaled(size));

export default async function run() {
  for (const job of JOBS) {
    const samples = await interleave({ ours: probe(job, 1_000_000), [USUAL]: probe(job, 100_000) }, 3);
    for (const [unit, figure] of Object.entries(FIGURES)) {
      const figures = mapValues(samples, (runs) => runs.map((result) => result[unit]));
      report(`1,000,000 ${job}, ${figure} for each`, figures, { unit });
    }
  }
}
