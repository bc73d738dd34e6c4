import { toError } from '../common/callbacks.js';
import {
  describe,
  type HealthCheck,
  type HealthStatus,
  isDescribed,
  partsOf,
  unwrapClient,
} from '../common/description.js';
import { TimeoutError } from '../common/errors.js';
import { type OptionNames, warnOfMisspellings } from '../common/misspellings.js';
import { ABOVE_ZERO, invalidOptionMessage, readNumber, readOptions, requireObject } from '../common/validation.js';
import type { IPolicy } from '../execution/types.js';
import type { CircuitState } from '../policies/circuit-breaker/status.js';
import type { Limiter } from '../policies/rate-limiter/limiter.js';
import { TimeoutPolicy } from '../policies/timeout.js';
import type { Scope } from '../scopes/scope.js';

/** A policy or a pipeline, a limiter, a scope, or what `createFetch` returns. */
type Dependency = Pick<IPolicy, 'name' | 'onFailure'> | Limiter | Scope | { readonly policy: object };

export interface HealthOptions {
  /** Dependencies by name. If one is down, the service is down. */
  required?: Record<string, Dependency> | undefined;
  /** Dependencies by name. If one is down, the service is only degraded. */
  optional?: Record<string, Dependency> | undefined;
  /** How long to wait for state that is kept elsewhere. Default 500. */
  timeoutMs?: number | undefined;
}

export interface DependencyHealth {
  readonly status: HealthStatus;
  readonly required: boolean;
  /** `'unknown'` if the state could not be read. */
  readonly circuits: { readonly name: string; readonly state: CircuitState | 'unknown' }[];
  readonly bulkheads: { readonly name: string; readonly freeSlots: number; readonly queueDepth: number }[];
  readonly limiters: { readonly name: string; readonly queueDepth: number }[];
  readonly scopes: { readonly kind: string; readonly available: boolean }[];
  /** The names of the errors met while reading state. Their messages may tell more than a public endpoint should. */
  readonly errors: string[];
}

/** Plain data, ready for `JSON.stringify`. */
export interface HealthReport {
  readonly status: HealthStatus;
  /** For a readiness endpoint: 503 when down. */
  readonly httpStatus: 200 | 503;
  readonly dependencies: Record<string, DependencyHealth>;
}

const OPTIONS: OptionNames<HealthOptions> = { required: ['dependencies', 'critical'], optional: [], timeoutMs: [] };

function worst(statuses: HealthStatus[]): HealthStatus {
  return statuses.includes('down') ? 'down' : statuses.includes('degraded') ? 'degraded' : 'up';
}

function atWorstDegraded(status: HealthStatus): HealthStatus {
  return status === 'down' ? 'degraded' : status;
}

/** Reads every part of one dependency, each once and all at the same time. */
class DependencyCheck implements HealthCheck {
  readonly findings: Omit<DependencyHealth, 'status' | 'required'> = {
    circuits: [],
    bulkheads: [],
    limiters: [],
    scopes: [],
    errors: [],
  };
  readonly #statuses = new Map<object, Promise<HealthStatus>>();
  readonly #timeout: TimeoutPolicy;

  constructor(timeout: TimeoutPolicy) {
    this.#timeout = timeout;
  }

  statusOf(part: object): Promise<HealthStatus> {
    const status = this.#statuses.get(part) ?? this.#checkWithParts(part);
    this.#statuses.set(part, status);
    return status;
  }

  withTimeout<T>(read: () => Promise<T>): Promise<T> {
    return this.#timeout.execute(read);
  }

  async #checkWithParts(whole: object): Promise<HealthStatus> {
    const own = await this.#ownStatus(whole).catch((thrown) => this.#failed(toError(thrown)));
    const parts = await Promise.all(Array.from(partsOf(whole), (part) => this.statusOf(part)));
    // One failing host or tenant among several leaves the others served.
    const isPartial = describe(whole).role === 'keyed' && parts.some((status) => status !== 'down');
    return worst([own, ...(isPartial ? parts.map(atWorstDegraded) : parts)]);
  }

  async #ownStatus(part: object): Promise<HealthStatus> {
    return describe(part).health?.(this) ?? 'up';
  }

  #failed(error: Error): HealthStatus {
    if (!this.findings.errors.includes(error.name)) this.findings.errors.push(error.name);
    return error instanceof TimeoutError ? 'degraded' : 'down';
  }
}

function readDependencies(option: string, given: HealthOptions['required']): [string, object][] {
  const isPart = (value: unknown): value is object =>
    isDescribed(value) || typeof (value as IPolicy | undefined)?.execute === 'function';
  if (isPart(given as unknown))
    throw new TypeError(invalidOptionMessage(option, 'an object of dependencies by name', given));
  return Object.entries(requireObject(option, given ?? {})).map(([name, dependency]) => {
    const part = unwrapClient(dependency);
    if (isPart(part)) return [name, part];
    throw new TypeError(
      invalidOptionMessage(`${option}.${name}`, 'a policy, a limiter, a scope or a client', dependency),
    );
  });
}

/** Reports on dependencies from the state of their policies. It calls none of them, and takes no probe or permit. */
export async function checkHealth(options: HealthOptions): Promise<HealthReport> {
  const given = readOptions(options);
  warnOfMisspellings('checkHealth', given, OPTIONS);
  const timeout = new TimeoutPolicy({ timeoutMs: readNumber('timeoutMs', given.timeoutMs, ABOVE_ZERO, 500) });
  const required = new Map(readDependencies('required', given.required));
  const optional = readDependencies('optional', given.optional);
  const twice = optional.find(([name]) => required.has(name));
  if (twice) throw new TypeError(`The dependency "${twice[0]}" is both required and optional`);

  const dependencies = await Promise.all(
    [...required, ...optional].map(async ([name, part]): Promise<[string, DependencyHealth]> => {
      const check = new DependencyCheck(timeout);
      return [name, { status: await check.statusOf(part), required: required.has(name), ...check.findings }];
    }),
  );
  const status = worst(dependencies.map(([, each]) => (each.required ? each.status : atWorstDegraded(each.status))));
  return { status, httpStatus: status === 'down' ? 503 : 200, dependencies: Object.fromEntries(dependencies) };
}
