// Pins the part of format 1 that the JS layer and the catalog decide; `src/state/host/tests/format.rs` pins the rest.
// Users' files outlive a release, so `format-1.txt` is never regenerated: a change that fails here needs a new format.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { CircuitBreakerPolicy, ConstantBackoff, HostScope } from 'polly-native';
import { expect, test } from 'vitest';
import { stateFiles } from '../support/state-files.mjs';
import { ALGORITHMS } from '../support/suites/algorithms.mjs';
import { TEST_CLOCK } from '../support/suites/world.mjs';
import { newDirectory } from './peers.mjs';

const BODY_AT = 4096;
const CIRCUIT_BYTES = 139 * 8;
const LABEL_BYTES = 256;

/** The position and the value of each word that is not zero. */
function listing(bytes) {
  const words = Array.from({ length: bytes.length / 8 }, (_, at) => bytes.readBigUInt64LE(8 * at));
  return words.flatMap((word, at) => (word === 0n ? [] : [`${at}=${word.toString(16)}`])).join(' ');
}

/** Leaves out what varies: the boot id, and the key for fingerprints. */
function describeTable(directory, file, describeBody) {
  const bytes = readFileSync(join(directory, file));
  const word = (at) => Number(bytes.readBigUInt64LE(at));
  const [scope, item, kind] = [0, 1, 2].map((n) => bytes.subarray(96 + 1024 * n).toString('utf8', 0, word(72 + 8 * n)));
  return [
    `file ${file.slice(0, 33)}, format ${word(16)}, ${bytes.length} bytes`,
    `scope ${scope}`,
    `item ${item}`,
    `kind ${kind}`,
    `words ${word(48)} and ${word(56)}, keys ${word(64)}`,
    describeBody(item, bytes.subarray(BODY_AT)),
    '',
  ].join('\n');
}

test('the same calls write the same files', async () => {
  const directory = newDirectory();
  let now = 100;
  const scope = new HostScope({ name: 'shop "é"', directory, [TEST_CLOCK]: () => now });
  for (const { kind, Limiter, settings } of ALGORITHMS) {
    const limiter = new Limiter({ ...settings(10, 1000), name: `${kind}\n\ud800`, scope });
    limiter.acquire({ cost: 3 });
    now += 10;
    await limiter.configure(settings(20, 2000));
  }
  const limit = { algorithm: 'gcra', limit: 1, periodMs: 1 };
  new (ALGORITHMS.at(-1).Limiter)({ limits: { b: limit, 'a,b:c': limit, Z: limit }, name: 'odd', scope, maxKeys: 3 });
  const breakBackoff = new ConstantBackoff({ delay: 70 });
  const breaker = new CircuitBreakerPolicy({ name: 'pay/é\t', scope, failureThreshold: 1, breakBackoff });
  await breaker.execute(() => Promise.reject(new Error('down'))).catch(() => {});

  // A circuit's place depends on the random key, so its record is found by its label. Older copies lie in spares.
  const circuitRecords = (body) => {
    const label = Buffer.from('pay/é\\t', 'utf16le');
    const records = [];
    for (let at = body.indexOf(label); at >= 0; at = body.indexOf(label, at + 1)) {
      records.push(listing(body.subarray(at - 2 - CIRCUIT_BYTES, at - 2 + LABEL_BYTES)));
    }
    return records.sort().join('\n');
  };
  const describeBody = (item, body) => (item === 'breakers' ? circuitRecords(body) : listing(body));
  const tables = stateFiles(directory)
    .sort()
    .map((file) => describeTable(directory, file, describeBody));
  await scope.remove();

  // A limiter with a window also notes its length, in a control word that the first release leaves at 0 and never reads.
  const pinned = (file) => readFileSync(new URL(file, import.meta.url), 'utf8').split(/(?<=\n)\n/);
  const withWindowNote = new Map(pinned('format-1-window-note.txt').map((table) => [table.split('\n')[0], table]));
  expect(tables).toEqual(pinned('format-1.txt').map((table) => withWindowNote.get(table.split('\n')[0]) ?? table));
});
