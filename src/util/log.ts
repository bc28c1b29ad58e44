/** Where progress goes. Results are returned, never logged. */
export interface Log {
  info(message: string): void
  warn(message: string): void
  /** A passing state that the next message replaces. */
  progress(message: string): void
  /** Shown only with --debug. */
  debug(message: string): void
}

/** With the local time of day before it. */
export function stamped(message: string): string {
  return `${new Date().toTimeString().slice(0, 8)} ${message}`
}
