#!/usr/bin/env node
// The `polly-native` command: runs what the command line asks for, and turns a failure into a message and an exit code.
import { ScopeUnavailableError } from '../common/errors.js';
import { runChange } from './change.js';
import { checkFiles } from './check.js';
import { type CommandLine, parseCommandLine, UsageError } from './command-line.js';
import { connect } from './connection.js';
import { HELP } from './help.js';
import { showStatus } from './status.js';
import { errorText } from './text.js';

declare const POLLY_VERSION: string;

const EXIT_FAILED = 1;
const EXIT_USAGE = 2;
const EXIT_UNAVAILABLE = 3;

async function run(line: CommandLine): Promise<void> {
  const { command } = line;
  if (command === 'help') return console.log(HELP);
  if (command === 'version') return console.log(POLLY_VERSION);
  if (command === 'check') return checkFiles(line.parameters);
  const connection = connect(line.flags, process.env);
  try {
    await (command === 'status' ? showStatus(connection, line) : runChange(connection, command, line));
  } finally {
    await connection.scope.close();
  }
}

async function main(): Promise<void> {
  try {
    await run(parseCommandLine(process.argv.slice(2)));
  } catch (error) {
    const isUsage = error instanceof UsageError;
    // A line of its own keeps a suggested name whole on a narrow screen.
    const message = errorText(error).replace(' Did you mean', '\nDid you mean');
    console.error(`polly-native: ${message}${isUsage ? '\nRun polly-native --help for the usage.' : ''}`);
    process.exitCode = isUsage ? EXIT_USAGE : error instanceof ScopeUnavailableError ? EXIT_UNAVAILABLE : EXIT_FAILED;
  }
}

// A reader such as `head` closes the pipe once it has seen enough.
process.stdout.on('error', (error: NodeJS.ErrnoException) => process.exit(error.code === 'EPIPE' ? 0 : EXIT_FAILED));
void main();
