// The `status` command.
import { nearest } from '../common/nearest.js';
import type { StatusEntry } from '../scopes/status.js';
import type { CommandLine } from './command-line.js';
import { type Connection, readStatus } from './connection.js';
import { byUrgency, drawTable } from './table.js';
import { errorText, printable, toJson } from './text.js';
import { watch } from './watch.js';

/** Rows that the shell's prompt needs under the table. */
const PROMPT_ROWS = 2;
/** In a pipe each fact keeps to one line, for `grep`. */
const PIPE_COLUMNS = 1000;

async function readEntries(connection: Connection, text = ''): Promise<StatusEntry[]> {
  const entries = await readStatus(connection);
  const matching = entries.filter(({ name }) => name.toLowerCase().includes(text.toLowerCase()));
  if (matching.length > 0) return byUrgency(matching);
  const names = entries.map(({ name }) => name);
  const meant = nearest(text, names);
  throw new Error(`No name contains ${printable(text)}.${meant ? ` Did you mean ${printable(meant)}?` : ''}`);
}

export async function showStatus(connection: Connection, { parameters: [text], flags }: CommandLine): Promise<void> {
  const { stdout } = process;
  // A terminal that was never given a size reports 0.
  const isScreen = stdout.isTTY && stdout.columns > 0;
  const title = (): string => `${connection.place} at ${new Date().toTimeString().slice(0, 8)}`;

  async function draw(): Promise<string[]> {
    const entries = await readEntries(connection, text);
    if (flags.json) return [toJson(entries)];
    return drawTable(title(), entries, {
      columns: isScreen ? stdout.columns : PIPE_COLUMNS,
      rows: isScreen && !flags.all ? stdout.rows - PROMPT_ROWS : Number.POSITIVE_INFINITY,
      listsAllKeys: !isScreen || Boolean(flags.all),
    });
  }

  if (!flags.watch) return console.log((await draw()).join('\n'));
  // An outage or a restart is just when someone watches, so a failure is shown and the watch goes on.
  const drawFailure = (error: unknown): string[] =>
    flags.json ? [toJson({ error: errorText(error) })] : [title(), errorText(error), 'Trying again.'];
  await watch(() => draw().catch(drawFailure), isScreen && !flags.json && !flags.all);
}
