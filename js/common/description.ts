// How policies, limiters and scopes describe themselves, so that observers and health reports need not know their
// classes. A description is built on request: constructing an object and running a call never build one.
import type { RateLimitRejectedError } from './errors.js';
import type { PolicyEvent } from './events.js';
import { unproxied } from './proxies.js';
import { DESCRIBE } from './symbols.js';

export interface Description {
  /** The name of the built-in class, even for an instance of a user's subclass. */
  readonly kind: string;
  /**
   * A `'pipeline'` only joins its parts, and does nothing of its own. A `'keyed'` policy has one part for each key, and
   * a call goes through only one of them.
   */
  readonly role: 'policy' | 'pipeline' | 'keyed' | 'limiter' | 'scope' | 'middleware';
  /** For an object that has no `name` of its own. */
  readonly name?: string;
  /** The policy in which a middleware runs its requests. It is among the parts too. */
  readonly policy?: object | undefined;
  /** Set if one result of the operation may be given to several callers. */
  readonly reusesResults?: boolean;
  /** The policies, limiters and scopes that the object uses directly, as they are now. */
  parts?(): Iterable<object>;
  /** Announces each part that is added after construction. */
  readonly onNewPart?: PolicyEvent<object>;
  /** Everything that the object reports, apart from a policy's `onSuccess` and `onFailure`. */
  events?(): PolicyEvent<ReportedEvent>[];
  gauges?(): Gauge[];
  /** The object's own health, without that of its parts. It must use up no permit and no probe. Default `'up'`. */
  health?(check: HealthCheck): HealthStatus | Promise<HealthStatus>;
}

type Attributes = Readonly<Record<string, string | number>>;

/** An event of any policy or scope, in one shape. */
export interface ReportedEvent {
  /** The event's name, such as `'retry'`. Metrics are split by it, so it has few possible values. */
  readonly event: string;
  readonly error?: unknown;
  /** Values that vary freely, and so go on a span but never on a metric. */
  readonly details?: Attributes;
  readonly correlationId?: string | undefined;
  /** A limiter's or a cache's key, which may be a secret. */
  readonly key?: string | undefined;
  /** Set if the event is a rate limiter's refusal. */
  readonly refusal?: LimiterRefusal;
}

/** Why a call got no permit, in the fields of its error. */
export type LimiterRefusal = Pick<RateLimitRejectedError, 'retryAfterMs' | 'reason' | 'limiterName' | 'limitName'>;

/** A quantity that is read when a collector asks. Gauges of one name must have the same unit and description. */
export interface Gauge {
  readonly name: string;
  readonly unit: string;
  readonly description: string;
  /** One sample for each series. Throws if the state cannot be read now. */
  read(): { readonly value: number; readonly attributes?: Attributes }[];
}

export type HealthStatus = 'up' | 'degraded' | 'down';

/** What a health report hands to each object that it checks. */
export interface HealthCheck {
  /** The report's lists. An object adds itself before it reads remote state, so it is listed even if that fails. */
  readonly findings: {
    readonly circuits: { name: string; state: string }[];
    readonly bulkheads: { name: string; freeSlots: number; queueDepth: number }[];
    readonly limiters: { name: string; queueDepth: number }[];
    readonly scopes: { kind: string; available: boolean }[];
  };
  /** Reads state that may be remote, and rejects with a `TimeoutError` once the report's time limit has passed. */
  withTimeout<T>(read: () => Promise<T>): Promise<T>;
}

interface Described {
  [DESCRIBE](): Description;
}

const USER_POLICY: Description = { kind: 'Policy', role: 'policy' };

/** Whether a value is a built-in policy, limiter or scope. */
export function isDescribed(value: unknown): value is Described {
  return (value as Partial<Described> | null | undefined)?.[DESCRIBE] !== undefined;
}

/** A user's own policy or strategy gets a description with no parts, events, gauges or health. */
export function describe(object: object): Description {
  return isDescribed(object) ? unproxied(object)[DESCRIBE]() : USER_POLICY;
}

/** The `policy` of a client, such as a function from `createFetch`. Any other value is returned as it is. */
export function unwrapClient(value: unknown): unknown {
  const given = value as { execute?: unknown; policy?: unknown } | null | undefined;
  return given?.execute === undefined ? (given?.policy ?? value) : value;
}

export function partsOf(object: object): Iterable<object> {
  return describe(object).parts?.() ?? [];
}

/** Presents one of an object's public events as a `ReportedEvent`, with its `correlationId` and `key` if it has them. */
export function reportAs<T>(event: PolicyEvent<T>, convert: (args: T) => ReportedEvent): PolicyEvent<ReportedEvent> {
  return (listener) =>
    event((args) => {
      const { correlationId, key } = args as Partial<ReportedEvent>;
      listener({ correlationId, key, ...convert(args) });
    });
}

/** A gauge with a single series. */
export function gauge(name: string, unit: string, description: string, read: () => number): Gauge {
  return { name, unit, description, read: () => [{ value: read() }] };
}

/** The gauge of everything that has a queue. */
export function queueDepthGauge(read: () => number): Gauge {
  return gauge('queue.depth', '{call}', 'Calls that wait for a slot or a permit in this thread', read);
}
