/** Only scopes use it, and this build has none that is shared. */
export function startRealTimer(callback: () => void, ms: number): void {
  setTimeout(callback, ms);
}

export function nextRealTurn(): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve));
}
