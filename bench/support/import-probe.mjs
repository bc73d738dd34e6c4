// Loads one package, and prints the time that took and the threads it started (on Linux).
import { readdirSync } from 'node:fs';
import { createRequire } from 'node:module';

const [how, specifier] = process.argv.slice(2);
const load = how === 'require' ? createRequire(import.meta.url) : (name) => import(name);
const countThreads = () => (process.platform === 'linux' ? readdirSync('/proc/self/task').length : 0);

const threadsBefore = countThreads();
const start = performance.now();
await load(specifier);
const ms = performance.now() - start;
console.log(JSON.stringify({ ms, threads: countThreads() - threadsBefore }));
