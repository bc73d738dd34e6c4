// Decides whether a request reaches its route, for every framework.

import { STATUS_CODES } from 'node:http';
import { isPromise, whenAnswered } from '../../common/callbacks.js';
import { PolicyError, RateLimitRejectedError, ScopeError } from '../../common/errors.js';
import { warnOfMisspellings } from '../../common/misspellings.js';
import { recordSettings } from '../../common/settings.js';
import { DESCRIBE, HAS_SLOTS, IS_SYNCHRONOUS, TAKE_LEASE } from '../../common/symbols.js';
import {
  AT_LEAST_ZERO,
  FINITE,
  isUnset,
  type Rule,
  readFlag,
  readFunction,
  readKey,
  readNumber,
  readOptionalNumber,
  readOptions,
  requireMethods,
} from '../../common/validation.js';
import type { IPolicy } from '../../execution/types.js';
import type { Limiter } from '../../policies/rate-limiter/limiter.js';
import type { PermitRequest, RateLimitDecision } from '../../policies/rate-limiter/types.js';
import { readLimiter } from '../../policies/standard-pipeline/options.js';
import { addressKey, forwardedAddress } from './address.js';
import type { Exchange } from './exchange.js';
import { RateLimitFields, toSeconds } from './fields.js';
import { MIDDLEWARE_OPTIONS, type MiddlewareOptions } from './options.js';
import { MiddlewareReporter } from './reporter.js';
import { enterRoute, freeAfterWork } from './route.js';

export interface Refusal {
  readonly status: 429 | 503;
  readonly fields: Record<string, string>;
  readonly body: string;
}

/** `undefined` lets the request through. */
export type Admission = Refusal | 'gone' | undefined;

function wholeUpTo(most: number): Rule {
  const text = `a whole number from 0 to ${most}`;
  return { text, allows: (value) => Number.isInteger(value) && value >= 0 && value <= most };
}

function toRefusal(status: 429 | 503, chosen: string | object | undefined, retryAfterMs: number | undefined): Refusal {
  const content = chosen ?? STATUS_CODES[status];
  const isText = typeof content === 'string';
  const fields: Refusal['fields'] = {
    'Content-Type': `${isText ? 'text/plain' : 'application/json'}; charset=utf-8`,
  };
  if (Number.isFinite(retryAfterMs)) fields['Retry-After'] = String(Math.max(toSeconds(retryAfterMs as number), 1));
  return { status, fields, body: isText ? content : JSON.stringify(content) };
}

type Pending = Admission | Promise<Admission>;

/** One request on its way in. */
interface Visit<TRequest> {
  readonly request: TRequest;
  readonly exchange: Exchange;
  readonly priority: number | undefined;
}

/** Hands `use` an option's value, or what the option's function answers for this request. */
function withOption<TRequest>(option: unknown, request: TRequest, use: (value: unknown) => Pending): Pending {
  return whenAnswered(typeof option === 'function' ? option(request) : option, use);
}

export class AdmissionControl<TRequest> {
  readonly #limiter: MiddlewareOptions<TRequest>['limiter'];
  readonly #priority: MiddlewareOptions<TRequest>['priority'];
  /** `undefined` if the fields are not sent. */
  readonly #fields: WeakMap<Limiter, RateLimitFields> | undefined;
  readonly #policy: IPolicy | undefined;
  readonly #keyGenerator: MiddlewareOptions<TRequest>['keyGenerator'];
  readonly #cost: MiddlewareOptions<TRequest>['cost'];
  readonly #refusalBody: MiddlewareOptions<TRequest>['refusalBody'];
  readonly #trustedProxies: number;
  readonly #ipv6Prefix: number;
  readonly #holdAfterDisconnectMs: number;
  readonly #reporter: MiddlewareReporter;

  constructor(options: MiddlewareOptions<TRequest>) {
    const given = readOptions(options);
    warnOfMisspellings('The middleware', given, MIDDLEWARE_OPTIONS);
    const limiter = typeof given.limiter === 'function' ? given.limiter : readLimiter(given.limiter);
    if (given.policy != null) this.#policy = requireMethods('policy', given.policy, 'execute');
    else if (limiter === undefined) throw new TypeError('The middleware needs a limiter, a policy or both');
    this.#limiter = limiter;
    this.#priority =
      typeof given.priority === 'function' ? given.priority : readOptionalNumber('priority', given.priority, FINITE);
    this.#fields = isUnset(given.headers) || readFlag(given.headers) ? new WeakMap() : undefined;
    this.#keyGenerator = readFunction('keyGenerator', given.keyGenerator);
    this.#cost = isUnset(given.cost) ? undefined : given.cost;
    this.#refusalBody = readFunction('refusalBody', given.refusalBody);
    this.#trustedProxies = readNumber('trustedProxies', given.trustedProxies, wholeUpTo(100), 0);
    this.#ipv6Prefix = readNumber('ipv6Prefix', given.ipv6Prefix, wholeUpTo(128), 56);
    this.#holdAfterDisconnectMs = readNumber('holdAfterDisconnectMs', given.holdAfterDisconnectMs, AT_LEAST_ZERO, 0);
    this.#reporter = new MiddlewareReporter(typeof limiter === 'function' ? undefined : limiter, this.#policy);
  }

  /** Gives a framework's function this control's description, so that it can be observed, and its settings as JSON. */
  attachTo<T extends object>(middleware: T, options: MiddlewareOptions<TRequest>): T {
    recordSettings(middleware, options);
    return Object.defineProperty(middleware, DESCRIBE, { value: () => this.#reporter.describe() });
  }

  /** With only a limiter in memory, it answers synchronously. It never throws: a failure is a rejected promise. */
  admit(request: TRequest, exchange: Exchange): Admission | Promise<Admission> {
    let admission: Pending;
    try {
      admission = withOption(this.#priority, request, (priority) => {
        const visit = { request, exchange, priority: readOptionalNumber('priority', priority, FINITE) };
        return withOption(this.#limiter, request, (chosen) => {
          const limiter = readLimiter(chosen);
          return limiter ? this.#limit(limiter, visit) : this.#enter(visit);
        });
      });
    } catch (thrown) {
      admission = Promise.reject(thrown);
    }
    return isPromise(admission) ? admission.catch((thrown) => this.#refusalForError(request, thrown)) : admission;
  }

  #limit(limiter: Limiter, visit: Visit<TRequest>): Pending {
    const { request, exchange, priority } = visit;
    const proxies = this.#trustedProxies;
    const forwarded = proxies === 0 ? undefined : forwardedAddress(exchange.forwardedFor, proxies);
    const address = addressKey(forwarded ?? exchange.peerAddress, this.#ipv6Prefix);
    return whenAnswered(this.#keyGenerator?.(request, address), (generated) => {
      const key = readKey("keyGenerator's result", generated) || address;
      return withOption(this.#cost, request, (cost) =>
        this.#take(limiter, { key, cost: cost as PermitRequest['cost'], priority }, visit),
      );
    });
  }

  #take(limiter: Limiter, permit: PermitRequest, visit: Visit<TRequest>): Pending {
    this.#reporter.chose(limiter);
    if (limiter[HAS_SLOTS]) return this.#lease(limiter, permit, visit);
    if (limiter[IS_SYNCHRONOUS]) return this.#conclude(limiter, permit, limiter.take(permit), visit);
    return limiter.takeAsync(permit).then((decision) => this.#conclude(limiter, permit, decision, visit));
  }

  /** Holds the slots until the response has ended. */
  async #lease(limiter: Limiter, permit: PermitRequest, visit: Visit<TRequest>): Promise<Admission> {
    const { decision, lease } = await limiter[TAKE_LEASE](permit);
    if (lease === undefined) return this.#conclude(limiter, permit, decision, visit);
    let [isOver, hasStarted] = [false, false];
    visit.exchange.whenOver((status) => {
      isOver = true;
      freeAfterWork(visit.exchange, { status, hasStarted }, this.#holdAfterDisconnectMs, () => void lease.release());
    });
    const admission = isOver ? 'gone' : await this.#conclude(limiter, permit, decision, visit);
    hasStarted = admission === undefined;
    return admission;
  }

  #conclude(limiter: Limiter, { key }: PermitRequest, decision: RateLimitDecision, visit: Visit<TRequest>): Pending {
    this.#reporter.decided(limiter, key, decision);
    this.#fieldsOf(limiter)?.append(decision, key, visit.exchange);
    return decision.allowed ? this.#enter(visit) : this.#refusal(visit.request, 429, decision.retryAfterMs);
  }

  #fieldsOf(limiter: Limiter): RateLimitFields | undefined {
    return this.#fields?.get(limiter) ?? this.#fields?.set(limiter, new RateLimitFields(limiter)).get(limiter);
  }

  #enter({ request, exchange, priority }: Visit<TRequest>): Promise<Admission> | undefined {
    if (this.#policy === undefined) return undefined;
    return enterRoute(this.#policy, exchange, this.#holdAfterDisconnectMs, priority).then((entry) => {
      if (entry === 'skipped') return this.#refusal(request, 503, undefined);
      return entry === 'gone' ? entry : undefined;
    });
  }

  /** Turns a policy's rejection into a refusal. Any other error, even an unusable scope's, goes to the application. */
  #refusalForError(request: TRequest, thrown: unknown): Refusal | Promise<Refusal> {
    if (!(thrown instanceof PolicyError) || thrown.constructor === ScopeError) throw thrown;
    const { retryAfterMs } = thrown as { retryAfterMs?: number };
    return this.#refusal(request, thrown instanceof RateLimitRejectedError ? 429 : 503, retryAfterMs);
  }

  #refusal(request: TRequest, status: 429 | 503, retryAfterMs: number | undefined): Refusal | Promise<Refusal> {
    return whenAnswered(this.#refusalBody?.(request, status), (content) => toRefusal(status, content, retryAfterMs));
  }
}
