import { PolicyError } from '../common/errors.js';

/** OpenTelemetry's value for whatever is not told apart. */
const OTHER = '_OTHER';

/** The values of an attribute that may come from outside. Only the first few are told apart, so series stay few. */
export class BoundedValues {
  readonly #known = new Set<string>();
  readonly #maxCount: number;
  readonly #maxLength: number;

  constructor(maxCount: number, maxLength: number) {
    this.#maxCount = maxCount;
    this.#maxLength = maxLength;
  }

  of(value: unknown): string {
    if (typeof value !== 'string' || value === '' || value.length > this.#maxLength) return OTHER;
    if (this.#known.size < this.#maxCount) this.#known.add(value);
    return this.#known.has(value) ? value : OTHER;
  }
}

/** Errors' names as attribute values. The package's own are always told apart. */
export class ErrorTypes {
  readonly #others = new BoundedValues(32, 64);

  of(error: unknown): string {
    const name = (error as Error | undefined)?.name;
    return error instanceof PolicyError && name === error.constructor.name ? name : this.#others.of(name);
  }
}
