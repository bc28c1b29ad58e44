import type { StepContext } from './step-context.ts'

/** What one version of the platform needs done around its sync. */
export interface Upgrade {
  /** The same version as in the file's name. */
  version: string
  description: string
  /** Steps that run before the sync, in order. */
  pre?: Step[]
  /** Steps that run after it. */
  post?: Step[]
}

/** A step that was cut off runs again, so it must be safe to repeat. */
export interface Step {
  /** Its name in the ledger. Renaming a step makes an unfinished upgrade run it again. */
  id: string
  run: (context: StepContext) => unknown
  /** Lets `--dry-run` call it, with clients that cannot write. */
  previewable?: boolean
  /** The step is skipped if this gives false. */
  when?: (context: StepContext) => boolean | Promise<boolean>
  /** An Argo CD Application. The step is skipped if it does not exist, and otherwise waits for it first. */
  application?: string
  /** What the pre-flight should ask the API server about. Kinds that the cluster lacks are passed over. */
  permissions?: { verbs: string[]; kinds: string[]; namespace?: string }[]
}

/** Gives a module's default export its type. It is checked when shipstep loads the module. */
export function defineUpgrade(upgrade: Upgrade): Upgrade {
  return upgrade
}
