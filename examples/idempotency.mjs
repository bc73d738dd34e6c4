// A POST times out after the server has committed it. The client sends it again, and the server writes once.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { CachePolicy, ConstantBackoff, MemoryCacheProvider } from 'polly-native';
import { createFetch } from 'polly-native/http';

const ATTEMPT_TIMEOUT_MS = 500;

const orders = [];

// An attempt that comes while the first is still running joins it, and a later one gets the stored result.
const results = new CachePolicy({
  coalesce: true,
  ttlMs: 24 * 3_600_000,
  provider: new MemoryCacheProvider({ maxEntries: 100_000 }),
});

async function placeOrder({ item }) {
  const order = { id: orders.length + 1, item };
  orders.push(order);
  console.log(`server  committed order ${order.id}, and is slow to answer`);
  await sleep(1.5 * ATTEMPT_TIMEOUT_MS);
  return order;
}

const server = createServer(async (request, response) => {
  const key = request.headers['idempotency-key'];
  if (!key) return response.writeHead(400).end('An Idempotency-Key is required');
  console.log(`server  got a POST with the key ${key}`);
  try {
    const details = await json(request);
    // It is given no signal, so the write goes on when the client hangs up. A real key also names the account.
    const order = await results.execute(() => placeOrder(details), { operationKey: key });
    response.writeHead(201, { 'Content-Type': 'application/json' }).end(JSON.stringify(order));
  } catch {
    response.writeHead(500).end();
  }
});
await once(server.listen(0, '127.0.0.1'), 'listening');

const send = createFetch({
  idempotencyKey: true,
  attemptTimeoutMs: ATTEMPT_TIMEOUT_MS,
  retry: { maxAttempts: 10, backoff: new ConstantBackoff({ delay: 50 }) },
});
send.policy.onSuccess(({ attemptNumber }) => console.log(`client  was answered on attempt ${attemptNumber}`));

const response = await send(`http://127.0.0.1:${server.address().port}/orders`, {
  method: 'POST',
  body: JSON.stringify({ item: 'teapot' }),
});
console.log(`client  got ${response.status} ${await response.text()}`);
console.log(`Orders written: ${orders.length}`);
server.close();
server.closeAllConnections();
