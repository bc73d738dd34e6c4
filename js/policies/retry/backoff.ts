import type { Awaitable } from '../../common/callbacks.js';
import type { OptionNames } from '../../common/misspellings.js';
import { forwardProxies } from '../../common/proxies.js';
import { recordOptions, recordSettings } from '../../common/settings.js';
import { AT_LEAST_ZERO, readChoice, readNumber, readOptions, requireFunction } from '../../common/validation.js';
import { BackoffCore } from '../../engine/generated.js';

export interface BackoffStrategy {
  /** Milliseconds to wait before that attempt. The first retry is attempt 2. */
  getDelay(attempt: number): number;
}

export interface ConstantBackoffOptions {
  /** Default 1000. */
  delay?: number | undefined;
}

export interface LinearBackoffOptions {
  /** Default 100. */
  initialDelay?: number | undefined;
  /** Default 30000. */
  maxDelay?: number | undefined;
}

export interface ExponentialBackoffOptions extends LinearBackoffOptions {
  /** Default 2. */
  multiplier?: number | undefined;
}

/** `'decorrelatedV2'` is Polly's, whose median first delay is about `initialDelay`. It ignores `multiplier`. */
export type JitterType = 'full' | 'equal' | 'decorrelated' | 'decorrelatedV2';

export interface ExponentialBackoffWithJitterOptions extends ExponentialBackoffOptions {
  /** Default `'full'`. */
  jitter?: JitterType | undefined;
}

const CONSTANT_OPTIONS: OptionNames<ConstantBackoffOptions> = { delay: ['interval', 'initialDelay', 'wait'] };
const LINEAR_OPTIONS: OptionNames<LinearBackoffOptions> = {
  initialDelay: ['delay', 'baseDelay', 'base', 'minDelay', 'minTimeout', 'startingDelay', 'initialInterval'],
  maxDelay: ['max', 'maxTimeout', 'maxInterval', 'cap'],
};
const EXPONENTIAL_OPTIONS: OptionNames<ExponentialBackoffOptions> = {
  ...LINEAR_OPTIONS,
  multiplier: ['factor', 'exponent', 'timeMultiple'],
};
const JITTER_OPTIONS: OptionNames<ExponentialBackoffWithJitterOptions> = {
  ...EXPONENTIAL_OPTIONS,
  jitter: ['jitterType', 'randomize'],
};

/** @internal One call's decorrelated jitter. */
export interface JitterState {
  /** For each backoff, the value that its next delay depends on. Made by the first backoff that has jitter. */
  byBackoff?: Map<object, number | undefined>;
}

/**
 * The jitter state of the call that is asking for a delay. It is a module variable so that it also reaches a built-in
 * backoff behind an override or a `CustomBackoff`.
 */
let currentJitterState: JitterState | undefined;

/** @internal */
export function delayFor(backoff: BackoffStrategy, attempt: number, jitterState: JitterState): Awaitable<number> {
  const outer = currentJitterState;
  currentJitterState = jitterState;
  try {
    return backoff.getDelay(attempt);
  } finally {
    currentJitterState = outer;
  }
}

function readGrowth(options: ExponentialBackoffOptions | undefined): [number, number, number] {
  const { initialDelay, maxDelay, multiplier } = readOptions(options);
  return [
    readNumber('initialDelay', initialDelay, AT_LEAST_ZERO, 100),
    readNumber('maxDelay', maxDelay, AT_LEAST_ZERO, 30_000),
    readNumber('multiplier', multiplier, AT_LEAST_ZERO, 2),
  ];
}

/** Waits the same time before every retry. */
export class ConstantBackoff implements BackoffStrategy {
  readonly #core: BackoffCore;

  static {
    forwardProxies(ConstantBackoff);
  }

  constructor(options?: ConstantBackoffOptions) {
    const delay = readNumber('delay', readOptions(options).delay, AT_LEAST_ZERO, 1000);
    this.#core = new BackoffCore('constant', delay, delay, 1);
    recordOptions(this, ConstantBackoff, options, CONSTANT_OPTIONS);
  }

  getDelay(attempt?: number): number {
    return this.#core.delay(Number(attempt), 0);
  }
}

/** `initialDelay`, then twice that, three times that, and so on. */
export class LinearBackoff implements BackoffStrategy {
  readonly #core: BackoffCore;

  static {
    forwardProxies(LinearBackoff);
  }

  constructor(options?: LinearBackoffOptions) {
    this.#core = new BackoffCore('linear', ...readGrowth(options));
    recordOptions(this, LinearBackoff, options, LINEAR_OPTIONS);
  }

  getDelay(attempt: number): number {
    return this.#core.delay(Number(attempt), 0);
  }
}

/** `initialDelay`, and then `multiplier` times the delay before. */
export class ExponentialBackoff implements BackoffStrategy {
  readonly #core: BackoffCore;

  static {
    forwardProxies(ExponentialBackoff);
  }

  constructor(options?: ExponentialBackoffOptions) {
    this.#core = new BackoffCore('exponential', ...readGrowth(options));
    recordOptions(this, ExponentialBackoff, options, EXPONENTIAL_OPTIONS);
  }

  getDelay(attempt: number): number {
    return this.#core.delay(Number(attempt), 0);
  }
}

/** Growing delays, spread at random so that callers who failed together do not retry together. */
export class ExponentialBackoffWithJitter implements BackoffStrategy {
  readonly #core: BackoffCore;

  static {
    forwardProxies(ExponentialBackoffWithJitter);
  }

  constructor(options?: ExponentialBackoffWithJitterOptions) {
    const jitters = ['full', 'equal', 'decorrelated', 'decorrelatedV2'] as const;
    const jitter = readChoice('jitter', readOptions(options).jitter, jitters, 'full');
    const curve = jitter === 'full' || jitter === 'equal' ? (`${jitter}Jitter` as const) : jitter;
    this.#core = new BackoffCore(curve, ...readGrowth(options));
    recordOptions(this, ExponentialBackoffWithJitter, options, JITTER_OPTIONS);
  }

  getDelay(attempt: number): number {
    if (currentJitterState !== undefined) currentJitterState.byBackoff ??= new Map();
    const states = currentJitterState?.byBackoff;
    const ownState = states && this.#core.swapJitterState(states.get(this));
    const delay = this.#core.delay(Number(attempt), Math.random());
    states?.set(this, this.#core.swapJitterState(ownState));
    return delay;
  }
}

/** Delays from a function of the attempt's number. */
export class CustomBackoff implements BackoffStrategy {
  readonly #delayFn: (attempt: number) => number;

  static {
    forwardProxies(CustomBackoff);
  }

  /** A `RetryPolicy` awaits a promise from `delayFn`. */
  constructor(delayFn: (attempt: number) => Awaitable<number>) {
    this.#delayFn = requireFunction("CustomBackoff's argument", delayFn) as BackoffStrategy['getDelay'];
    recordSettings(this, { delayFn });
  }

  getDelay(attempt: number): number {
    return this.#delayFn(attempt);
  }
}
