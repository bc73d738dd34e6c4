// Reads the options that every limiter has, into the spec from which its store is opened.
import {
  AT_LEAST_ZERO,
  COUNT,
  type Rule,
  readFlag,
  readNumber,
  readOptionalNumber,
  SHARE,
} from '../../common/validation.js';
import type { SettingsChange } from '../../engine/generated.js';
import { emitWarning } from '../../platform/index.js';
import { type Scope, storedName } from '../../scopes/scope.js';
import { CostReader } from './costs.js';
import { DEFAULT_LEASE_MS, type LimiterSpec } from './store.js';
import type { LimiterOptions } from './types.js';

/** @internal An option for the throttler that promises a least time between two permits. */
export const KEEPS_SPACING: unique symbol = Symbol('keepsSpacing');

const MAX_SHARDS = 1024;
const SHARDS: Rule = {
  text: `a whole number from 1 to ${MAX_SHARDS}`,
  allows: (value) => COUNT.allows(value) && value <= MAX_SHARDS,
};

const LEASE_MS: Rule = { text: 'a number from 100 to 86,400,000', allows: (ms) => ms >= 100 && ms <= 86_400_000 };

/** @internal What a subclass tells `Limiter` about its limits. */
export interface LimiterDefinition extends Pick<LimiterSpec, 'kind' | 'limits'> {
  readonly className: string;
  /** The names of a `CombinedLimiter`'s limits, sorted, and in the order of `limits`. */
  readonly limitNames: readonly string[] | undefined;
  readChanges(settings: object): SettingsChange[];
}

function readTrackKeys(value: unknown, scope: Scope | undefined): boolean {
  const tracksKeys = readFlag(value);
  if (tracksKeys && scope === undefined) {
    emitWarning("trackKeys is ignored, since only a scope's status() shows keys.", 'POLLY_UNKNOWN_OPTION');
  }
  return tracksKeys;
}

/** @internal */
export function readSpec(
  definition: LimiterDefinition,
  options: LimiterOptions,
  scope: Scope | undefined,
): LimiterSpec & { readonly maxQueue: number } {
  const { limits, limitNames } = definition;
  const name = scope ? storedName('With a scope, name', options.name) : '';
  const maxKeys = readOptionalNumber('maxKeys', options.maxKeys, COUNT);
  const shards = readNumber('shards', options.shards, SHARDS, 1);
  const kind = shards === 1 ? definition.kind : `${definition.kind}(shards=${shards})`;
  const maxQueue = readNumber('maxQueue', options.maxQueue, AT_LEAST_ZERO, Number.POSITIVE_INFINITY);
  const reservedShare = readNumber('reservedShare', options.reservedShare, SHARE, 0);
  const leaseMs = readNumber('leaseMs', options.leaseMs, LEASE_MS, DEFAULT_LEASE_MS);
  const [costs, keepsSpacing] = [new CostReader(limits, limitNames), KEEPS_SPACING in options];
  const tracksKeys = readTrackKeys(options.trackKeys, scope);
  return {
    name,
    kind,
    limits,
    limitNames,
    maxKeys,
    maxQueue,
    shards,
    reservedShare,
    leaseMs,
    costs,
    keepsSpacing,
    tracksKeys,
  };
}
