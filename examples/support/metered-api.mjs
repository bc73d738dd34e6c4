// A loopback API that notes each call, and judges its client by sliding windows of its own.
import { once } from 'node:events';
import { createServer } from 'node:http';

export async function startMeteredApi() {
  const calls = [];
  const server = createServer((request, response) => {
    const query = new URLSearchParams(request.url.slice(1));
    calls.push({ at: performance.now(), requests: 1, tokens: Number(query.get('tokens')), pid: query.get('pid') });
    response.end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const spent = (unit, from, ms) =>
    calls.reduce((sum, call) => sum + (call.at >= from && call.at - from < ms ? call[unit] : 0), 0);
  return {
    url: `http://127.0.0.1:${server.address().port}/`,
    firstCall: once(server, 'request'),
    /** Prints each quota's fullest window, and how much of it the first `runMs` used. True if all were kept. */
    report(quotas, runMs) {
      console.log(`${calls.length} calls from ${new Set(calls.map(({ pid }) => pid)).size} processes`);
      const kept = Object.entries(quotas).map(([unit, { limit, windowMs }]) => {
        const peak = Math.max(...calls.map(({ at }) => spent(unit, at, windowMs)));
        const used = spent(unit, calls[0].at, runMs) / ((limit * runMs) / windowMs);
        console.log(`${unit}: at most ${peak} of ${limit} in any ${windowMs} ms, ${(100 * used).toFixed(1)}% used`);
        return peak <= limit;
      });
      return kept.every(Boolean);
    },
    close: () => server.close(),
  };
}
