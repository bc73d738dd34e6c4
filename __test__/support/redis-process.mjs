// Starts a server's process. Redis has no build for Windows, so under Wine the Linux side starts it on request.
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';

/** Set by scripts/platforms/redis-launcher.mjs, which describes the protocol. */
export const launcher = process.env.POLLY_REDIS_LAUNCHER && JSON.parse(process.env.POLLY_REDIS_LAUNCHER);

/** The result has a child process's `stdout`, `kill(signal)` and `close` event. */
export function spawnRedis(program, args, directory) {
  if (!launcher) return spawn(program, args, { cwd: directory, stdio: ['ignore', 'pipe', 'inherit'] });
  const socket = connect(launcher.port, '127.0.0.1').setNoDelay();
  const send = (message) => socket.write(`${JSON.stringify(message)}\n`);
  send({ token: launcher.token, args: args.map(toLinux), directory: toLinux(directory) });
  function kill(signal) {
    if (!socket.writable) return false;
    const receipt = join(launcher.receipts, randomUUID());
    send({ signal, receipt: toLinux(receipt) });
    // A test that pauses a server counts on the pause having begun.
    const deadline = performance.now() + 10_000;
    while (signal === 'SIGSTOP' && !existsSync(receipt) && performance.now() < deadline) {
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1);
    }
    return true;
  }
  return Object.assign(socket, { stdout: socket, kill }).on('error', () => {});
}

/** Turns a path on one of Wine's drives into a Linux path, and leaves any other argument as it is. */
function toLinux(argument) {
  const [, drive, path] = /^([A-Z]:)(.*)/.exec(argument) ?? [];
  if (drive === undefined) return String(argument);
  return `${process.env.WINEPREFIX}/dosdevices/${drive.toLowerCase()}${path.replaceAll('\\', '/')}`;
}
