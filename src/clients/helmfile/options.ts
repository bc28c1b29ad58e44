/** What the command line says about the helmfile and its sync. */
export interface HelmfileOptions {
  file?: string
  environment?: string
  helmBinary?: string
  /** As --context names it. */
  kubeContext?: string
  selectors: string[]
  /** As flags for helmfile: `--state-values-set=a=b`. */
  stateValues: string[]
  skipDeps: boolean
  includeNeeds: false | 'direct' | 'transitive'
  syncArgs: string[]
  syncConcurrency?: number
  /** The sync is that of `apply`, which overlaps releases and runs the `preapply` hooks. */
  isApply?: boolean
  forceConflicts: boolean
  skipCrds: boolean
}

/** How many releases are synced at once, or 0 for no limit. */
export function syncConcurrencyOf({ syncConcurrency, isApply }: HelmfileOptions): number {
  return syncConcurrency ?? (isApply ? 0 : 1)
}
