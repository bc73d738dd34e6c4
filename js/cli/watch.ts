// Draws a frame again and again, until the command is interrupted.
import { setTimeout as sleep } from 'node:timers/promises';

const INTERVAL_MS = 1000;

const ENTER_SECOND_SCREEN = '\x1b[?1049h\x1b[?25l';
const LEAVE_SECOND_SCREEN = '\x1b[?25h\x1b[?1049l';
const CURSOR_HOME = '\x1b[H';
const CLEAR_BELOW = '\x1b[J';

/** With `inPlace`, each frame replaces the last on the terminal's second screen. Otherwise it follows the last. */
export async function watch(draw: () => Promise<string[]>, inPlace: boolean): Promise<never> {
  const { stdout } = process;
  // Exiting at once, and not after the read in flight, keeps Ctrl-C quick while Redis does not answer.
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit(0));
  if (inPlace) {
    stdout.write(ENTER_SECOND_SCREEN);
    process.once('exit', () => stdout.write(LEAVE_SECOND_SCREEN));
  }
  for (;;) {
    const startedAt = performance.now();
    const frame = (await draw()).join('\n');
    // One write for the clearing and the frame, so that the screen does not flicker.
    stdout.write(inPlace ? `${CURSOR_HOME}${CLEAR_BELOW}${frame}\n\nCtrl-C ends the watch.` : `${frame}\n`);
    // A large scope takes a while to read, and a watch must not keep its server busy.
    await sleep(Math.max(INTERVAL_MS, 2 * (performance.now() - startedAt)));
  }
}
