// Opens the scope that the flags, or else the environment, name.
import { readFileSync } from 'node:fs';
import { HostScope } from '../scope-classes/memory-scopes.js';
import { RedisScope } from '../scope-classes/redis-scope.js';
import { readRedisOptions } from '../scopes/redis/options.js';
import type { RedisTlsOptions } from '../scopes/redis/tls.js';
import type { Scope } from '../scopes/scope.js';
import type { StatusEntry } from '../scopes/status.js';
import { type Flags, type ScopeFlag, UsageError } from './command-line.js';
import { printable } from './text.js';

export interface Connection {
  readonly scope: Scope;
  /** Where the state is, for a person to read. It holds no password. */
  readonly place: string;
  /** What to check when the scope holds nothing. */
  readonly adviceIfEmpty: string;
}

/** An operator may be far from the server, and prefers a slow answer to none. */
const REDIS_TIMEOUT_MS = 5000;

const HOST_FLAGS: ScopeFlag[] = ['host', 'directory'];
const REDIS_FLAGS: ScopeFlag[] = ['redis', 'prefix', 'sentinel', 'tls-ca', 'tls-cert', 'tls-key', 'tls-servername'];

function connectToHost(flags: Flags, env: NodeJS.ProcessEnv): Connection {
  const name = flags.host ?? env.POLLY_HOST ?? '';
  const scope = new HostScope({ name, directory: flags.directory ?? env.POLLY_DIRECTORY });
  return {
    scope,
    place: `Host scope ${printable(name)}`,
    adviceIfEmpty:
      `Looked in ${printable(scope.directory)}. --host takes the name of a HostScope, not of a machine. ` +
      "Run this as the service's user, with its --directory if it has one.",
  };
}

/** Takes a path, or the PEM text itself, which hosting services put into a variable. */
function readPem(flag: ScopeFlag, given: string | undefined): string | undefined {
  if (!given || given.includes('-----BEGIN')) return given;
  try {
    return readFileSync(given, 'utf8');
  } catch (error) {
    // Node's message quotes the path, which may be a private key in another encoding.
    const { code } = error as NodeJS.ErrnoException;
    throw new Error(`--${flag}, or its variable, is neither PEM text nor a file that can be read (${code}).`);
  }
}

function readTlsFlags(flags: Flags, env: NodeJS.ProcessEnv): RedisTlsOptions | undefined {
  const tls = {
    ca: readPem('tls-ca', flags['tls-ca'] ?? env.POLLY_REDIS_TLS_CA),
    cert: readPem('tls-cert', flags['tls-cert'] ?? env.POLLY_REDIS_TLS_CERT),
    key: readPem('tls-key', flags['tls-key'] ?? env.POLLY_REDIS_TLS_KEY),
    servername: flags['tls-servername'] ?? env.POLLY_REDIS_TLS_SERVERNAME,
    passphrase: env.POLLY_REDIS_TLS_PASSPHRASE,
  };
  return Object.values(tls).some(Boolean) ? tls : undefined;
}

function connectToRedis(flags: Flags, env: NodeJS.ProcessEnv): Connection {
  const url = flags.redis ?? (env.POLLY_REDIS_URL || env.REDIS_URL || '');
  const primary = flags.sentinel ?? env.POLLY_REDIS_SENTINEL;
  const options = {
    ...(primary ? { sentinel: { name: primary, urls: url, password: env.POLLY_REDIS_SENTINEL_PASSWORD } } : { url }),
    prefix: flags.prefix ?? (env.POLLY_REDIS_PREFIX || undefined),
    username: env.POLLY_REDIS_USERNAME || undefined,
    password: env.POLLY_REDIS_PASSWORD || undefined,
    tls: readTlsFlags(flags, env),
    timeoutMs: REDIS_TIMEOUT_MS,
    // A change must never be made in this process alone, and nothing shown may be old.
    whenUnavailable: 'reject' as const,
    maxStalenessMs: 0,
  };
  const { servers, prefix } = readRedisOptions(options);
  const scope = new RedisScope(options);
  // The failed call reports the outage, so the scope need not warn of it.
  scope.onUnavailable(() => {});
  const address = primary || servers.map(({ path, host, port }) => path ?? `${host}:${port}`).join();
  return {
    scope,
    place: `Redis ${printable(address)}`,
    adviceIfEmpty: `Looked under the prefix ${printable(prefix)} in database ${servers[0]?.database}. Check --prefix and the URL.`,
  };
}

/** Flags decide between a host and Redis before the environment does, and the project's own variables before `REDIS_URL`. */
export function connect(flags: Flags, env: NodeJS.ProcessEnv): Connection {
  const [hostFlag, redisFlag] = [HOST_FLAGS, REDIS_FLAGS].map((names) => names.find((name) => name in flags));
  if (hostFlag && redisFlag) throw new UsageError(`--${hostFlag} and --${redisFlag} cannot be given together.`);
  if (!hostFlag && !redisFlag && env.POLLY_HOST && env.POLLY_REDIS_URL) {
    throw new UsageError('POLLY_HOST and POLLY_REDIS_URL are both set. Choose with --host NAME or --redis URL.');
  }
  if (!redisFlag && (flags.host ?? env.POLLY_HOST)) return connectToHost(flags, env);
  if (!hostFlag && (flags.redis ?? (env.POLLY_REDIS_URL || env.REDIS_URL))) return connectToRedis(flags, env);
  throw new UsageError('Say where the state is, with --host NAME or --redis URL.');
}

/** A scope with nothing in it is an error, since a mistyped scope must not look like a healthy one. */
export async function readStatus({ scope, place, adviceIfEmpty }: Connection): Promise<StatusEntry[]> {
  const entries = await scope.status();
  if (entries.length === 0) throw new Error(`${place} holds nothing. ${adviceIfEmpty}`);
  return entries;
}
