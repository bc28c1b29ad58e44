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
  syncConcurrency: number
  /** As `helmfile apply` does. */
  runsPreapply?: boolean
  forceConflicts: boolean
  skipCrds: boolean
}
