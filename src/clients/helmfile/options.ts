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

/** How many releases are synced at once, or 0 for no limit. */
export function syncConcurrencyOf({ syncConcurrency, isApply }: HelmfileOptions): number {
  return syncConcurrency ?? (isApply ? 0 : 1)
}
