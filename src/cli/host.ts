import type { Terminal } from './terminal.ts'

/** What a command may use of the process that it runs in. */
export interface Host {
  terminal: Terminal
  env: NodeJS.ProcessEnv
  /** This is aborted on an interrupt. */
  signal: AbortSignal
  stdin: () => NodeJS.ReadableStream
}
