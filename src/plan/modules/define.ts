import type { RemedyName } from '../model/finding.ts'
import type { FindingPattern } from '../rules/waivers.ts'
import type { StepContext } from './step-context.ts'

/** What one version of the platform needs done around its sync. */
export interface Upgrade {
  /** The same version as in the file's name. */
  version: string
  description: string
  /** The deployed versions from which this module may start, as a semver range such as `>=6.2.0`. */
  requires?: string
  /** Makes a rehearsal verify too. A real run does so anyway, unless it has `--no-verify`. */
  verify?: boolean
  /**
   * Built-in fixes. Each is carried out only on a cluster where its finding is present, or for `keep` and `adopt`, its
   * change.
   */
  remedies?: Remedy[]
  /** Steps that run before the sync, in order. */
  pre?: Step[]
  /** Steps that run after the sync, in order. */
  post?: Step[]
}

/** A built-in way past a finding. `kind` is what `kubectl get` takes, or `release` for `repair-record`. */
export type Remedy =
  { do: RemedyName; kind: string; namespace?: string; name: string } | ({ do: 'accept' } & FindingPattern)

/** A step that was cut off runs again, so it must be safe to repeat. */
export interface Step {
  /** The step's name in the ledger. Renaming a step makes an unfinished upgrade run it again. */
  id: string
  run: (context: StepContext) => unknown
  /** Undoes the step in a `shipstep rollback`. It must be safe to repeat too. */
  undo?: (context: StepContext) => unknown
  /** The findings that a `pre` step removes. With `[]`, any blocker stops the run before this step starts. */
  clears?: FindingPattern[]
  /** Lets a plan call the step. Its `kube` writes are then dry runs, and appear as changes. */
  previewable?: boolean
  /** The step is skipped if this gives false. */
  when?: (context: StepContext) => boolean | Promise<boolean>
  /** An Argo CD Application. The step is skipped if it does not exist, and otherwise waits for it first. */
  application?: string
  /** What the pre-flight should ask the API server about. Kinds that the cluster lacks are ignored. */
  permissions?: { verbs: string[]; kinds: string[]; namespace?: string }[]
}

/** Gives a module's default export its type. It is checked when shipstep loads the module. */
export function defineUpgrade(upgrade: Upgrade): Upgrade {
  return upgrade
}
