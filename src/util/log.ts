/** Where progress goes. Results are returned, never logged. */
export interface Log {
  info(message: string): void
  warn(message: string): void
  /** Shows a status line that the next message replaces. */
  progress(message: string): void
  /** Logs a message that is shown only with --debug. */
  debug(message: string): void
}

/** Prefixes the message with the local time of day. */
export function withTimestamp(message: string): string {
  return `${new Date().toTimeString().slice(0, 8)} ${message}`
}
