// Makes text safe for a terminal. Keys come from a service's callers, who could hide escape sequences in them.

/** Control characters, line separators, lone surrogates, and the invisible marks that reorder or hide text. */
const UNPRINTABLE = /[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu;
/** The characters that fill two columns. */
const WIDE = /[\p{Script=Han}\p{Script=Hiragana}\p{Script=Katakana}\p{Script=Hangul}\p{Emoji_Presentation}]/gu;

const STYLES = { red: '1;31', yellow: '33', bold: '1' };
export type Style = keyof typeof STYLES;

function escapeUnprintable(text: string): string {
  const escapeUnit = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return text.replace(UNPRINTABLE, (character) => character.split('').map(escapeUnit).join(''));
}

/** JSON on one line. */
export function toJson(value: unknown): string {
  return escapeUnprintable(JSON.stringify(value));
}

/** A name or a key as it is, or as a JSON string if it has a space, a quote or anything unprintable. */
export function printable(text: string): string {
  const quoted = toJson(text);
  return /^\S+$/.test(text) && quoted.length === text.length + 2 ? text : quoted;
}

/** An error may quote an argument, and a URL given in the wrong place would bring its password along. */
function withoutPasswords(text: string): string {
  return text.replace(/(?<=\/\/)\S*@/g, '***@').replace(/(?<=[?&]pass(?:word)?=)\S*/gi, '***');
}

export function errorText(error: unknown): string {
  return escapeUnprintable(withoutPasswords(error instanceof Error ? error.message : String(error)));
}

/** The terminal columns that `text` fills. */
export function widthOf(text: string): number {
  return [...text.replace(/\p{Mn}/gu, '').replace(WIDE, '..')].length;
}

export function padEnd(text: string, width: number): string {
  return text + ' '.repeat(Math.max(0, width - widthOf(text)));
}

/** Cuts text that is wider than `width`, and marks the cut. */
export function shorten(text: string, width: number): string {
  if (widthOf(text) <= width) return text;
  const kept = [...text].slice(0, width);
  while (kept.length > 0 && widthOf(kept.join('')) > width - 3) kept.pop();
  return `${kept.join('')}...`;
}

export function formatNumber(value: number): string {
  return Number.isFinite(value) ? value.toLocaleString('en-US', { maximumFractionDigits: 2 }) : 'unlimited';
}

/** Such as `1 key` and `3,000 keys`. */
export function counted(count: number, noun: string): string {
  return `${formatNumber(count)} ${noun}${count === 1 ? '' : 's'}`;
}

/** `hasColors` follows `NO_COLOR` and `TERM`, and exists only on a terminal. */
export function styled(text: string, style: Style | undefined): string {
  return style && process.stdout.hasColors?.() ? `\x1b[${STYLES[style]}m${text}\x1b[0m` : text;
}
