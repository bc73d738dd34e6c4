// The `RateLimit` and `RateLimit-Policy` fields of the IETF's draft 10, which are lists of structured items.
import { unproxied } from '../../common/proxies.js';
import { QUOTAS } from '../../common/symbols.js';
import type { Limiter, Quota } from '../../policies/rate-limiter/limiter.js';
import type { CombinedDecision, RateLimitDecision } from '../../policies/rate-limiter/types.js';
import type { Exchange } from './exchange.js';

const MAX_INTEGER = 999_999_999_999_999;
/** Reading the settings costs more than a decision, and any sharer may change them. */
const SETTINGS_TTL_MS = 1000;

function integer(value: number): number {
  return Math.min(Math.max(Math.floor(value), 0), MAX_INTEGER);
}

export function toSeconds(ms: number): number {
  return integer(Math.ceil(ms / 1000));
}

/** A structured string holds printable ASCII only, so the rest is percent-encoded. */
function quoted(text: string): string {
  const encode = (run: string): string => Buffer.from(run).toString('hex').toUpperCase().replace(/../g, '%$&');
  return JSON.stringify(text.replace(/[^ -~]+/g, encode));
}

/** A bucket's quota is its capacity, over the time that it takes to fill. */
function parametersOf({ algorithm, limit, periodMs, burst }: Quota): string {
  if (algorithm === 'concurrency') return `;q=${integer(limit)};qu="concurrent-requests"`;
  const isBucket = algorithm === 'tokenBucket';
  const quota = isBucket ? burst : Math.max(limit, burst);
  const periods = quota === limit ? 1 : quota / limit;
  const windowMs = (isBucket ? Math.ceil(periods) : periods) * periodMs;
  return `;q=${integer(quota)}${Number.isFinite(windowMs) ? `;w=${Math.max(toSeconds(windowMs), 1)}` : ''}`;
}

function statusParametersOf({ allowed, remaining, retryAfterMs, resetMs }: RateLimitDecision): string {
  const untilMoreMs = allowed ? resetMs : retryAfterMs;
  return `;r=${integer(remaining)}${Number.isFinite(untilMoreMs) ? `;t=${toSeconds(untilMoreMs)}` : ''}`;
}

/** Gives `"name"` as `"name-2"`, `"name-3"` and so on, if an earlier item of the field has that name. */
function distinctLabel(label: string, earlier: string): string {
  let distinct = label;
  for (let count = 2; earlier.includes(`${distinct};`); count++) distinct = `${label.slice(0, -1)}-${count}"`;
  return distinct;
}

export class RateLimitFields {
  readonly #limiter: Limiter;
  readonly #items: { readonly limit: string | undefined; readonly label: string }[];
  /** For each item, as it is for keys with no override of their own: its decisions' `limit`, and its parameters. */
  #usual: { readonly limit: number; readonly parameters: string }[] = [];
  #readAt = Number.NEGATIVE_INFINITY;

  constructor(limiter: Limiter) {
    this.#limiter = unproxied(limiter);
    this.#items = this.#limiter[QUOTAS]().map(({ name }) => ({
      limit: name,
      label: quoted(String(name ?? limiter.name ?? 'default')),
    }));
  }

  append(decision: RateLimitDecision, key: string | undefined, exchange: Exchange): void {
    const earlier = exchange.earlierRateLimit;
    let policy = '';
    let status = '';
    let index = 0;
    for (const { limit, label } of this.#items) {
      const own = limit === undefined ? decision : ((decision as CombinedDecision).limits[limit] as RateLimitDecision);
      const start = (status && ', ') + (earlier === undefined ? label : distinctLabel(label, earlier + status));
      policy += start + this.#parametersFor(key, index++, own.limit);
      status += start + statusParametersOf(own);
    }
    exchange.appendField('RateLimit-Policy', policy);
    exchange.appendField('RateLimit', status);
  }

  /** A `limit` that is not the usual one shows a key's own override, or a change since the settings were read. */
  #parametersFor(key: string | undefined, index: number, limit: number): string {
    const now = Date.now();
    if (Math.abs(now - this.#readAt) >= SETTINGS_TTL_MS) {
      this.#usual = this.#limiter[QUOTAS]().map((quota) => ({
        limit: quota.algorithm === 'tokenBucket' ? quota.burst : quota.limit,
        parameters: parametersOf(quota),
      }));
      this.#readAt = now;
    }
    const usual = this.#usual[index];
    return usual?.limit === limit ? usual.parameters : parametersOf(this.#limiter[QUOTAS](key)[index] as Quota);
  }
}
