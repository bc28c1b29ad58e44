import type { HealthEntry } from '../../health/entry.ts'
import type { ObjectId } from '../../objects/object.ts'
import type { Blocker, Finding, FindingSummary, RemedyName } from '../../plan/model/finding.ts'
import type { UnusedRemedy } from '../../plan/project-remedies.ts'
import type { ChangeSummary, DriftSummary, HookSummary, ReleaseSummary } from '../../plan/review/summary.ts'
import type { Work } from '../../plan/tasks/run.ts'
import type { Repairs } from '../../repair/results.ts'
import type { CopySummary } from '../../state/copies.ts'
import type { RunRecord, StepRecord } from '../../state/ledger/run-record.ts'

export interface StepReport extends Partial<Omit<StepRecord, 'status'>> {
  key: string
  /** The last four statuses are never in the ledger. `done` means that an earlier run did the step. */
  status: StepRecord['status'] | 'done' | 'pending' | 'previewed' | 'not-previewed'
}

export interface ClusterIdentity {
  context: string
  server: string
  /** The uid of the namespace kube-system, or null if this user may not read it. */
  uid: string | null
}

/** What Helm is asked to do. */
export interface SyncSummary {
  helmVersion: string
  serverSide: boolean
  commands: string[]
  releases: {
    release: string
    /** The action is `skip` if the release is left out because it is unchanged. */
    action: ReleaseSummary['action']
    unchanged: number
    /** For an install: the hooks that run if it is repeated, which makes it an upgrade. */
    retryHooks?: HookSummary[]
  }[]
  /** The names of the CRDs in the charts' `crds/`. */
  crds: string[]
  /** How many objects the API server has passed or refused. */
  previewed: number
  notPreviewed: (ObjectId & { reason: string })[]
  hooks: HookSummary[]
  /** The hooks that will not run, because their releases are skipped. */
  skippedHooks: HookSummary[]
  /** The `preapply` hooks, which only `apply` runs. */
  applyHooks: HookSummary[]
  remedies: { do: RemedyName; kind: string; namespace: string; name: string; effect: string }[]
  /** The declared remedies that find nothing to act on in this cluster. */
  unmatchedRemedies: (UnusedRemedy & { namespace: string })[]
}

/** What a report says of the work as a whole. */
export interface Outline
  extends Pick<Work, 'from' | 'to' | 'records' | 'done' | 'neverRan'>,
    Pick<RunReport, 'outcome' | 'version'> {
  /** The command is `plan` for Applications from files, which shipstep does not deploy. */
  command: Work['command'] | 'plan'
  /** The keys of the steps that were left to do. */
  pending: string[]
}

/** For a report that is about no step and no version. */
export function emptyOutline(command: Outline['command'], outcome: Outline['outcome']): Outline {
  return {
    command,
    outcome,
    from: null,
    to: null,
    version: null,
    records: 'nothing',
    done: [],
    pending: [],
    neverRan: [],
  }
}

/** All that a run did or would do. As JSON, the report of a plan is the plan file. */
export interface RunReport extends Pick<Work, 'from' | 'to' | 'records'> {
  command: Outline['command']
  /** The run's id, or null if it never took the lock. */
  runId: string | null
  dryRun: boolean
  /** `partial` means that the selected releases are synced, and others remain, or that a rollback could not bring all back. */
  outcome: 'partial' | 'up-to-date' | 'planned' | 'blocked' | Exclude<RunRecord['status'], 'running'>
  cluster: ClusterIdentity | null
  /** The deployed version, as the ledger has it now. */
  version: string | null
  steps: StepReport[]
  repairs: Repairs[]
  sync: SyncSummary | null
  releases: ReleaseSummary[]
  /** What a dry run or a blocked run foresees, and otherwise what has really changed. */
  changes: ChangeSummary[]
  unchanged: number
  /** The drift in the skipped releases, which the run leaves as it is. */
  drift: DriftSummary[]
  findings: FindingSummary[]
  blockers: Blocker[]
  /** The deletions that the gate has stopped in this run. */
  spared: { release: string; kind: string; namespace: string; name: string }[]
  /** What this run has saved of the values that it has deleted or overwritten. */
  copies: CopySummary[]
  /** The modules at or below the deployed version that the ledger has no run of. */
  neverRan: string[]
  /** The releases that have yet to be synced before the version is recorded. */
  remaining: string[]
  /** What a rollback does not take back. */
  stays: string[]
  /** The checks of shipstep.yaml that a verification runs. */
  checks: { name: string; command: string }[]
  /** The health at the end of the verification, or else from one read at the end of the run. */
  health: HealthEntry[]
  /** What the health check could not see. */
  healthGaps: string[]
  /** The rollback that followed, under --rollback-on-failure. */
  rollback?: RunReport & { error: string | null }
}

export interface RunResult {
  report: RunReport
  /** The report's findings, with the remedies that they offer. */
  findings: Finding[]
  /** The command that would now undo this run's deploy, if that has changed anything. */
  undoCommand?: string
  /** The error that stopped the run. The blockers of a dry run are only in `findings`. */
  error?: unknown
}
