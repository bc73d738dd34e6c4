import type { Description, ReportedEvent } from '../../common/description.js';
import { PolicyEventEmitter } from '../../common/events.js';
import type { IPolicy } from '../../execution/types.js';
import type { Limiter } from '../../policies/rate-limiter/limiter.js';
import type { CombinedDecision, RateLimitDecision } from '../../policies/rate-limiter/types.js';

/** Of a `CombinedLimiter`'s limits that lack room, the one with the longest wait. */
function refusingLimitOf(decision: RateLimitDecision): string | undefined {
  if (decision.reason !== 'limit') return undefined;
  const short = Object.entries((decision as Partial<CombinedDecision>).limits ?? {}).filter(([, it]) => !it.allowed);
  return short.sort(([, first], [, second]) => second.retryAfterMs - first.retryAfterMs)[0]?.[0];
}

/** What a middleware tells its observers. Its policy speaks for itself. */
export class MiddlewareReporter {
  /** `undefined` if there is none, or if a function chooses one for each request. */
  readonly #limiter: Limiter | undefined;
  readonly #policy: IPolicy | undefined;
  readonly #verdicts = new PolicyEventEmitter<ReportedEvent>();
  readonly #choices = new PolicyEventEmitter<object>();

  constructor(limiter: Limiter | undefined, policy: IPolicy | undefined) {
    this.#limiter = limiter;
    this.#policy = policy;
  }

  describe(): Description {
    return {
      kind: 'Middleware',
      role: 'middleware',
      name: this.#limiter?.name ?? 'middleware',
      policy: this.#policy,
      parts: () => [this.#limiter, this.#policy].filter((part) => part !== undefined),
      onNewPart: this.#choices.subscribe,
      events: () => [this.#verdicts.subscribe],
    };
  }

  /** Announces a limiter that a function has chosen, so that observers hear of its scope's outages. */
  chose(limiter: Limiter): void {
    if (this.#limiter === undefined && this.#choices.isObserved) this.#choices.emit(limiter);
  }

  decided({ name: limiterName }: Limiter, key: string | undefined, decision: RateLimitDecision): void {
    if (!this.#verdicts.isObserved) return;
    const { allowed, reason, retryAfterMs } = decision;
    const refusal = { limiterName, limitName: refusingLimitOf(decision), reason, retryAfterMs };
    this.#verdicts.emit(allowed ? { event: 'admitted', key } : { event: 'rejected', key, refusal });
  }
}
