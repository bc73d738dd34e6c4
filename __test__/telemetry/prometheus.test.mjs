// Scrapes the real Prometheus exporter over HTTP.
import { PrometheusExporter } from '@opentelemetry/exporter-prometheus';
import { MeterProvider } from '@opentelemetry/sdk-metrics';
import * as polly from 'polly-native';
import { createMiddleware } from 'polly-native/http';
import { instrument } from 'polly-native/telemetry';
import { expect, onTestFinished, test, vi } from 'vitest';
import { serve } from '../support/http-server.mjs';

const perHour = (name, limit) => new polly.FixedWindowLimiter({ name, limit, windowMs: 3_600_000 });

async function startExporter() {
  const exporter = new PrometheusExporter({ preventServerStart: true });
  const meterProvider = new MeterProvider({ readers: [exporter] });
  onTestFinished(() => meterProvider.shutdown());
  const url = await serve((request, response) => exporter.getMetricsRequestHandler(request, response));

  /** One metric's values, by those labels joined with spaces. */
  async function scrape(metric, ...labels) {
    const text = await (await fetch(url)).text();
    const samples = text.matchAll(new RegExp(`^resilience_polly_${metric}\\{(.*)\\} (\\S+)$`, 'gm'));
    const valuesIn = (all) => labels.map((label) => new RegExp(`\\b${label}="(.*?)"`).exec(all)?.[1]).join(' ');
    return Object.fromEntries(Array.from(samples, ([, all, value]) => [valuesIn(all), Number(value)]));
  }

  return { meterProvider, scrape };
}

test('a scrape shows refusals by limiter, whether a policy, a middleware or the program asked', async () => {
  const { meterProvider, scrape } = await startExporter();
  const login = perHour('login', 1);
  const partner = polly.standardPipeline({ limiter: perHour('partner', 1) });
  const tiers = { '/free': perHour('free', 1), '/paid': perHour('paid', 3) };
  const middleware = createMiddleware({ limiter: ({ url }) => tiers[url] });
  for (const [name, target] of Object.entries({ login, partner, middleware }))
    instrument(target, { name, meterProvider });
  const url = await serve((request, response) => middleware(request, response, () => response.end()));

  for (let call = 0; call < 4; call++) {
    login.acquire({ key: 'hunter2' });
    await partner.execute(() => {}).catch(() => {});
    for (const tier of ['free', 'paid']) await fetch(url + tier);
  }
  await login.pause(1000);
  login.acquire();

  expect(await scrape('rate_limiter_refusals_total', 'pipeline_name', 'limiter_name', 'reason')).toEqual({
    'login login limit': 3,
    'login login paused': 1,
    'partner partner limit': 3,
    'middleware free limit': 3,
    'middleware paid limit': 1,
  });
  expect(await scrape('strategy_events_total', 'pipeline_name', 'event_name')).toMatchObject({
    'login admitted': 1,
    'middleware admitted': 4,
  });
});

test('the histograms tell 40 s from 100 s', async () => {
  const { meterProvider, scrape } = await startExporter();
  const policy = new polly.RetryPolicy();
  instrument(policy, { meterProvider });
  vi.useFakeTimers({ toFake: ['Date'] });
  for (const ms of [40_000, 100_000]) await policy.execute(() => vi.setSystemTime(Date.now() + ms));
  vi.useRealTimers();
  for (const metric of ['pipeline_duration_bucket', 'strategy_duration_bucket']) {
    expect(await scrape(metric, 'le')).toMatchObject({ 10000: 0, 30000: 0, 60000: 1, 120000: 2 });
  }
});

test('after the undo, no gauge goes on showing its last value', async () => {
  const { meterProvider, scrape } = await startExporter();
  const [undone, kept] = [new polly.CircuitBreakerPolicy(), new polly.CircuitBreakerPolicy()];
  const undo = instrument(polly.pipeline(undone, new polly.BulkheadPolicy()), { name: 'undone', meterProvider });
  instrument(kept, { name: 'kept', meterProvider });
  const states = () => scrape('circuit_breaker_state', 'pipeline_name', 'circuit_state');
  await undone.isolate();
  expect(await states()).toMatchObject({ 'undone isolated': 1, 'kept isolated': 0 });

  undo();
  await kept.isolate();
  for (let round = 0; round < 2; round++)
    expect(await states()).toMatchObject({ 'undone isolated': 0, 'kept isolated': 1 });
  expect(await scrape('bulkhead_available', 'pipeline_name')).toEqual({ undone: Number.NaN });
});
