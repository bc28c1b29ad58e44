import { totalmem } from 'node:os'

/** What the command line says about the helmfile and its sync. */
export interface HelmfileOptions {
  file?: string
  environment?: string
  helmBinary?: string
  /** The context that the user named with --context. */
  kubeContext?: string
  selectors: string[]
  /** The state values as helmfile's flags, such as `--state-values-set=a=b`. */
  stateValues: string[]
  skipDeps: boolean
  includeNeeds: false | 'direct' | 'transitive'
  syncArgs: string[]
  syncConcurrency?: number
  /** The command is `apply`, which syncs releases side by side and runs the `preapply` hooks. */
  isApply?: boolean
  forceConflicts: boolean
  skipCrds: boolean
}

// What Helm and its wrapper take together for a large chart.
const BYTES_OF_A_RELEASE = 256 * 1024 ** 2
const MOST_AT_ONCE = 32

/**
 * How many of the releases are synced at once, or 0 for no limit. Unless told, `apply` takes as many as fit into half of
 * the memory that this machine or its container has.
 */
export function syncConcurrencyOf(
  { options, releases }: { options: HelmfileOptions; releases: unknown[] },
  memory = Math.min(totalmem(), process.constrainedMemory() || Infinity),
): number {
  if (options.syncConcurrency !== undefined || !options.isApply) return options.syncConcurrency ?? 1
  const limit = Math.min(Math.max(1, Math.floor(memory / 2 / BYTES_OF_A_RELEASE)), MOST_AT_ONCE)
  return releases.length <= limit ? 0 : limit
}
