import type { VerifyLimits } from '../health/tracker.ts'
import type { NamespacedName } from '../objects/object.ts'
import type { StepContext } from '../plan/modules/step-context.ts'
import type { EarlyPlan, NoPlan, Plan, PlanRequest } from '../plan/plan.ts'
import type { Work } from '../plan/tasks/run.ts'
import type { ApplierSources } from '../repair/next-applier.ts'
import type { RunAim } from '../state/ledger/events.ts'
import type { Session } from '../state/session.ts'
import type { ShipstepError } from '../util/errors.ts'
import type { TimeLimit } from '../util/signal-scope.ts'
import type { RunHealth } from './health.ts'
import type { Journal } from './journal.ts'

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
  /** Why the run is no success even if all its tasks are. */
  shortfall?: ShipstepError
  /** The versions that a step sees. An `undo` sees those that its step saw. */
  versions: Pick<StepContext, 'from' | 'to'>
  rendered?: ApplierSources['rendered']
  /** The planning options for what a step deploys. Its waivers also hold for the verification. */
  planning: Pick<PlanRequest, 'preview' | 'declared'> & Required<Pick<PlanRequest, 'waivers' | 'ofProject'>>
}

/** What the tasks of one run share. In a dry run its session cannot write. */
export interface RunContext extends RunLimits, Preparation {
  session: Session
  work: Work
  journal: Journal
  health: RunHealth
  /** The signal for the gate and for clean-ups, which go on after an interrupt and stop only when the lock is lost. */
  cleanUpSignal: AbortSignal
  /** Shows the main plan to whoever is watching. */
  announcePlan(): void
  /** Carries out the plan of a step's `helmfile.sync` or `helm.uninstall`. */
  deploy(run: RunContext, plan: Plan): Promise<void>
}
