import { fork } from 'node:child_process';
import { once } from 'node:events';
import { connect } from 'node:net';
import { createFetch } from 'polly-native/http';
import { check, compare, keepInFlight, scaled } from '../harness.mjs';

const CONNECTIONS = 32;
const WARM_UP_REQUESTS = 15_000;
const ROUND_REQUESTS = 3000;
const REQUEST = Buffer.from('GET / HTTP/1.1\r\nHost: localhost\r\n\r\n');
const THROUGHPUT = { unit: 'req/s', higherIsBetter: true };
const WITH_SIGNAL = 'bare `fetch` with `AbortSignal.timeout`';

/** Runs `measure` with the port of each of the named servers. */
async function withServers(names, measure) {
  const children = names.map((name) => fork(new URL('../support/http-server.mjs', import.meta.url), [name]));
  try {
    await measure(await Promise.all(children.map(async (child) => (await once(child, 'message'))[0])));
  } finally {
    for (const child of children) child.disconnect();
  }
}

/** A contender whose figure is requests a second. Before its first round, it warms both ends up. */
function throughput(send) {
  let isWarm = false;
  return async () => {
    if (!isWarm) await send(scaled(WARM_UP_REQUESTS));
    isWarm = true;
    const start = performance.now();
    await send(scaled(ROUND_REQUESTS));
    return (scaled(ROUND_REQUESTS) * 1000) / (performance.now() - start);
  };
}

/** Bare sockets, since any HTTP client would be slower than the server that is being measured. */
function overSockets(port) {
  return (count) => {
    let left = count;
    return keepInFlight(CONNECTIONS, CONNECTIONS, () => {
      const socket = connect(port, '127.0.0.1').setEncoding('latin1');
      const sendNext = () => (left-- > 0 ? socket.write(REQUEST) : socket.end());
      let received = '';
      socket.on('data', (chunk) => {
        received += chunk;
        if (!received.endsWith('\r\n\r\nok') && received.startsWith('HTTP/1.1 200')) return;
        check(received.startsWith('HTTP/1.1 200'));
        received = '';
        sendNext();
      });
      sendNext();
      return once(socket, 'close');
    });
  };
}

function compareServers([ours, peer, unlimited]) {
  const serve = (port) => throughput(overSockets(port));
  const contenders = { ours: serve(ours), 'express-rate-limit': serve(peer), 'no limiter': serve(unlimited) };
  const targets = { 'express-rate-limit': 1 };
  return compare(`Express with a rate limit, ${CONNECTIONS} connections`, contenders, { ...THROUGHPUT, targets });
}

function compareClients([port]) {
  const url = `http://127.0.0.1:${port}/`;
  const through = (send) =>
    throughput((count) =>
      keepInFlight(CONNECTIONS, count, async () => check((await (await send(url)).text()) === 'ok')),
    );
  const contenders = {
    ours: through(createFetch()),
    'bare `fetch`': through(fetch),
    // What any timeout costs, since `fetch` does more work when it is given a signal.
    [WITH_SIGNAL]: through((input) => fetch(input, { signal: AbortSignal.timeout(10_000) })),
  };
  const targets = { 'bare `fetch`': 0.85 };
  return compare(`\`createFetch()\`, ${CONNECTIONS} in flight`, contenders, { ...THROUGHPUT, targets });
}

export default async function run() {
  await withServers(['ours', 'express-rate-limit', 'express'], compareServers);
  await withServers(['plain'], compareClients);
}
