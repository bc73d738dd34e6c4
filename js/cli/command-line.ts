// Checks a command line against what its command takes.
import { parseArgs } from 'node:util';
import { nearest } from '../common/nearest.js';

/** The command line is wrong, and nothing was done. */
export class UsageError extends Error {}

const TEXT = { type: 'string' } as const;
const SWITCH = { type: 'boolean' } as const;

const SCOPE_FLAGS = {
  host: TEXT,
  directory: TEXT,
  redis: TEXT,
  prefix: TEXT,
  sentinel: TEXT,
  'tls-ca': TEXT,
  'tls-cert': TEXT,
  'tls-key': TEXT,
  'tls-servername': TEXT,
};

const FLAGS = {
  ...SCOPE_FLAGS,
  key: TEXT,
  for: TEXT,
  json: SWITCH,
  all: SWITCH,
  watch: { ...SWITCH, short: 'w' },
  help: { ...SWITCH, short: 'h' },
  version: SWITCH,
};

export type ScopeFlag = keyof typeof SCOPE_FLAGS;
export type Flags = ReturnType<typeof parseArgs<{ options: typeof FLAGS }>>['values'];

interface Syntax {
  readonly usage: string;
  /** The least and the most parameters. */
  readonly parameters: readonly [number, number];
  readonly flags: readonly string[];
}

const ON_A_SCOPE = [...Object.keys(SCOPE_FLAGS), 'json'];
const ON_A_KEY = [...ON_A_SCOPE, 'key'];

const COMMANDS = {
  status: { usage: '[TEXT]', parameters: [0, 1], flags: [...ON_A_SCOPE, 'watch', 'all'] },
  isolate: { usage: 'NAME', parameters: [1, 1], flags: ON_A_SCOPE },
  reset: { usage: 'NAME [--key K]', parameters: [1, 1], flags: ON_A_KEY },
  pause: { usage: 'NAME 30s [--key K]', parameters: [2, 2], flags: ON_A_KEY },
  override: { usage: 'NAME limit=500 [--key K] [--for 1h]', parameters: [2, Infinity], flags: [...ON_A_KEY, 'for'] },
  clear: { usage: 'NAME [--key K]', parameters: [1, 1], flags: ON_A_KEY },
  check: { usage: 'FILE...', parameters: [1, Infinity], flags: [] },
} satisfies Record<string, Syntax>;

export interface CommandLine {
  readonly command: keyof typeof COMMANDS | 'help' | 'version';
  readonly parameters: readonly string[];
  readonly flags: Flags;
}

function unknown(what: string, written: string, known: object, prefix = ''): UsageError {
  const meant = nearest(written, Object.keys(known));
  return new UsageError(`There is no ${what} ${prefix}${written}.${meant ? ` Did you mean ${prefix}${meant}?` : ''}`);
}

/** `parseArgs` would keep only the last of a repeated flag, and has no suggestion for a mistyped one. */
function checkFlagNames(args: string[]): void {
  const seen = new Set<string>();
  for (const token of parseArgs({ args, options: FLAGS, strict: false, tokens: true }).tokens) {
    if (token.kind !== 'option') continue;
    if (!Object.hasOwn(FLAGS, token.name)) throw unknown('option', token.name, FLAGS, '--');
    if (seen.has(token.name)) throw new UsageError(`--${token.name} is given twice.`);
    seen.add(token.name);
  }
}

function split(args: string[]): { values: Flags; positionals: string[] } {
  checkFlagNames(args);
  try {
    return parseArgs({ args, options: FLAGS, allowPositionals: true });
  } catch (error) {
    throw new UsageError((error as Error).message.replaceAll('\n', ' '));
  }
}

export function parseCommandLine(args: string[]): CommandLine {
  const { values: flags, positionals } = split(args);
  const [word, ...parameters] = positionals;
  if (flags.help || word === 'help') return { command: 'help', parameters, flags };
  if (flags.version) return { command: 'version', parameters, flags };
  if (word === undefined) throw new UsageError(`Give a command: ${Object.keys(COMMANDS).join(', ')}.`);
  if (!Object.hasOwn(COMMANDS, word)) throw unknown('command', word, COMMANDS);
  const command = word as keyof typeof COMMANDS;
  const syntax: Syntax = COMMANDS[command];
  const [least, most] = syntax.parameters;
  if (parameters.length < least || parameters.length > most) throw new UsageError(`Write: ${command} ${syntax.usage}`);
  const stray = Object.keys(flags).find((flag) => !syntax.flags.includes(flag));
  if (stray !== undefined) throw new UsageError(`${command} does not take --${stray}.`);
  // An unset shell variable gives an empty key, which would quietly change nobody's limit.
  if (flags.key === '') throw new UsageError('--key is empty.');
  return { command, parameters, flags };
}
