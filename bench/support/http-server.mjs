// A loopback server in a process of its own, which sends its port to the parent. The argument says which.
import { createServer } from 'node:http';
import express from 'express';
import { rateLimit } from 'express-rate-limit';
import { FixedWindowLimiter } from 'polly-native';
import { createMiddleware } from 'polly-native/http';

const ROOMY = { limit: 1e9, windowMs: 60_000 };
const answer = (_request, response) => response.end('ok');

const handlers = {
  plain: () => answer,
  express: () => express().get('/', answer),
  ours: () =>
    express()
      .use(createMiddleware({ limiter: new FixedWindowLimiter(ROOMY) }))
      .get('/', answer),
  // The same algorithm, and the same two fields.
  'express-rate-limit': () =>
    express()
      .use(rateLimit({ ...ROOMY, standardHeaders: 'draft-8', legacyHeaders: false }))
      .get('/', answer),
};

const server = createServer({ keepAliveTimeout: 0 }, handlers[process.argv[2]]());
server.listen(0, '127.0.0.1', () => process.send(server.address().port));
process.on('disconnect', () => process.exit());
