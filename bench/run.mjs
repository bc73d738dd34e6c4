// Usage: npm run bench -- [--smoke] [part of a group's name...]
// Each file in groups/ exports a default async function, which measures with harness.mjs and cleans up after itself.
import { readdirSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { filters, isSmokeRun, printHeader, printSummary } from './harness.mjs';
import { runEveryPolicy } from './support/warm-up.mjs';

const groups = readdirSync(new URL('groups', import.meta.url)).map((file) => file.replace(/\.mjs$/, ''));
const unknown = filters.find((filter) => !groups.some((group) => group.includes(filter)));
if (unknown !== undefined) {
  console.error(`No group matches "${unknown}". The groups are: ${groups.join(', ')}.`);
  process.exit(1);
}

const { version, platform, arch } = process;
console.log(`Node ${version}, ${platform} ${arch}, ${availableParallelism()} × ${cpus()[0]?.model.trim()}.`);
console.log('Figures and ratios are medians over interleaved rounds. A ratio above 1 is in our favour.');
if (isSmokeRun) console.log('This is a smoke run: its figures mean nothing.');

// A service always has some timer pending. With none, each collection would deoptimise Node's timers for everyone.
setTimeout(() => {}, 86_400_000).unref();
await runEveryPolicy();
for (const group of groups) {
  if (filters.length > 0 && !filters.some((filter) => group.includes(filter))) continue;
  printHeader(group);
  const { default: run } = await import(`./groups/${group}.mjs`);
  await run();
}
printSummary();
