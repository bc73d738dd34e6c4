import { type Awaitable, toError } from '../../common/callbacks.js';
import type { OptionNames } from '../../common/misspellings.js';
import { forwardProxies, unproxied } from '../../common/proxies.js';
import { recordOptions } from '../../common/settings.js';
import { OPEN, RECONFIGURE } from '../../common/symbols.js';
import { ABOVE_ZERO, AT_LEAST_ZERO, invalidOptionMessage, readNumber, readOptions } from '../../common/validation.js';
import { BudgetCore, type BudgetRules } from '../../engine/generated.js';
import { emitWarning } from '../../platform/index.js';
import { readScope, type Scope, storedName } from '../../scopes/scope.js';
import { BUDGET_STATE_KIND, type SharedBudget } from './shared-budget.js';

export interface RetryBudgetOptions {
  /** Retries allowed for each first attempt in the window. Default 0.2. */
  ratio?: number | undefined;
  /** Retries allowed beyond those, for each second of the window. Default 10. */
  minPerSecond?: number | undefined;
  /** Default 10000. */
  windowMs?: number | undefined;
  /** Required with `scope`. A breaker, a bulkhead or a limiter may have the same name. */
  name?: string | undefined;
  /** Shares the counts with every budget of the same `name` and `windowMs` in that scope. */
  scope?: Scope | undefined;
}

const OPTIONS: OptionNames<RetryBudgetOptions> = {
  ratio: ['retryRatio', 'percentCanRetry', 'budgetPercent'],
  minPerSecond: ['minRetriesPerSecond', 'minPerSec'],
  windowMs: ['ttl', 'duration'],
  name: [],
  scope: [],
};

function readRules(given: RetryBudgetOptions): BudgetRules {
  return {
    ratio: readNumber('ratio', given.ratio, AT_LEAST_ZERO, 0.2),
    minPerSecond: readNumber('minPerSecond', given.minPerSecond, AT_LEAST_ZERO, 10),
    windowMs: readNumber('windowMs', given.windowMs, ABOVE_ZERO, 10_000),
  };
}

/** Keeps the retries and hedges of all the policies that share it to a share of their calls. */
export class RetryBudget {
  /** The counts of an unshared budget. A shared one uses them for whatever its scope fails to count. */
  readonly #core: BudgetCore;
  readonly #shared: SharedBudget | undefined;
  readonly #name: string | undefined;
  #hasWarned = false;

  static {
    forwardProxies(RetryBudget, 'deposit', 'withdraw');
  }

  constructor(options?: RetryBudgetOptions) {
    const given = readOptions(options);
    const rules = readRules(given);
    this.#core = new BudgetCore(rules.ratio, rules.minPerSecond, rules.windowMs);
    const scope = readScope(given.scope);
    this.#shared = scope?.[OPEN](BUDGET_STATE_KIND, { name: storedName('With a scope, name', given.name), rules });
    this.#name = given.name;
    recordOptions(this, RetryBudget, options, OPTIONS);
  }

  /** How many retries it would allow now. With a `RedisScope`, other sharers' attempts are as last seen. */
  get available(): number {
    return this.#inScope((shared) => shared.balance()) ?? this.#core.balance(Date.now());
  }

  /** @internal For a budget with no scope. The attempts that it has counted stay. */
  [RECONFIGURE](options: RetryBudgetOptions): () => void {
    const { ratio, minPerSecond, windowMs } = readRules(options);
    return () => this.#core.setRules(ratio, minPerSecond, windowMs);
  }

  /** @internal Counts a first attempt. */
  deposit(): void {
    try {
      if (this.#shared !== undefined) {
        this.#shared.deposit();
        return;
      }
    } catch (thrown) {
      this.#warn(thrown);
    }
    this.#core.deposit(Date.now());
  }

  /** @internal Counts a retry, if one is allowed. For a hedge, which a round trip would make late. */
  withdraw(): boolean {
    return this.#inScope((shared) => shared.withdrawAtOnce()) ?? this.#core.withdraw(Date.now());
  }

  /** @internal Counts a retry, if one is allowed. A remote scope is asked, so that sharers cannot overspend. */
  askToWithdraw(): Awaitable<boolean> {
    const answer = this.#inScope((shared) => shared.withdraw()) ?? this.#core.withdraw(Date.now());
    if (typeof answer === 'boolean') return answer;
    return answer.then(undefined, (thrown) => {
      this.#warn(thrown);
      return this.#core.withdraw(Date.now());
    });
  }

  /** `undefined` if there is no scope, or it fails. A budget only limits retries, so it never fails a call. */
  #inScope<T>(use: (shared: SharedBudget) => T): T | undefined {
    try {
      return this.#shared && use(this.#shared);
    } catch (thrown) {
      this.#warn(thrown);
      return undefined;
    }
  }

  #warn(thrown: unknown): void {
    if (this.#hasWarned) return;
    this.#hasWarned = true;
    emitWarning(
      `The retry budget "${this.#name}" counts in this thread alone while its scope fails: ${toError(thrown).message}`,
      'POLLY_SCOPE_UNAVAILABLE',
    );
  }
}

/** @internal */
export function readBudget(budget: unknown): RetryBudget | undefined {
  if (budget == null) return undefined;
  if (budget instanceof RetryBudget) return unproxied(budget);
  throw new TypeError(invalidOptionMessage('budget', 'a RetryBudget', budget));
}
