import type { VerifyLimits } from '../health/tracker.ts'
import type { NamespacedName } from '../objects/object.ts'
import type { StepContext } from '../plan/modules/step-context.ts'
import type { EarlyPlan, NoPlan, Plan, PlanRequest } from '../plan/plan.ts'
import type { ApplierSources } from '../repair/next-applier.ts'
import type { RunAim } from '../state/ledger/events.ts'
import type { ShipstepError } from '../util/errors.ts'
import type { TimeLimit } from '../util/signal-scope.ts'

export interface RunLimits {
  stepLimit: TimeLimit
  syncLimit: TimeLimit
  verifyLimits: VerifyLimits
}

/** What the reading phase of a command hands to the tasks. */
export interface Preparation {
  first: Plan | EarlyPlan
  /** Returns the plan that counts, which is the first unless the cluster may have changed. */
  planAgain(): Promise<Plan | NoPlan>
  /** The releases that the run verifies although its plan may lack them, since they are deployed or undone otherwise. */
  unplanned: NamespacedName[]
  /** What the run sets out to do. A rollback has no aim, but a deploy to undo. */
  aim?: Pick<RunAim, 'helmfile' | 'environment' | 'unsynced'>
  /** The run leaves releases of its upgrade for later. */
  isPartial?: boolean
  /** The sync of the work is not needed, since earlier attempts have done it all and nothing has changed since. */
  isSynced?: boolean
  /** Why the run is no success even if all its tasks are. */
  shortfall?: ShipstepError
  /** The versions that a step sees. An `undo` sees those that its step saw. */
  versions: Pick<StepContext, 'from' | 'to'>
  rendered?: ApplierSources['rendered']
  /** The planning options for what a step deploys. Its waivers also hold for the verification. */
  planning: Pick<PlanRequest, 'preview' | 'declared' | 'failOn'> &
    Required<Pick<PlanRequest, 'waivers' | 'ofProject'>>
}
