import type { OptionNames } from '../../common/misspellings.js';
import { AT_LEAST_ZERO, isUnset, type Rule, readNumber, requireObject } from '../../common/validation.js';
import type { RedisSettings } from '../../engine/scopes.js';
import { readOutageOptions } from '../outages.js';
import type { RedisCredentials } from './credentials.js';
import { warnIgnored, warnOfOtherMembers } from './ignored.js';
import { readLogin, readText } from './text.js';
import { type RedisTlsOptions, readTls } from './tls.js';
import { readUrls } from './url.js';

export interface RedisScopeOptions {
  /** `redis://user:password@host:6379/0`, or `rediss://` for TLS. For a cluster, any node's, or a list of several. */
  url: string | readonly string[];
  /** Replaces the user name in the URL, and needs no percent-encoding. */
  username?: string | undefined;
  /** Replaces the password in the URL, and needs no percent-encoding. */
  password?: string | undefined;
  /** Asked at each connection, for a password that rotates. Its result replaces `username` and `password`. */
  credentials?: (() => RedisCredentials | PromiseLike<RedisCredentials>) | undefined;
  /** Settings for a `rediss://` URL. With `sentinel`, they also turn TLS on for the primary. */
  tls?: RedisTlsOptions | undefined;
  /** The prefix of every Redis key. Default `'polly:'`. */
  prefix?: string | undefined;
  /** A call that Redis has not answered within this time is decided by `whenUnavailable`. Default 500. */
  timeoutMs?: number | undefined;
  /** How often an idle scope checks that Redis answers. Default 1,000; with 0, an idle scope sends nothing. */
  heartbeatMs?: number | undefined;
  /**
   * What happens to calls in an outage. With `'local'`, the default, limiters go on in this thread and breakers from
   * their last known state. `'reject'` fails them with a `ScopeUnavailableError`, and `'allow'` lets them pass.
   */
  whenUnavailable?: 'local' | 'reject' | 'allow' | undefined;
  /** The share of each limit that this thread may use under `'local'`. Default 1. */
  localShare?: number | undefined;
  /** How long a refusal or a breaker's state is reused without asking Redis. Default 100; 0 always asks. */
  maxStalenessMs?: number | undefined;
}

export interface RedisSentinelScopeOptions extends Omit<RedisScopeOptions, 'url'> {
  /** Finds the primary through Redis Sentinel, and follows its failovers. */
  sentinel: {
    /** The name under which the sentinels monitor the primary. */
    name: string;
    /** The sentinels' URLs. A database number in the first one is the primary's. */
    urls: string | readonly string[];
    /** The sentinels' own password. The primary's is the scope's `password`. */
    password?: string | undefined;
  };
}

type AnyOptions = Partial<RedisScopeOptions & RedisSentinelScopeOptions>;

/** Each option, with the names that ioredis and node-redis have for it. */
export const REDIS_OPTIONS: OptionNames<AnyOptions> = {
  url: [],
  sentinel: ['sentinels', 'sentinelRootNodes', 'sentinelPassword'],
  username: ['user'],
  password: ['pass', 'auth'],
  credentials: ['credentialsProvider'],
  tls: ['ssl', 'socket', 'sentinelTLS', 'ca', 'servername', 'rejectUnauthorized'],
  prefix: ['keyPrefix'],
  timeoutMs: ['commandTimeout', 'connectTimeout'],
  heartbeatMs: ['pingInterval', 'keepAlive'],
  whenUnavailable: [],
  localShare: [],
  maxStalenessMs: [],
};

/** Other clients' options that are written in the URL here. */
const URL_PARTS = ['host', 'port', 'db', 'database', 'family'];

const REDIS_PORT = 6379;
const SENTINEL_PORT = 26379;

const TIMEOUT: Rule = { text: 'a number from 1 to 2147483647', allows: (ms) => ms >= 1 && ms < 2 ** 31 };
const HEARTBEAT: Rule = { text: `0, or ${TIMEOUT.text}`, allows: (ms) => ms === 0 || TIMEOUT.allows(ms) };

type Servers = Pick<RedisSettings, 'servers' | 'sentinel'>;

function readServers(given: AnyOptions): Servers {
  const login = readLogin('', given);
  const servers = readUrls('url', given.url, REDIS_PORT).map((server) => ({ ...server, ...login }));
  if (given.tls && !servers.every(({ usesTls }) => usesTls)) {
    throw new TypeError('tls needs a url that begins with rediss://');
  }
  return { servers };
}

function readSentinel(given: AnyOptions): Servers {
  const { sentinel } = given;
  if (!isUnset(given.url)) throw new TypeError('url and sentinel cannot be given together');
  if (typeof sentinel !== 'object') throw new TypeError('sentinel must be an object, such as { name, urls }');
  const name = readText('sentinel.name', sentinel.name);
  if (!name) throw new TypeError('sentinel.name must be the name of the monitored primary, but is missing');
  const login = readLogin('sentinel.', { password: sentinel.password });
  const urls = readUrls('sentinel.urls', sentinel.urls, SENTINEL_PORT);
  warnOfOtherMembers('sentinel', sentinel, ['name', 'urls', 'password']);
  const [{ host, port, family, usesTls, database }] = urls;
  return {
    servers: [{ host, port, family, database, usesTls: usesTls || Boolean(given.tls), ...readLogin('', given) }],
    sentinel: { name, sentinels: urls.map((url) => ({ ...url, ...login, database: 0 })) },
  };
}

export function readRedisOptions(options: AnyOptions): RedisSettings {
  if (typeof options === 'string') throw new TypeError('options must be an object, such as { url }, but is a string');
  const given = requireObject('options', options);
  const { servers, sentinel } = isUnset(given.sentinel) ? readServers(given) : readSentinel(given);
  const usesTls = [...servers, ...(sentinel?.sentinels ?? [])].some((server) => server.usesTls);
  for (const part of URL_PARTS) {
    if (!isUnset(Reflect.get(given, part))) warnIgnored(`the option '${part}'`, 'Write it in the URL.');
  }
  return {
    servers,
    ...(sentinel && { sentinel }),
    ...(usesTls && { tls: readTls(given.tls) }),
    prefix: readText('prefix', given.prefix) ?? 'polly:',
    timeoutMs: readNumber('timeoutMs', given.timeoutMs, TIMEOUT, 500),
    heartbeatMs: readNumber('heartbeatMs', given.heartbeatMs, HEARTBEAT, 1000),
    maxStalenessMs: readNumber('maxStalenessMs', given.maxStalenessMs, AT_LEAST_ZERO, 100),
    ...readOutageOptions(given),
  };
}
