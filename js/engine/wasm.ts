// Drives the WebAssembly build of the engine. src/wasm is the other side.
import type { WasmModule } from '../platform/binaries.js';

/** What the generated classes need from either engine. */
export interface Binding {
  /** Carries the numbers of each call to the engine, and of its answer. */
  readonly operands: Float64Array;
  /** Runs the operation that `operands` holds. */
  readonly run: (...texts: string[]) => void;
  /** The engine's object of that handle lives as long as the returned owner does. */
  readonly own: (handle: number) => object;
}

interface Exports {
  readonly memory: { readonly buffer: ArrayBuffer };
  readonly __stack_pointer: { value: number };
  operand_count(): number;
  operands_address(): number;
  resize_text(units: number): number;
  run(count: number, firstEnd: number, secondEnd: number): number;
  remove(handle: number): void;
  seed(a: number, b: number, c: number, d: number): void;
  recover(): void;
}

declare const WebAssembly: { Instance: new (module: WasmModule) => { exports: Exports } };

/** The usual size of the text buffer. Longer texts get a larger one for the length of their call. */
const TEXT_UNITS = 2048;

function randomSeed(): [number, number, number, number] {
  const word = (): number => {
    try {
      return crypto.getRandomValues(new Uint32Array(1))[0] as number;
    } catch {
      // workerd refuses `getRandomValues` while a worker starts.
      return Math.random() * 2 ** 32;
    }
  };
  return [word(), word(), word(), word()];
}

class WasmEngine {
  /** Growing the module's memory detaches every view of it, so this array is outside, and is copied in and out. */
  readonly operands: Float64Array;
  readonly #exports: Exports;
  readonly #stackStart: number;
  #textAddress = 0;
  #textUnits = 0;
  #operandsView = new Float64Array();
  #textView = new Uint16Array();

  constructor(module: WasmModule, operands: Float64Array | undefined) {
    this.#exports = new WebAssembly.Instance(module).exports;
    this.#stackStart = this.#exports.__stack_pointer.value;
    this.#exports.seed(...randomSeed());
    this.operands = operands ?? new Float64Array(this.#exports.operand_count());
    this.#resizeText(TEXT_UNITS);
  }

  readonly run = (first?: string, second?: string): void => {
    const count = first === undefined ? 0 : second === undefined ? 1 : 2;
    const firstEnd = first === undefined ? 0 : lengthOf(first);
    const secondEnd = firstEnd + (second === undefined ? 0 : lengthOf(second));
    if (secondEnd > this.#textUnits) this.#resizeText(secondEnd);
    this.#renewDetachedViews();
    if (first !== undefined) writeText(this.#textView, 0, first);
    if (second !== undefined) writeText(this.#textView, firstEnd, second);
    this.#operandsView.set(this.operands);
    try {
      const messageUnits = this.#runInModule(count, firstEnd, secondEnd);
      this.#renewDetachedViews();
      if (messageUnits >= 0) {
        throw new Error(String.fromCharCode(...this.#textView.subarray(0, Math.min(messageUnits, TEXT_UNITS))));
      }
      this.operands.set(this.#operandsView);
    } finally {
      if (this.#textUnits > TEXT_UNITS) this.#resizeText(TEXT_UNITS);
    }
  };

  readonly remove = (handle: number): void => this.#exports.remove(handle);

  #runInModule(count: number, firstEnd: number, secondEnd: number): number {
    try {
      return this.#exports.run(count, firstEnd, secondEnd);
    } catch (cause) {
      // A panic, a full memory or a full call stack leaves the module without unwinding.
      this.#exports.__stack_pointer.value = this.#stackStart;
      this.#exports.recover();
      throw new Error(`The WebAssembly engine failed, and may be out of memory (${cause})`, { cause });
    }
  }

  #resizeText(units: number): void {
    const address = this.#exports.resize_text(units) >>> 0;
    if (address === 0) throw new Error(`The WebAssembly engine has no room for a text of ${units} characters`);
    this.#textAddress = address;
    this.#textUnits = units;
    this.#makeViews();
  }

  #renewDetachedViews(): void {
    if (this.#operandsView.length === 0) this.#makeViews();
  }

  #makeViews(): void {
    const { buffer } = this.#exports.memory;
    this.#operandsView = new Float64Array(buffer, this.#exports.operands_address(), this.operands.length);
    this.#textView = new Uint16Array(buffer, this.#textAddress, this.#textUnits);
  }
}

function lengthOf(text: string): number {
  if (typeof text !== 'string') throw new Error(`The engine takes a string, not a value of type ${typeof text}`);
  return text.length;
}

function writeText(buffer: Uint16Array, start: number, text: string): void {
  for (let index = 0; index < text.length; index++) buffer[start + index] = text.charCodeAt(index);
}

/** A second module is given the operands of the first. */
export function bindWasm(module: WasmModule, sharedOperands?: Float64Array): Binding {
  const { operands, run, remove } = new WasmEngine(module, sharedOperands);
  const collected = new FinalizationRegistry(remove);
  function own(handle: number): object {
    const owner = {};
    collected.register(owner, handle);
    return owner;
  }
  return { operands, run, own };
}
