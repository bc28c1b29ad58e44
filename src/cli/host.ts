import type { Rehearsal } from '../state/session.ts'
import type { Terminal } from './terminal.ts'

/** What a command has of the process that it runs in. */
export interface Host {
  terminal: Terminal
  env: NodeJS.ProcessEnv
  /** Aborted on an interrupt. */
  signal: AbortSignal
  stdin: () => NodeJS.ReadableStream
  rehearsal?: Rehearsal
}

/** A command. It gives its exit code. */
export type Run<Flags> = (host: Host, flags: Flags, args: string[]) => Promise<number>
