import type { Plan } from '../plan/plan.ts'
import type { Work } from '../plan/tasks/run.ts'
import type { Session } from '../state/session.ts'
import type { RunHealth } from './health.ts'
import type { Journal } from './journal.ts'
import type { Preparation, RunLimits } from './preparation.ts'

/** What the tasks of one run share. In a dry run its session cannot write. */
export interface RunContext extends RunLimits, Preparation {
  session: Session
  work: Work
  journal: Journal
  health: RunHealth
  /** The key that digests a deploy's intent, if it has been read beside the plan. */
  intentKey?: string
  /** The signal for the gate and for clean-ups, which go on after an interrupt and stop only when the lock is lost. */
  cleanUpSignal: AbortSignal
  /** Shows the main plan to whoever is watching. */
  announcePlan(): void
  /** Carries out the plan of a step's `helmfile.sync` or `helm.uninstall`. */
  deploy(run: RunContext, plan: Plan): Promise<void>
}
