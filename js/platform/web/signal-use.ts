/** No web API tells when a signal is used. */
export function watchSignalUse(): boolean {
  return false;
}
