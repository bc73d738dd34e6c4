// A process on one build of the package, which runs the commands that `sharers.mjs` sends it.
import * as polly from 'polly-native';

const realNow = Date.now;
let scope;
/** The limiter or breaker that the commands act on. */
let subject;
/** The scope's time in milliseconds. `NaN` leaves the scope on its real clock. */
let scopeTime = Number.NaN;
/** Added to `Date.now()`, with which a breaker measures how long a call took. */
let wallClockOffset = 0;

const OPERATIONS = {
  '.': () => {},
  x: () => Promise.reject(new RangeError('down')),
  s: () => {
    wallClockOffset += 60_000;
  },
};

/** Names the refusal of a breaker and the failure of an operation. Any other error is the test's to see. */
function nameExpectedError(error) {
  if (error instanceof polly.CircuitOpenError) return 'refused';
  if (error.message === 'down') return 'failed';
  throw error;
}

const commands = {
  /** Opens a scope, and makes a limiter or a breaker in it. `breakBackoff` holds an `ExponentialBackoff`'s options. */
  open({ name, ...location }, className, { breakBackoff, ...options }) {
    commands.openScope(location);
    if (breakBackoff) options.breakBackoff = new polly.ExponentialBackoff(breakBackoff);
    subject = new polly[className]({ ...options, name, scope });
  },
  openScope({ scopeClass, scopeOptions }) {
    Date.now = () => realNow() + wallClockOffset;
    scope = new polly[scopeClass]({ ...scopeOptions, [Symbol.for('polly-native.testClock')]: () => scopeTime });
  },
  status: () => scope.status(),
  control: async (name, method, ...args) => (await scope.control(name))[method](...args),
  close: () => scope.close(),
  list: () => scope.list(),
  remove: () => scope.remove(),
  setTime(ms) {
    scopeTime = ms;
  },
  call: (method, ...args) => subject[method](...args),
  /** Asks for `count` permits, one after another, and counts those granted. */
  async take(count, request) {
    let granted = 0;
    for (let asked = 0; asked < count; asked++) granted += Number((await subject.takeAsync(request)).allowed);
    return granted;
  },
  /** Asks for one permit for each of `count` keys that start with `prefix`, and counts those granted. */
  async takeForKeys(prefix, count) {
    let granted = 0;
    for (let key = 0; key < count; key++) granted += await commands.take(1, { key: prefix + key });
    return granted;
  },
  /** Runs a call for each letter: `.` succeeds, `x` fails, `s` takes a minute. Gives the outcomes and the state. */
  async play(letters) {
    const outcomes = [];
    for (const letter of letters) {
      outcomes.push(await subject.execute(OPERATIONS[letter]).then(() => 'passed', nameExpectedError));
    }
    return { outcomes, state: await subject.getState(), snapshot: subject.snapshot() };
  },
  /** Starts `count` calls that never end, and counts those that the breaker admits. */
  async hang(count) {
    const start = () =>
      new Promise((resolve, reject) => {
        const call = subject.execute(() => new Promise(() => resolve('admitted')));
        call.catch(nameExpectedError).then(resolve, reject);
      });
    return (await Promise.all(Array.from({ length: count }, start))).filter((end) => end === 'admitted').length;
  },
  /**
   * Makes one call at the time `now` through a new `CachePolicy`, whose provider keeps `entries` as JSON text.
   * The operation gives `loaded`, or fails if there is none.
   */
  async callCache({ options, entries, now, loaded }) {
    Date.now = () => now;
    const provider = {
      get: (key) => entries[key] && JSON.parse(entries[key].text),
      set(key, value, ttlMs) {
        entries[key] = { text: JSON.stringify(value), ttlMs };
      },
      delete: (key) => delete entries[key],
    };
    const cache = new polly.CachePolicy({ ...options, provider });
    let source = 'load';
    cache.onCacheHit(({ stale }) => {
      source = stale ? 'stale' : 'fresh';
    });
    const operation = loaded === undefined ? OPERATIONS.x : () => loaded;
    const value = await cache.execute(operation, { operationKey: 'user:é' }).catch(nameExpectedError);
    return { value, source, entries };
  },
};

process.on('message', async ({ command, args }) => {
  try {
    process.send({ result: await commands[command](...args) });
  } catch (error) {
    process.send({ error: error.stack });
  }
});
process.on('disconnect', () => process.exit());
