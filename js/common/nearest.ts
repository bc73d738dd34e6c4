// Finds the name that a person probably meant.

/** Longer text is compared by its start, since the work grows with the square of the length. */
const MAX_COMPARED_LENGTH = 100;

/** How many letters must be added, dropped, replaced or swapped with a neighbour to turn `a` into `b`. */
function editDistance(a: string, b: string): number {
  let twoRowsUp: number[] = [];
  let rowAbove = Array.from({ length: b.length + 1 }, (_, column) => column);
  for (let i = 1; i <= a.length; i++) {
    const row = [i];
    for (let j = 1; j <= b.length; j++) {
      const cell = (cells: number[], column: number): number => cells[column] ?? Number.POSITIVE_INFINITY;
      const isSwap = a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1];
      row[j] = Math.min(
        cell(rowAbove, j) + 1,
        cell(row, j - 1) + 1,
        cell(rowAbove, j - 1) + Number(a[i - 1] !== b[j - 1]),
        isSwap ? cell(twoRowsUp, j - 2) + 1 : Number.POSITIVE_INFINITY,
      );
    }
    [twoRowsUp, rowAbove] = [rowAbove, row];
  }
  return rowAbove[b.length] ?? 0;
}

/**
 * The candidate that is most like `written`, whatever its case, or `undefined` if none is close. `paymnets` also finds
 * `payments.breaker`, since a pipeline names its parts so.
 */
export function nearest(written: string, candidates: Iterable<string>): string | undefined {
  const compared = (text: string): string => text.slice(0, MAX_COMPARED_LENGTH).toLowerCase();
  const wanted = compared(written);
  let best: string | undefined;
  let bestDistance = Math.max(1, Math.floor(wanted.length / 3)) + 1;
  for (const candidate of candidates) {
    const name = compared(candidate);
    // The half makes a whole name win over an equally close start of one.
    const distance = Math.min(editDistance(wanted, name), editDistance(wanted, name.slice(0, wanted.length)) + 0.5);
    if (distance < bestDistance) [best, bestDistance] = [candidate, distance];
  }
  return best;
}

/** The sentence that suggests the nearest candidate, with a space before it. It is empty if no candidate is close. */
export function suggestion(written: string, candidates: Iterable<string>): string {
  const meant = nearest(written, candidates);
  return meant === undefined ? '' : ` Did you mean ${JSON.stringify(meant)}?`;
}
