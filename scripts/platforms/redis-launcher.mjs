// Runs a command, and meanwhile starts Linux's redis-server for the tests that the command runs under Wine.
// Usage: node redis-launcher.mjs PROGRAM ARGUMENT...
//
// A server lasts as long as its connection, which carries the server's log back. The client sends lines of JSON: first
// `{ token, args, directory }`, then any number of `{ signal, receipt }`. The file `receipt` is created once the
// signal has been sent. The token keeps the machine's other users out.
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';

const token = randomUUID();
const receipts = mkdtempSync(join(tmpdir(), 'polly-receipts-'));

async function serve(socket) {
  let server;
  socket.on('close', () => server?.kill('SIGKILL'));
  for await (const line of createInterface({ input: socket })) {
    const message = JSON.parse(line);
    if (server) {
      server.kill(message.signal);
      writeFileSync(message.receipt, '');
    } else {
      if (message.token !== token) throw new Error('Wrong token');
      server = spawn('redis-server', message.args, { cwd: message.directory, stdio: ['ignore', 'pipe', 'inherit'] });
      server.stdout.pipe(socket, { end: false });
      server.on('close', () => socket.end());
    }
  }
}

const listener = createServer((socket) => {
  socket.on('error', () => {});
  serve(socket).catch(() => socket.destroy());
}).listen(0, '127.0.0.1');
await once(listener, 'listening');

const [program, ...args] = process.argv.slice(2);
const POLLY_REDIS_LAUNCHER = JSON.stringify({ port: listener.address().port, token, receipts: `Z:${receipts}` });
const [code] = await once(
  spawn(program, args, { stdio: 'inherit', env: { ...process.env, POLLY_REDIS_LAUNCHER } }),
  'exit',
);
await once(listener.close(), 'close');
rmSync(receipts, { recursive: true });
process.exitCode = code ?? 1;
