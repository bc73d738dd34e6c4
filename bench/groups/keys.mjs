// Each measurement has a process of its own, since resident memory does not return to where it started.
import { inNewProcess, interleave, mapValues, report, scaled } from '../harness.mjs';
import { roomyLimiters } from '../support/warm-up.mjs';

const PEER = '`RateLimiterMemory`';
const FIGURES = [
  { figure: 'newKeyNs', work: 'a new key', unit: 'ns', target: 2 },
  { figure: 'knownKeyNs', work: 'a known key', unit: 'ns', target: 2 },
  { figure: 'bytes', work: 'resident memory a key', unit: 'B', target: 3 },
];

const probe = (name) => inNewProcess(new URL('../support/keys-probe.mjs', import.meta.url), name, scaled(1_000_000));

export default async function run() {
  const contenders = { ...mapValues(roomyLimiters, (_, name) => probe(name)), [PEER]: probe('RateLimiterMemory') };
  const samples = await interleave(contenders, 3);
  for (const { figure, work, unit, target } of FIGURES) {
    const { [PEER]: peer, ...limiters } = mapValues(samples, (runs) => runs.map((result) => result[figure]));
    for (const [name, ours] of Object.entries(limiters)) {
      report(`\`${name}\`, 1,000,000 keys, ${work}`, { ours, [PEER]: peer }, { unit, targets: { [PEER]: target } });
    }
  }
}
