// A retry budget's counts in a scope.
import type { Awaitable } from '../../common/callbacks.js';
import { startBackgroundTimer } from '../../common/timers.js';
import { type BudgetRules, RedisBudgetCore, SharedBudgetCore } from '../../engine/generated.js';
import { inScope, type StateLocation } from '../../scopes/location.js';
import { REDIS_SCOPE_NAME, type RedisLink } from '../../scopes/redis-link.js';
import type { StateKind } from '../../scopes/state-kind.js';

/** Every method throws, or rejects, if the scope cannot be used. */
export interface SharedBudget {
  deposit(): void;
  withdraw(): Awaitable<boolean>;
  /** Waits for no round trip, and so may go by what was last seen. */
  withdrawAtOnce(): boolean;
  balance(): number;
}

export interface BudgetSpec {
  /** The name in its stored form. */
  readonly name: string;
  readonly rules: BudgetRules;
}

/** First attempts go to Redis a tenth of the window after the oldest of them, within these bounds. */
const MIN_REPORT_MS = 10;
const MAX_REPORT_MS = 1000;

function inMemory({ name, rules }: BudgetSpec, location: StateLocation): SharedBudget {
  const core = inScope(location.name, () => new SharedBudgetCore(location.scope, name, rules, location.now()));
  const withdraw = (): boolean => core.withdraw(location.now());
  return {
    deposit: () => core.deposit(location.now()),
    withdraw,
    withdrawAtOnce: withdraw,
    balance: () => core.balance(location.now()),
  };
}

function onRedis({ name, rules }: BudgetSpec, link: RedisLink): SharedBudget {
  const core = inScope(REDIS_SCOPE_NAME, () => new RedisBudgetCore(link.core, name, rules));
  const reportMs = Math.min(Math.max(rules.windowMs / 10, MIN_REPORT_MS), MAX_REPORT_MS);
  let isReportDue = false;
  const report = (): void => {
    isReportDue = false;
    if (!link.isClosed) core.report(link.now());
  };
  return {
    deposit() {
      core.deposit(link.now());
      if (isReportDue) return;
      isReportDue = true;
      startBackgroundTimer(report, reportMs);
    },
    withdraw: () => link.outcome(core.withdraw(link.now()), () => core.takeAnswer()),
    withdrawAtOnce: () => core.withdrawAtOnce(link.now()).isAnswered && core.takeAnswer(),
    balance: () => core.balance(link.now()),
  };
}

export const BUDGET_STATE_KIND: StateKind<BudgetSpec, SharedBudget> = { label: 'budget', inMemory, onRedis };
