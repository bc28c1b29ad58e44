/** Where progress goes. Results are returned, never logged. */
export interface Log {
  info(message: string): void
  warn(message: string): void
  /** A passing state that the next message replaces. */
  progress(message: string): void
}
