import type { Change } from '../changes/change.ts'
import { handOverToHelm } from '../changes/hand-over.ts'
import { observe } from '../changes/observe.ts'
import type { ReleaseSettings, ReleaseTarget, Target } from '../changes/target.ts'
import { explain } from '../errors.ts'
import type { Revision } from '../helmfile/records.ts'
import { readHistory, recordStorage } from '../helmfile/records.ts'
import type { ReleaseName } from '../helmfile/state.ts'
import type { DueRemedy } from '../remedies/catalogue.ts'
import type { RemedyRun } from '../remedies/remedy.ts'
import type { Repairs } from '../repair/fix.ts'
import { within } from '../session/signals.ts'
import type { Ledger } from '../state/ledger-format.ts'
import { withRollbackPoint } from '../state/ledger-format.ts'
import type { TouchedRelease } from '../state/rollback-point.ts'
import { withRelease } from '../state/rollback-point.ts'
import type { HelmPlan } from './plan.ts'
import { assertRepaired } from './repairs.ts'

/** What a sync or a rollback needs of the run that it is part of. */
export interface SyncSetting extends RemedyRun {
  /** What still stops a write to the ledger or a clean-up, when an interrupt does not. */
  cleanUpSignal: AbortSignal
  onRepairs: (repairs: Repairs) => void
  /** What has really changed. */
  onChanges: (changes: Change[], target?: Target) => void
  /** Carries out a remedy as a step of its own. */
  asStep: (key: string, work: () => Promise<undefined>) => Promise<unknown>
}

/** The writes that one plan calls for around Helm, each made once and as late as it can be. */
export class PlannedWrites {
  readonly plan: HelmPlan
  readonly #setting: SyncSetting
  readonly #pending: Set<DueRemedy>
  #remedying: Promise<void> = Promise.resolve()

  constructor(setting: SyncSetting, plan: HelmPlan) {
    this.plan = plan
    this.#setting = setting
    this.#pending = new Set(plan.remedies)
  }

  async handOver(): Promise<void> {
    const { session, onRepairs } = this.#setting
    const { target, changes } = this.plan.forecast
    const repairs = await handOverToHelm(session, target, changes)
    onRepairs(repairs)
    assertRepaired(repairs)
  }

  /** One after another, since with --sync-concurrency two releases may be waiting for the same remedy. */
  remediesBefore(release: ReleaseTarget | undefined): Promise<void> {
    this.#remedying = this.#remedying.then(async () => {
      for (const due of this.#pending) {
        const { key, remedy, subject } = due
        if (!remedy.before(subject).includes(release)) continue
        this.#pending.delete(due)
        await this.#setting.asStep(key, async () => void (await remedy.carryOut(subject, this.#setting)))
      }
    })
    return this.#remedying
  }

  /** Notes the release's revisions in the ledger, before and after Helm's work. Gives Helm's exit code. */
  async aroundHelm(
    release: ReleaseName & Pick<ReleaseSettings, 'runsHooks' | 'waits' | 'timeout'>,
    work: () => Promise<number>,
    onSuccess = (ledger: Ledger): Ledger => ledger,
  ): Promise<number> {
    const { session, store, cleanUpSignal } = this.#setting
    const { kube, env } = session
    const note = async (isInFlight: boolean, more = (ledger: Ledger): Ledger => ledger): Promise<void> => {
      const history = await readHistory(kube, recordStorage(env), release)
      const touched = {
        ...release,
        before: revisionOf(history?.current),
        last: revisionOf(history?.latest),
        isInFlight,
      }
      await store.update(kube, (ledger) =>
        more(withRollbackPoint(ledger, (point) => withRelease(point, touched))),
      )
    }
    await note(true)
    let exitCode = 1
    try {
      exitCode = await work()
      return exitCode
    } finally {
      await within(cleanUpSignal, () => note(false, exitCode === 0 ? onSuccess : undefined))
    }
  }

  /** Runs `work`, and then reports what has really changed, whether or not it succeeded. */
  async observing(work: () => Promise<void>): Promise<void> {
    const { session, onChanges } = this.#setting
    const { target, changes } = this.plan.forecast
    const report = async (): Promise<void> => onChanges(await observe(session, target, changes), target)
    try {
      await work()
    } catch (error) {
      if (!session.signal().aborted)
        await report().catch((cause: unknown) =>
          session.log.warn(`What has changed could not be read. ${explain(cause)}`),
        )
      throw error
    }
    await report()
  }
}

function revisionOf(revision: Revision | undefined): TouchedRelease['before'] {
  return revision ? { number: revision.number, uid: revision.record.uid } : null
}

export function helmManner({
  name,
  namespace,
  settings,
}: ReleaseTarget): Parameters<PlannedWrites['aroundHelm']>[0] {
  const { runsHooks, waits, timeout } = settings
  return { name, namespace, runsHooks, waits, timeout }
}
