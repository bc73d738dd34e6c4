import { BudgetCore, type BudgetRules } from '../engine/generated.js';
import type { SharedBudget } from '../policies/retry/shared-budget.js';
import type { SimulatedLink } from './simulated-link.js';

/** A retry budget in a remote `TestScope`. In an outage it decides as src/state/kinds/budget/redis.rs does. */
export function simulatedBudget(
  { name, rules }: { name: string; rules: BudgetRules },
  server: () => SharedBudget,
  link: SimulatedLink,
): SharedBudget {
  const { whenUnavailable, localShare } = link.settings;
  // Counts every attempt, so that an outage goes on from them.
  const own = link.standInFor(
    ['budget', name, rules],
    () => new BudgetCore(rules.ratio, rules.minPerSecond * localShare, rules.windowMs),
  );
  const balance = (): number => {
    if (!link.isDown) return server().balance();
    if (whenUnavailable === 'local') return own.balance(link.now());
    return whenUnavailable === 'allow' ? Number.POSITIVE_INFINITY : 0;
  };
  const withdrawAtOnce = (): boolean => {
    const isAllowed = link.isDown ? balance() >= 1 : server().withdrawAtOnce();
    if (isAllowed) own.withdraw(link.now());
    return isAllowed;
  };
  const deposit = (): void => {
    if (!link.isDown) server().deposit();
    own.deposit(link.now());
  };
  return { balance, deposit, withdrawAtOnce, withdraw: async () => withdrawAtOnce() };
}
