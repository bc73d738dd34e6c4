import { describe, expect, test } from 'vitest';
import { certificateMaker, hasOpenssl, LOCALHOST, serving } from '../../support/certificates.mjs';
import { until } from '../../support/redis.mjs';
import { granted, hasRedis, openScope, ownServer, strictOptions } from '../../support/redis-scopes.mjs';
import { ownReplicatedPair, ownSentinel, PRIMARY_NAME, untilReadyToFailOver } from '../../support/sentinel.mjs';
import { everything, quota, refusalOf, SECRET } from './support.mjs';

function open(sentinels, { sentinel, ...options } = {}) {
  const urls = sentinels.map(({ url }) => url);
  return openScope({ ...strictOptions({}), sentinel: { name: PRIMARY_NAME, urls, ...sentinel }, ...options });
}

const isPrimary = async ({ admin }) => (await admin.role())[0] === 'master';
const isUsed = async ({ admin }) => /cmd=eval/.test(await admin.client('LIST'));
const untilReplicated = (primary, replica) =>
  until(async () => (await primary.admin.role())[1] <= (await replica.admin.role())[4]);

describe.skipIf(!hasRedis)('Sentinel', () => {
  const issue = certificateMaker();

  test('leads to the replica that replaces a dead primary, where the limit stays spent', async () => {
    const { primary, replica } = await ownReplicatedPair({ password: 'data' });
    const settings = [
      ['auth-pass', 'data'],
      ['down-after-milliseconds', 1500],
      ['failover-timeout', 3000],
    ];
    const sentinels = await Promise.all(
      [0, 1, 2].map(() => ownSentinel(primary, { quorum: 2, settings, password: SECRET })),
    );
    for (const sentinel of sentinels) await untilReadyToFailOver(sentinel, 2);
    const scope = open(sentinels, { sentinel: { password: SECRET }, password: 'data' });
    const limiter = quota(scope);
    expect(await granted(limiter, 2)).toBe(2);
    await untilReplicated(primary, replica);

    await primary.kill();
    await until(() => scope.events.includes('recovered'));
    expect([await granted(limiter, 5), await isPrimary(replica)]).toEqual([1, true]);
    expect(scope.events).toEqual([expect.stringContaining(`the primary of "${PRIMARY_NAME}"`), 'recovered']);
    expect(everything(scope)).not.toContain('s3cr');
  });

  test('leaves an old primary that still takes writes, and is not led back by a sentinel that missed the failover', async () => {
    const { primary, replica } = await ownReplicatedPair();
    const sentinel = await ownSentinel(primary);
    await untilReadyToFailOver(sentinel);
    const rights = ['+sentinel|get-master-addr-by-name', '+sentinel|master', '+subscribe'];
    await sentinel.admin.acl('SETUSER', 'app', 'on', '>word', ...rights, '&+switch-master', '&+promoted-slave');
    const scope = open([{ url: `redis://app:word@127.0.0.1:${sentinel.port}` }]);
    const limiter = quota(scope);
    expect(await granted(limiter, 2)).toBe(2);
    await untilReplicated(primary, replica);

    // As across a partition, no sentinel can demote the old primary or close its clients' connections.
    await primary.admin.acl('SETUSER', 'default', '-replicaof', '-slaveof', '-client|kill', '-publish', '-subscribe');
    await sentinel.admin.call('SENTINEL', 'FAILOVER', PRIMARY_NAME);
    await until(() => isUsed(replica));
    await primary.admin.flushall();
    expect([await granted(limiter, 5), scope.events]).toEqual([1, []]);

    expect(await sentinel.admin.acl('LOG')).toEqual([]);

    const stale = await ownSentinel(primary);
    const newcomer = open([stale, sentinel]);
    expect(await granted(quota(newcomer), 5)).toBe(3);
    const stateKeys = (await replica.admin.keys('*')).filter((key) => !key.includes(':note:'));
    expect([await isPrimary(primary), await primary.admin.dbsize(), stateKeys.length]).toEqual([true, 0, 4]);
  });

  test('needs only one sentinel to connect, and none once it has', async () => {
    const primary = await ownServer();
    const sentinels = await Promise.all([0, 1, 2].map(() => ownSentinel(primary)));
    await sentinels[0].kill();
    sentinels[1].pause();
    const scope = open([{ url: `${sentinels[0].url}/2` }, ...sentinels.slice(1)], { timeoutMs: 2500 });
    expect(await granted(quota(scope), 2)).toBe(2);
    await sentinels[2].kill();
    expect([await granted(quota(scope), 2), scope.events]).toEqual([1, []]);
    // The description is written in the background.
    await expect.poll(() => primary.admin.info('keyspace'), { timeout: 30_000 }).toContain('db2:keys=3');
  });

  test('names the sentinel and the cause of a failure', async () => {
    const sentinel = await ownSentinel(await ownServer(), { password: 'right' });
    for (const [options, cause] of [
      [{ password: SECRET }, 'WRONGPASS'],
      [{}, 'NOAUTH'],
      [{ password: 'right', name: 'other' }, 'it monitors no primary of that name'],
    ]) {
      const refusal = await refusalOf(open([sentinel], { sentinel: options }));
      expect(refusal.message).toMatch(new RegExp(`the sentinel at 127.0.0.1:${sentinel.port}: .*${cause}`));
      expect(everything(refusal)).not.toContain('s3cr');
    }
  });

  test.skipIf(!hasOpenssl)('works over TLS, with credentials for the primary alone', async () => {
    const root = issue('root', { stock: true });
    const tls = serving(issue('leaf', { issuer: root, extensions: LOCALHOST }));
    const primary = await ownServer({ tls, password: SECRET });
    const args = ['--tls-replication', 'yes', '--tls-ca-cert-file', root.certFile];
    const settings = [['auth-pass', `"${SECRET}"`]];
    const [secure, plain] = await Promise.all([ownSentinel(primary, { tls, args, settings }), ownSentinel(primary)]);
    for (const url of [`rediss://localhost:${secure.port}`, `redis://localhost:${plain.port}`]) {
      const scope = open([{ url }], { tls: { ca: root.cert }, credentials: () => ({ password: SECRET }) });
      expect(await granted(quota(scope), 5)).toBe(3);
    }
  });
});
