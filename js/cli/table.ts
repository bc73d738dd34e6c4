// Lays the status of a scope out for a screen.
import type { StatusEntry } from '../scopes/status.js';
import { CONDITIONS, type Condition, conditionOf, detailLines, shareUsed } from './summary.js';
import { counted, formatNumber, padEnd, printable, styled, widthOf } from './text.js';

export interface Screen {
  readonly columns: number;
  /** `Infinity` where the output scrolls or is piped. */
  readonly rows: number;
  readonly listsAllKeys: boolean;
}

const URGENCY = Object.keys(CONDITIONS) as Condition[];
const GAP = '  ';
/** The most of the screen's width that names take. A longer name gets a line to itself: it is never cut. */
const NAME_SHARE = 0.3;
const MIN_DETAIL_WIDTH = 20;

/** Open circuits first, then the limits from the fullest down. */
export function byUrgency(entries: readonly StatusEntry[]): StatusEntry[] {
  const rank = (entry: StatusEntry): number => URGENCY.indexOf(conditionOf(entry));
  const hasKeyTrouble = (entry: StatusEntry): number => Number(entry.refusedKeys.length + entry.pausedKeys.length > 0);
  return entries.toSorted(
    (a, b) => rank(a) - rank(b) || hasKeyTrouble(b) - hasKeyTrouble(a) || shareUsed(b) - shareUsed(a),
  );
}

/** Such as `2 open, 1 full, 40 ok`. */
function tally(entries: readonly StatusEntry[]): string {
  const conditions = entries.map(conditionOf);
  return [...new Set(conditions)]
    .map((condition) => {
      const count = conditions.filter((each) => each === condition).length;
      return `${formatNumber(count)} ${condition === 'override' ? 'overridden' : condition.toLowerCase()}`;
    })
    .join(', ');
}

/** Breaks at spaces, and indents the lines after the first. */
function wrap(text: string, width: number): string[] {
  const [first = '', ...words] = text.split(' ');
  const lines = [first];
  for (const word of words) {
    const longer = `${lines.at(-1)} ${word}`;
    if (widthOf(longer) <= width) lines[lines.length - 1] = longer;
    else lines.push(`  ${word}`);
  }
  return lines;
}

function rowsFilled(lines: readonly string[], columns: number): number {
  return lines.reduce((rows, line) => rows + Math.max(1, Math.ceil(widthOf(line) / columns)), 0);
}

/** The lines of the table, under `title`. `entries` are in the order of `byUrgency`. */
export function drawTable(title: string, entries: readonly StatusEntry[], screen: Screen): string[] {
  const candidates = entries.slice(0, screen.rows);
  const widest = (texts: string[]): number => texts.reduce((most, text) => Math.max(most, widthOf(text)), 0);
  const names = candidates.map(({ name }) => printable(name));
  const nameWidth = widest(['NAME', ...names.filter((name) => widthOf(name) <= screen.columns * NAME_SHARE)]);
  const stateWidth = widest(['STATE', ...candidates.map(conditionOf)]);
  const indent = nameWidth + stateWidth + 2 * GAP.length;
  const detailWidth = Math.max(MIN_DETAIL_WIDTH, screen.columns - indent);

  function drawEntry(entry: StatusEntry): string[] {
    const [name, condition] = [printable(entry.name), conditionOf(entry)];
    const [first, ...others] = detailLines(entry, screen.listsAllKeys).flatMap((line) => wrap(line, detailWidth));
    const fits = widthOf(name) <= nameWidth;
    const state = styled(condition, CONDITIONS[condition]) + ' '.repeat(stateWidth - condition.length);
    return [
      ...(fits ? [] : [name]),
      [padEnd(fits ? name : '', nameWidth), state, first].join(GAP),
      ...others.map((line) => ' '.repeat(indent) + line),
    ];
  }

  const footer = (hidden: readonly StatusEntry[]): string[] => [
    ...wrap(`Not shown: ${tally(hidden)}.`, screen.columns),
    'To see them, add --all, or give part of a name.',
  ];
  const lines = [
    ...wrap(title, screen.columns),
    ...wrap(`${counted(entries.length, 'name')}: ${tally(entries)}`, screen.columns),
    '',
    styled([padEnd('NAME', nameWidth), padEnd('STATE', stateWidth), 'DETAIL'].join(GAP), 'bold'),
  ];
  const footerRows = footer(entries).length;
  let freeRows = screen.rows - rowsFilled(lines, screen.columns);
  for (const [index, entry] of entries.entries()) {
    const drawn = drawEntry(entry);
    freeRows -= rowsFilled(drawn, screen.columns);
    const isLast = index === entries.length - 1;
    if (index > 0 && freeRows < (isLast ? 0 : footerRows)) return [...lines, ...footer(entries.slice(index))];
    for (const line of drawn) lines.push(line);
  }
  return lines;
}
