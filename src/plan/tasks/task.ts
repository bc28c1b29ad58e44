import type { Helm } from '../../clients/helm/binary.ts'
import type { Revision } from '../../clients/helm/records.ts'
import type { Project } from '../../clients/helmfile/project.ts'
import type { SyncCommand } from '../../clients/helmfile/sync-command.ts'
import type { Deploy } from '../../state/ledger/deploy.ts'
import type { Step } from '../modules/define.ts'
import type { DueRemedy } from '../remedies/catalogue.ts'
import type { Release } from '../sources/helm/release.ts'
import type { StuckStatefulSet } from '../sources/helm/rollback/stuck-pods.ts'

/** One thing that a run does. */
export type Task = RunTask | DeployTask

interface Common {
  /** The task's name in the ledger and in the report. */
  key: string
  /** The keys of the tasks that have to be done first, in their order. */
  after: string[]
  /** Whether the ledger and the report list it as a step. */
  isRecorded: boolean
}

/** A part of a run that needs no plan. `begin` joins or opens the deploy, and takes the baseline, before a step can write. */
type RunTask = Common &
  (
    | { kind: 'begin' }
    /** Finishes what an earlier run that was cut off has left half done. */
    | { kind: 'recover' }
    /** A module's step, or the undo of the step whose key is `undoes`. `completes` is what an upgrade then has behind it. */
    | { kind: 'step'; step: Step; undoes?: string; completes: string[] }
    /** Brings back the values that a deploy has copied. */
    | { kind: 'copies'; deploy: Deploy; isAfterHelm: boolean }
    /**
     * Plans again if need be, notes the way back, and hands fields over to Helm. The plan's tasks follow it. Those in
     * `leadsTo` are listed as steps from the start. If there are none, its own step lasts until they have all ended.
     */
    | { kind: 'prepare'; leadsTo: string[] }
    /** Reads what the plan's tasks have really changed. */
    | { kind: 'changes' }
    /** Verifies the releases or, if it is not recorded, looks at their health once. */
    | { kind: 'verify' }
    /** Records the version, or that the deploy is finished or rolled back. */
    | { kind: 'finish'; records: 'version' | 'deploy' | 'nothing' }
  )

/** A part of a sync or a rollback. */
export type DeployTask = Common &
  (
    | { kind: 'remedy'; remedy: DueRemedy; release: Release | undefined }
    | { kind: 'crds' }
    /**
     * Runs helmfile, which reaches each `release` task by itself. `serialReason` says why releases may not overlap.
     * There is no command if all are skipped.
     */
    | {
        kind: 'helmfile'
        project: Project
        command: SyncCommand | undefined
        serialReason: string | undefined
      }
    | { kind: 'release'; release: Release }
    /** Saves the record from which a rollback can install the release again. */
    | { kind: 'save-record'; release: Release }
    /** Prepares Helm's records for the `revision` task, which runs `helm rollback` or `helm uninstall`. */
    | { kind: 'records'; release: Release; revision: Revision | undefined }
    | { kind: 'revision'; release: Release; helm: Helm; args: string[]; sets: StuckStatefulSet[] }
    /** Replaces the stuck Pods of releases that an earlier run has already rolled back. */
    | { kind: 'pods'; sets: StuckStatefulSet[] }
    /** Gives adopted objects back to their old owners. */
    | { kind: 'hand-back'; deploy: Deploy }
    /**
     * Deletes the objects whose deletion the gate has stopped in an earlier run, and the user has accepted since. Only a rollback has
     * this task: in a sync, the `helmfile` task does the same.
     */
    | { kind: 'spared' }
  )

export type TaskOf<Kind extends Task['kind']> = Extract<Task, { kind: Kind }>

/** How a task ended, if it did not simply succeed. */
export type TaskOutcome = { status: 'skipped' | 'not-previewed'; note?: string } | undefined

/** Chains the tasks, so that each comes after the one before it. */
export function chainTasks<T extends Task>(tasks: T[]): T[] {
  return tasks.map((task, index) => ({
    ...task,
    after: tasks.slice(Math.max(0, index - 1), index).map(({ key }) => key),
  }))
}
