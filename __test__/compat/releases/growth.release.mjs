// A host table that has outgrown its first table, which is the only part that release 0.1 sees.
import { randomUUID } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { newDirectory } from '../../scopes/peers.mjs';
import { stateFiles } from '../../support/state-files.mjs';
import { current, releases } from './builds.mjs';
import { startSharer } from './sharers.mjs';

const HOUR = 3_600_000;
const FIRST_SLOTS = 10_000;
const LIMIT = 5;
const ADA = { key: 'ada' };

function deployment(options) {
  const scopeOptions = { name: randomUUID(), directory: newDirectory() };
  async function start(build, name = 'quota') {
    const sharer = startSharer(build);
    await sharer.run('setTime', 0);
    const location = { scopeClass: 'HostScope', scopeOptions, name };
    await sharer.run('open', location, 'GcraLimiter', {
      limit: LIMIT,
      periodMs: LIMIT * HOUR,
      burst: LIMIT,
      ...options,
    });
    return sharer;
  }
  return { start, files: () => stateFiles(scopeOptions.directory) };
}

describe.for(releases)('release $version', (release) => {
  describe.for([
    ['the release', release],
    ['the current build', current],
  ])('when %s creates the table', ([, creator]) => {
    /** The first table is full for an hour, and the growth holds ada, whose limit is spent for five. */
    async function grown() {
      const { start, files } = deployment();
      expect(await (await start(creator)).run('takeForKeys', 'flood', FIRST_SLOTS)).toBe(FIRST_SLOTS);
      const [old, fresh] = await Promise.all([start(release), start(current)]);
      expect(await fresh.run('take', 9, ADA)).toBe(LIMIT);
      const setTime = (ms) => Promise.all([old, fresh].map((sharer) => sharer.run('setTime', ms)));
      return { old, fresh, setTime, start, files };
    }

    test('keys of the first table stay shared, and the release refuses the others', async () => {
      const { old, fresh } = await grown();
      expect(await old.run('take', 9, ADA)).toBe(0);
      expect(await old.run('take', 2, { key: 'flood7' })).toBe(2);
      expect(await fresh.run('take', 9, { key: 'flood7' })).toBe(LIMIT - 3);
    });

    test('a key that owes in the growth starts afresh once on the release, and is shared from then on', async () => {
      const { old, fresh, setTime } = await grown();
      await setTime(HOUR);
      expect(await old.run('take', 2, ADA)).toBe(2);
      expect([await fresh.run('take', 9, ADA), await old.run('take', 9, ADA)]).toEqual([LIMIT - 2, 0]);
    });

    test('once the first table has room, new keys and those that owe nothing are shared exactly', async () => {
      const { old, fresh, setTime } = await grown();
      await fresh.run('take', 1, { key: 'looked at', cost: 0 });
      await setTime(LIMIT * HOUR);
      for (const request of [{ key: 'bob' }, ADA]) {
        expect([await fresh.run('take', 2, request), await old.run('take', 9, request)]).toEqual([2, LIMIT - 2]);
      }
    });

    test('the release’s reset, pause, list and remove cover the growth', async () => {
      const { old, fresh, files } = await grown();
      await old.run('call', 'reset');
      expect(await fresh.run('takeForKeys', 'second flood', FIRST_SLOTS + 9)).toBe(FIRST_SLOTS + 9);
      expect(await fresh.run('take', 1, ADA)).toBe(1);
      await old.run('call', 'pause', HOUR);
      expect(await fresh.run('take', 1, ADA)).toBe(0);
      expect(await old.run('list')).toEqual([{ name: 'quota', kind: 'gcra' }]);
      expect(files()).toHaveLength(2);
      await old.run('remove');
      expect(files()).toEqual([]);
    });

    test('a rollback keeps the first table’s debts, and the growth’s are there after it', async () => {
      const { old, fresh, start } = await grown();
      await Promise.all([old.kill(), fresh.kill()]);
      // Creating a table makes the release delete the files that it takes for leftovers.
      await start(release, 'another');
      expect(await (await start(release)).run('take', 9, { key: 'flood7' })).toBe(LIMIT - 1);
      const upgraded = await start(current);
      expect([await upgraded.run('take', 9, ADA), await upgraded.run('take', 9, { key: 'bob' })]).toEqual([0, LIMIT]);
    });

    test('all of a given maxKeys is shared', async () => {
      const { start } = deployment({ maxKeys: 12_000, burst: 1 });
      await start(creator);
      const [old, fresh] = await Promise.all([start(release), start(current)]);
      expect(await fresh.run('takeForKeys', 'user', 11_000)).toBe(11_000);
      expect(await old.run('takeForKeys', 'user', 13_000)).toBe(1000);
    });
  });
});
