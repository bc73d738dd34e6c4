import { inNewProcess, interleave, mapValues, report } from '../harness.mjs';

const probe = new URL('../support/import-probe.mjs', import.meta.url);
const packages = { ours: 'polly-native', cockatiel: 'cockatiel', opossum: 'opossum' };

export default async function run() {
  for (const how of ['require', 'import']) {
    const samples = await interleave(mapValues(packages, (specifier) => inNewProcess(probe, how, specifier)));
    const times = mapValues(samples, (runs) => runs.map(({ ms }) => ms));
    report(`Loading by \`${how}\``, times, { unit: 'ms', below: 15 });
    if (process.platform !== 'linux') continue;
    const mostThreads = Math.max(...samples.ours.map(({ threads }) => threads));
    report(`Threads started by \`${how}\``, { ours: [mostThreads] }, { unit: 'threads', below: 1 });
  }
}
