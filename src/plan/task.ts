import type { Helm } from '../clients/helm/binary.ts'
import type { Revision } from '../clients/helm/records.ts'
import type { Project } from '../clients/helmfile/project.ts'
import type { SyncCommand } from '../clients/helmfile/sync-command.ts'
import type { RollbackPoint } from '../state/ledger/rollback-point.ts'
import type { Step } from './modules/define.ts'
import type { DueRemedy } from './remedies/catalogue.ts'
import type { Release } from './sources/helm/release.ts'
import type { StuckStatefulSet } from './sources/helm/rollback/stuck-pods.ts'

/** One thing that a run does. */
export type Task = StepTask | DeployTask

interface Common {
  /** Its name in the ledger and in the report. */
  key: string
  /** The keys of the tasks that have to be done first, in their order. */
  after: string[]
  /** Whether the ledger and the report list it as a step. */
  isRecorded: boolean
}

/** A module's step, or the undo of the step whose key is `undoes`. */
export type StepTask = Common & { kind: 'step'; step: Step; undoes?: string }

/** A run ends with this, if it is to wait until what it has deployed works. */
export const VERIFY_KEY = 'verify'

/** A part of a sync or a rollback. */
export type DeployTask = Common &
  (
    | { kind: 'remedy'; remedy: DueRemedy; release: Release | undefined }
    | { kind: 'crds' }
    /** helmfile runs, and comes to each `release` task by itself. `oneAtATime` says why it may not overlap them. It has no command if all are skipped. */
    | { kind: 'helmfile'; project: Project; command: SyncCommand | undefined; oneAtATime: string | undefined }
    | { kind: 'release'; release: Release }
    /** Helm's records are made ready for the `revision` task, in which shipstep has Helm go back. */
    | { kind: 'records'; release: Release; revision: Revision | undefined }
    | { kind: 'revision'; release: Release; helm: Helm; args: string[]; sets: StuckStatefulSet[] }
    /** The stuck Pods of releases that Helm has taken back already are replaced. */
    | { kind: 'pods'; sets: StuckStatefulSet[] }
    /** Adopted objects go back to their old owners. */
    | { kind: 'hand-back'; point: RollbackPoint }
    /** What earlier runs have spared, and is now accepted, is deleted. In a sync, `helmfile` ends with that. */
    | { kind: 'spared' }
  )

export type TaskOf<Kind extends Task['kind']> = Extract<Task, { kind: Kind }>

/** A sync of some releases has a key of its own, so that it never passes for a sync of all. */
export function syncKey(
  version: string | null,
  part: 'prepare' | 'crds' | 'helmfile',
  selectors: string[] = [],
): string {
  const selection = part === 'helmfile' && selectors.length > 0 ? `[${selectors.join(' ')}]` : ''
  return `${version ? `${version}/` : ''}sync/${part}${selection}`
}

export function isHelmfileKey(key: string): boolean {
  return /(^|\/)sync\/helmfile/.test(key)
}

/** Has each come after the one before it. */
export function inTurn<T extends Task>(tasks: T[]): T[] {
  return tasks.map((task, index) => ({
    ...task,
    after: tasks.slice(Math.max(0, index - 1), index).map(({ key }) => key),
  }))
}

export function stepTasks(steps: Pick<StepTask, 'key' | 'step' | 'undoes'>[]): StepTask[] {
  return inTurn(steps.map((it): StepTask => ({ ...it, kind: 'step', after: [], isRecorded: true })))
}
