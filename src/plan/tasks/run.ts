import type { Deploy } from '../../state/ledger/deploy.ts'
import { preKey, ROLLBACK_KEYS, syncKey, VERIFY_KEY } from '../../state/ledger/task-key.ts'
import type { Finding } from '../model/finding.ts'
import type { Step } from '../modules/define.ts'
import type { DeployTask, Task } from './task.ts'

export interface KeyedStep {
  /** The step's key, `version/phase/id`. */
  key: string
  step: Step
  /** For an undo, the key of its step. */
  undoes?: string
}

/** What a command has left to do. The commands differ only in this. */
export interface Work {
  command: 'up' | 'run' | 'sync' | 'rollback'
  from: string | null
  to: string | null
  /** How far the ledger says the upgrade has come, once all this has succeeded. */
  records: 'version' | 'pre' | 'nothing'
  /** The ledger already says what this run would have it say. */
  isUpToDate: boolean
  /** The steps before Helm and after it. A rollback has the undos of the `post` steps first. */
  pre: KeyedStep[]
  post: KeyedStep[]
  /** Whether Helm is to be called, and for which of the helmfile's releases. */
  sync: boolean
  selectors: string[]
  verifies: boolean
  /** The deploy that a rollback undoes. */
  undoes?: Deploy
  /** The run after whose failure the rollback follows. */
  failedRun?: string
  /** The versions of the modules that it runs. */
  modules: string[]
  /** The keys of the steps that an earlier run has completed. */
  done: string[]
  /** The modules that were added below the deployed version, and so never became pending. */
  neverRan: string[]
  /** What is wrong with the work itself, whatever its plan. */
  findings: Finding[]
  /** What else is wrong if a step syncs. */
  findingsOfSync?: Finding[]
  /** The environment that is to replace the one on record, although the run records no version. */
  newEnvironment?: string
}

const UNLISTED = { after: [], isRecorded: false }

/**
 * Lists all the tasks of a run, in their order. `planned` are those of the plan, once the `prepare` task has made it.
 * A run that `isPartial` leaves releases of its upgrade for later.
 */
export function buildRun(
  work: Work,
  { planned = [], isPartial = false }: { planned?: DeployTask[]; isPartial?: boolean } = {},
): Task[] {
  const { pre, post, sync, records, undoes, verifies } = work
  const recover: Task = { kind: 'recover', key: 'recover', ...UNLISTED }
  if (work.isUpToDate) return [recover]

  // Without steps the deploy begins in `prepare`, since it takes the last plan to tell whether this run is a retry.
  const beginsEarly = pre.length + post.length > 0 || !sync || undoes !== undefined
  const copies = (key: string, isAfterHelm: boolean): Task[] =>
    undoes?.copies.length
      ? [{ kind: 'copies', key, after: [], isRecorded: !isAfterHelm, deploy: undoes, isAfterHelm }]
      : []
  const ending = isPartial || records === 'pre' ? 'nothing' : records === 'version' ? 'version' : 'deploy'
  return [
    recover,
    ...(beginsEarly ? [{ kind: 'begin' as const, key: 'begin', ...UNLISTED }] : []),
    ...stepTasks(work, pre),
    ...copies(ROLLBACK_KEYS.copies, false),
    ...(sync ? [...buildSync(planned, syncKeys(work)), ...copies('rollback/copies-again', true)] : []),
    ...stepTasks(work, isPartial ? [] : post),
    { kind: 'verify', key: VERIFY_KEY, after: [], isRecorded: verifies },
    { kind: 'finish', key: 'finish', ...UNLISTED, records: ending },
  ]
}

/** Lists the tasks around a plan's own. `keys` are those under which the ledger lists it, if it is a run's main plan. */
export function buildSync(planned: DeployTask[] = [], [key, ...leadsTo]: string[] = []): Task[] {
  return [
    { kind: 'prepare', key: key ?? 'prepare', after: [], isRecorded: key !== undefined, leadsTo },
    ...planned,
    { kind: 'changes', key: 'changes', ...UNLISTED },
  ]
}

/** The keys of the steps that a report lists even before they begin. */
export function listedKeys(work: Work): string[] {
  return buildRun(work)
    .filter(({ isRecorded }) => isRecorded)
    .flatMap((task) => [task.key, ...(task.kind === 'prepare' ? task.leadsTo : [])])
}

function syncKeys({ undoes, to, selectors }: Work): string[] {
  return undoes
    ? [ROLLBACK_KEYS.releases]
    : (['prepare', 'crds', 'helmfile'] as const).map((part) => syncKey(to, part, selectors))
}

function stepTasks({ command, pre, to }: Work, steps: KeyedStep[]): Task[] {
  return steps.map((it) => ({
    ...it,
    kind: 'step',
    after: [],
    isRecorded: true,
    completes: command === 'up' ? [it.key, ...(it === pre.at(-1) ? [preKey(to)] : [])] : [],
  }))
}
