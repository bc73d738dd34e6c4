// Reads JSON that a person has edited. `JSON.parse` would keep the last of two equal keys in silence, and names neither
// the line nor the cause of a mistake.

/** Far beyond the deepest setting. The bound keeps a hostile file from filling the stack. */
const MAX_DEPTH = 32;

const SPACE = /[ \t\r\n]*/y;
/** Text in double quotes, or a run of anything but space and punctuation, or one other character. */
const TOKEN = /"[^"\\\r\n]*(?:\\.[^"\\\r\n]*)*"|[^\s"{}[\],:]+|[\s\S]/y;

/** What people write in place of JSON, by the start of the token. */
const MISTAKES: readonly (readonly [RegExp, string])[] = [
  [/^$/, 'The file ends too early, as if it were half written'],
  [/^#|\/\/|\/\*/, 'JSON has no comments'],
  [/^['‘’“”„]/, 'JSON needs straight double quotes (")'],
  [/^"$/, 'This text has no closing quote on its line'],
  [/^Infinity$/, 'JSON needs "Infinity" in double quotes'],
  [/^(<{7}|={7}|>{7})/, 'A merge conflict is not resolved'],
];

/** An invisible character is shown by its number. */
function show(token: string): string {
  const codeOf = (character: string): string =>
    `U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, '0')}`;
  return token.slice(0, 40).replace(/(?! )[\p{C}\p{Z}]/gu, codeOf);
}

class JsonReader {
  readonly #text: string;
  /** The token that is to be read next, which is empty at the end of the text. */
  #token = '';
  #offset = 0;

  constructor(text: string) {
    this.#text = text;
    this.#advance();
  }

  document(): unknown {
    if (this.#token === '') throw new SyntaxError('The file is empty. A file with no pipeline holds {}');
    const value = this.#value(0);
    if (this.#token !== '') this.#expected('the end of the file');
    return value;
  }

  #value(depth: number): unknown {
    if (depth > MAX_DEPTH) this.#fail(`Values are nested more than ${MAX_DEPTH} deep`);
    if (this.#accept('{')) return this.#object(depth + 1);
    if (!this.#accept('[')) return this.#scalar('a value, such as 5000, true or "text"');
    const items: unknown[] = [];
    this.#list(']', () => items.push(this.#value(depth + 1)));
    return items;
  }

  #object(depth: number): object {
    const offsets = new Map<string, number>();
    const entries: [string, unknown][] = [];
    this.#list('}', () => {
      const offset = this.#offset;
      if (!this.#token.startsWith('"')) this.#expected('a name in double quotes');
      const key = this.#scalar('a name') as string;
      const first = offsets.get(key);
      if (first !== undefined) this.#fail(`"${show(key)}" is given twice, first at ${this.#place(first)}`, offset);
      offsets.set(key, offset);
      if (!this.#accept(':')) this.#expected('a colon');
      entries.push([key, this.#value(depth)]);
    });
    return Object.fromEntries(entries);
  }

  #list(end: string, readItem: () => unknown): void {
    while (!this.#accept(end)) {
      readItem();
      if (this.#token === end) continue;
      const commaOffset = this.#offset;
      if (!this.#accept(',')) this.#expected(`a comma or ${end}`);
      if (this.#token === end) this.#fail(`JSON allows no trailing comma before ${end}`, commaOffset);
    }
  }

  #scalar(expected: string): unknown {
    let value: unknown;
    try {
      value = JSON.parse(this.#token);
    } catch {
      if (/^".+"$/s.test(this.#token)) this.#fail('This text has a tab, or a backslash that must be doubled');
      this.#expected(expected);
    }
    this.#advance();
    return value;
  }

  #accept(token: string): boolean {
    if (this.#token !== token) return false;
    this.#advance();
    return true;
  }

  #advance(): void {
    SPACE.lastIndex = this.#offset + this.#token.length;
    SPACE.test(this.#text);
    this.#offset = SPACE.lastIndex;
    TOKEN.lastIndex = this.#offset;
    this.#token = TOKEN.exec(this.#text)?.[0] ?? '';
  }

  #expected(what: string): never {
    const mistake = MISTAKES.find(([pattern]) => pattern.test(this.#token.replace(/^".+/s, 'text')));
    return this.#fail(mistake?.[1] ?? `Expected ${what}, but found ${show(this.#token)}`);
  }

  #fail(cause: string, offset = this.#offset): never {
    throw new SyntaxError(`${this.#place(offset)}: ${cause}`);
  }

  #place(offset: number): string {
    const lines = this.#text.slice(0, offset).split(/\r\n?|\n/);
    return `line ${lines.length}, column ${(lines.at(-1) as string).length + 1}`;
  }
}

/** Drops a byte-order mark. */
function decode(bytes: Uint8Array): string {
  // JSON begins with an ASCII character, of which UTF-16 makes a zero byte, with or without a byte-order mark.
  if (bytes.subarray(0, 4).includes(0)) throw new SyntaxError('The file is UTF-16, or is not text. Save it as UTF-8');
  const text = new TextDecoder().decode(bytes);
  const line = text.split('\n').findIndex((each) => each.includes('\uFFFD')) + 1;
  if (line > 0) throw new SyntaxError(`line ${line}: A character is not valid UTF-8. Save the file as UTF-8`);
  return text;
}

/** Throws a `SyntaxError` that names the place and the cause. */
export function parseJson(bytes: Uint8Array): unknown {
  return new JsonReader(decode(bytes)).document();
}
