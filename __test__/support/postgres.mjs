// A real PostgreSQL server, on a Unix socket in a folder of its own.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';

/** PostgreSQL refuses to run as root, so root runs it as this user and group. */
const NOBODY = 65534;

export async function startPostgres() {
  const programs = execFileSync('pg_config', ['--bindir'], { encoding: 'utf8' }).trim();
  const directory = mkdtempSync(join(tmpdir(), 'polly-postgres-'));
  const options = { cwd: directory, ...(process.getuid() === 0 && { uid: NOBODY, gid: NOBODY }) };
  if (options.uid) chownSync(directory, NOBODY, NOBODY);
  execFileSync(join(programs, 'initdb'), ['--auth=trust', '--no-sync', '--locale=C', '-U', 'guide', 'data'], options);
  const server = spawn(join(programs, 'postgres'), ['-D', 'data', '-h', '', '-k', directory], options);
  const log = [];
  for await (const line of createInterface(server.stderr)) {
    if (!line.includes('ready to accept connections')) {
      log.push(line);
      continue;
    }
    server.stderr.resume();
    return {
      url: `postgresql://guide@/postgres?host=${directory}`,
      async stop() {
        server.kill('SIGINT');
        await once(server, 'exit');
        rmSync(directory, { recursive: true });
      },
    };
  }
  throw new Error(`PostgreSQL did not start:\n${log.join('\n')}`);
}
