import type { Repairs } from '../repair/fix.ts'
import { type Blocker, distinct } from '../rules/finding.ts'
import type { StepRecord } from '../state/ledger-format.ts'
import type { SyncPlan } from '../sync/sync.ts'
import type { Plan } from './agenda.ts'

export interface StepReport extends Partial<Omit<StepRecord, 'status'>> {
  key: string
  /** The last four are never in the ledger. `done` means by an earlier run. */
  status: StepRecord['status'] | 'done' | 'pending' | 'previewed' | 'not-previewed'
}

/** All that a run did or would do. It is filled in as the run goes, so that a failure still has one. */
export interface RunReport extends Pick<Plan, 'from' | 'to' | 'records'> {
  /** Null if the run never took the lock. */
  runId: string | null
  dryRun: boolean
  outcome: 'succeeded' | 'up-to-date' | 'planned' | 'blocked' | 'failed' | 'interrupted'
  /** The deployed version, as the ledger has it now. */
  version: string | null
  steps: StepReport[]
  repairs: Repairs[]
  sync: SyncPlan | null
  blockers: Blocker[]
}

export interface RunResult {
  report: RunReport
  /** What stopped it, other than the blockers that a dry run has found. */
  error?: unknown
}

export function addBlockers(report: RunReport, blockers: Blocker[]): void {
  report.blockers = distinct([...report.blockers, ...blockers])
}

export function updateStep(report: RunReport, step: StepReport): void {
  const index = report.steps.findIndex(({ key }) => key === step.key)
  report.steps[index < 0 ? report.steps.length : index] = step
}
