import { type PolicyEvent, PolicyEventEmitter } from '../common/events.js';
import type { OptionNames } from '../common/misspellings.js';
import { suggestion } from '../common/nearest.js';
import { forwardProxies } from '../common/proxies.js';
import { recordOptions } from '../common/settings.js';
import { invalidOptionMessage, isUnset, readKey, readOptions } from '../common/validation.js';
import type { Policy } from '../execution/types.js';
import { type FileContent, filePathOf, readFileNow, watchFile } from '../platform/config-file.js';
import { emitWarning } from '../platform/index.js';
import { readScope, type Scope } from '../scopes/scope.js';
import { parseJson } from './json.js';
import { KeptParts } from './kept-parts.js';
import { NamedPipeline } from './named-pipeline.js';
import { at, errorAt, isSameConfig, type Pipelines, readConfig } from './read-config.js';
import type { RegistryConfig } from './types.js';

export interface PolicyRegistryOptions {
  /** A JSON file of at most 1 MiB, as a path or a `file:` URL. It is read now, and again whenever it changes. */
  file?: string | { readonly href: string } | undefined;
  /** The settings themselves, in place of `file`. */
  config?: RegistryConfig | undefined;
  /** Shares each pipeline's circuit as `<name>.breaker`, and its limiter as `<name>.limiter`. */
  scope?: Scope | undefined;
}

/** The names of the pipelines that a reload has touched. */
export interface ReloadEventArgs {
  readonly added: readonly string[];
  readonly changed: readonly string[];
  readonly removed: readonly string[];
}

const OPTIONS: OptionNames<PolicyRegistryOptions> = {
  file: ['path', 'filename', 'configFile'],
  config: ['policies', 'pipelines', 'settings'],
  scope: [],
};

interface Entry {
  readonly parts: KeptParts;
  readonly pipeline: NamedPipeline;
  /** Whether `get` has returned the pipeline. */
  isInUse: boolean;
}

/** Work that yields after each pipeline, so that it can be spread over several turns of the event loop. */
type Steps<TResult> = Generator<void, TResult>;

function allAtOnce<TResult>(steps: Steps<TResult>): TResult {
  for (;;) {
    const step = steps.next();
    if (step.done) return step.value;
  }
}

/** Standard pipelines by name, whose settings can change while they run. */
export class PolicyRegistry {
  static {
    forwardProxies(PolicyRegistry);
  }

  readonly #reloads = new PolicyEventEmitter<ReloadEventArgs>();
  /** New settings are in force. */
  readonly onReload: PolicyEvent<ReloadEventArgs> = this.#reloads.subscribe;
  readonly #errors = new PolicyEventEmitter<Error>();
  /** The file was refused, and the old settings stay. With no listener, the error becomes a process warning. */
  readonly onError: PolicyEvent<Error> = this.#errors.subscribe;
  readonly #scope: Scope | undefined;
  /** The pipelines of the settings in force, and those in use that the settings no longer have. */
  readonly #entries = new Map<string, Entry>();
  #settings: Pipelines = new Map();
  readonly #stopWatching: (() => void) | undefined;

  /** Throws if the settings are refused, or the file cannot be read. */
  constructor(options: PolicyRegistryOptions) {
    const { file, config, scope } = readOptions(options);
    recordOptions(this, PolicyRegistry, options, OPTIONS);
    this.#scope = readScope(scope);
    if (isUnset(file) === (config == null)) throw new TypeError('PolicyRegistry needs either file or config');
    if (isUnset(file)) {
      allAtOnce(this.#apply(readConfig(config)));
      return;
    }
    if (typeof file !== 'string' && typeof file.href !== 'string') {
      throw new TypeError(invalidOptionMessage('file', 'a path or a file: URL', file));
    }
    const path = filePathOf(file);
    const bytes = at(path, () => readFileNow(path));
    at(path, () => allAtOnce(this.#apply(readConfig(parseJson(bytes)))));
    this.#stopWatching = watchFile(path, bytes, (content) => this.#reload(path, content));
  }

  /** The pipeline of that name, which is the same object after every reload. An unknown name throws a `RangeError`. */
  get<TResult = unknown>(name: string): Policy<TResult> {
    const key = readKey('name', name) ?? '';
    const entry = this.#entries.get(key);
    if (entry === undefined) {
      const help = suggestion(key, this.#entries.keys());
      throw new RangeError(`The registry has no pipeline named ${JSON.stringify(key.slice(0, 200))}.${help}`);
    }
    entry.isInUse = true;
    return entry.pipeline as Policy<TResult>;
  }

  /** Replaces all the settings, until the next update or change of the file. If it throws, nothing has changed. */
  update(config: RegistryConfig): void {
    this.#reloads.emit(allAtOnce(this.#apply(readConfig(config))));
  }

  /** Stops watching the file. The pipelines go on with their last settings, and the scope stays open. */
  close(): void {
    this.#stopWatching?.();
  }

  *#reload(path: string, content: FileContent): Steps<void> {
    const before = this.#settings;
    try {
      if (!ArrayBuffer.isView(content)) throw new Error(content.message, { cause: content });
      const steps = this.#apply(readConfig(parseJson(content)));
      // An `update` between two steps is newer than this content, and ends its reload.
      while (this.#settings === before) {
        const step = steps.next();
        if (step.done) this.#reloads.emit(step.value);
        else yield;
      }
    } catch (thrown) {
      const error = errorAt(path, thrown);
      if (this.#errors.isObserved) this.#errors.emit(error);
      else emitWarning(`A registry keeps its old settings. ${error.message}`, 'POLLY_CONFIG_REFUSED');
    }
  }

  /** Everything that can fail comes before the last step, which makes all the changes. */
  *#apply(settings: Pipelines): Steps<ReloadEventArgs> {
    const before = this.#settings;
    const touched = [];
    for (const [name, config] of settings) {
      if (isSameConfig(config, before.get(name))) continue;
      const parts = this.#entries.get(name)?.parts ?? new KeptParts(name, this.#scope);
      parts.check(config);
      touched.push({ name, config, parts });
      yield;
    }
    const prepared = [];
    for (const { name, config, parts } of touched) {
      prepared.push({ name, parts, ...parts.prepare(config) });
      yield;
    }
    this.#settings = settings;
    for (const { name, parts, pipeline, commit } of prepared) {
      commit();
      const entry = this.#entries.get(name);
      if (entry !== undefined) NamedPipeline.replace(entry.pipeline, pipeline);
      else this.#entries.set(name, { parts, pipeline: new NamedPipeline(name, pipeline), isInUse: false });
    }
    const removed = [...before.keys()].filter((name) => !settings.has(name));
    for (const name of removed) this.#remove(name);
    const names = touched.map(({ name }) => name);
    return {
      added: names.filter((name) => !before.has(name)),
      changed: names.filter((name) => before.has(name)),
      removed,
    };
  }

  /** A mistake in a file must not fail a running program's calls, so a pipeline that is in use stays. */
  #remove(name: string): void {
    if (!this.#entries.get(name)?.isInUse) {
      this.#entries.delete(name);
      return;
    }
    emitWarning(
      `The pipeline ${JSON.stringify(name)} is in use, but has left its registry's settings. It keeps its last ones.`,
      'POLLY_PIPELINE_REMOVED',
    );
  }
}
