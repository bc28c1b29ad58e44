/** No operator answers in a sandbox, and all else is quick there. So a wait that takes longer will not end. */
export const REHEARSAL_WAIT_MS = 20_000

/** What sets a run on a copy apart. */
export interface Rehearsal {
  allowsCommands: boolean
  hasControllers: boolean
  /** How to reach the cluster that was copied, for fixes that are read once the copy has gone. */
  liveKubectl?: string[]
  /** The commands that were not run, since they could touch the outside world. */
  withheld: string[]
  /** The kinds that could not be listed, to see whether any of their objects has gone. */
  uncompared: string[]
  /** The keys of the steps that were skipped for want of their Application. */
  lackingApplication: string[]
}
