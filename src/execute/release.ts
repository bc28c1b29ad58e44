import type { Change } from '../changes/change.ts'
import { isDeleted } from '../changes/change.ts'
import type { DesiredState, Unit } from '../changes/unit.ts'
import { explain } from '../errors.ts'
import type { Revision } from '../helm/records.ts'
import { readHistory, recordStorage } from '../helm/records.ts'
import type { HelmOutcome, Passage } from '../helm/wrapper/server.ts'
import { about } from '../kube/api-error.ts'
import { objectPath } from '../kube/resource.ts'
import { nameOf } from '../objects/object.ts'
import type { HelmPlan } from '../plan/plan.ts'
import { assertRepaired } from '../plan/repairs.ts'
import { handOverToHelm } from '../releases/hand-over.ts'
import type { Release } from '../releases/release.ts'
import { isRelease } from '../releases/release.ts'
import type { DueRemedy } from '../remedies/catalogue.ts'
import type { Repairs } from '../repair/fix.ts'
import { within } from '../session/signals.ts'
import type { Ledger } from '../state/ledger-format.ts'
import { withRollbackPoint } from '../state/ledger-format.ts'
import type { TouchedRelease } from '../state/rollback-point.ts'
import { withRelease } from '../state/rollback-point.ts'
import { Gate, type GateSetting } from './gate/gate.ts'
import { observe } from './observe.ts'

/** What a sync or a rollback needs of the run that it is part of. */
export interface SyncSetting extends GateSetting {
  onRepairs: (repairs: Repairs) => void
  /** What has really changed. */
  onChanges: (changes: Change[], target?: DesiredState) => void
  /** Carries out a remedy as a step of its own. */
  asStep: (key: string, work: () => Promise<undefined>) => Promise<unknown>
}

/** The writes that one plan calls for around Helm, each made once and as late as it can be. */
export class PlannedWrites {
  readonly plan: HelmPlan
  readonly #setting: SyncSetting
  readonly #pending: Set<DueRemedy>
  readonly #gate: Gate
  /** The paths of the objects that Helm has written, for each release. */
  readonly #written = new Map<Release, string[]>()
  #remedying: Promise<void> = Promise.resolve()

  constructor(setting: SyncSetting, plan: HelmPlan) {
    this.plan = plan
    this.#setting = setting
    this.#pending = new Set(plan.remedies)
    this.#gate = new Gate(setting, plan)
  }

  async handOver(): Promise<void> {
    const { session, onRepairs } = this.#setting
    const target = this.plan.forecast
    const { changes } = target
    const repairs = await handOverToHelm(session, target, changes)
    onRepairs(repairs)
    assertRepaired(repairs)
  }

  /** One after another, since with --sync-concurrency two releases may be waiting for the same remedy. */
  remediesBefore(release: Unit | undefined): Promise<void> {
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

  /** Runs Helm behind the gate, and notes the release's revisions in the ledger before and after. Gives Helm's exit code. */
  async aroundHelm(
    release: Release,
    verb: string,
    work: (passage: Passage) => Promise<HelmOutcome>,
    onSuccess = (ledger: Ledger): Ledger => ledger,
  ): Promise<number> {
    const { session, store, cleanUpSignal } = this.#setting
    const { kube, env } = session
    const { name, namespace } = release
    const { runsHooks, waits, timeout } = release.settings
    const note = async (isInFlight: boolean, more = (ledger: Ledger): Ledger => ledger): Promise<number> => {
      const history = await readHistory(kube, recordStorage(env), release)
      const [before, last] = [revisionOf(history?.current), revisionOf(history?.latest)]
      const touched = { name, namespace, runsHooks, waits, timeout, before, last, isInFlight }
      await store.update(kube, (ledger) =>
        more(withRollbackPoint(ledger, (point) => withRelease(point, touched))),
      )
      return last?.number ?? 0
    }
    // A reinstall that stopped after its uninstall would leave the release absent.
    const isHalfway =
      release.settings.reinstallsIfForbidden && release.action !== 'uninstall' && verb !== 'upgrade'
    this.#gate.assertNothingStopped(release)
    const judge = this.#gate.admit({ release, verb, revisionBefore: await note(true) })
    let hasSucceeded = false
    try {
      const { exitCode, written } = await work({ kube, judge })
      this.#written.set(release, [...(this.#written.get(release) ?? []), ...written])
      hasSucceeded = exitCode === 0 && !this.#gate.hasStopped(release)
      return exitCode
    } finally {
      await within(cleanUpSignal, () => note(false, hasSucceeded ? onSuccess : undefined))
      this.#gate.assertNothingStopped(isHalfway ? release : undefined)
    }
  }

  /** Runs `work` and settles what earlier runs have spared. Then reports what has really changed, whether or not that succeeded. */
  async observing(work: () => Promise<void>): Promise<void> {
    const { session, onChanges } = this.#setting
    const target = this.plan.forecast
    const { changes } = target
    const { passed } = this.#gate
    const report = async (): Promise<void> =>
      onChanges(await observe(session, target, changes, { passed, written: this.#written }), target)
    try {
      await work()
      await this.#settleSpared()
    } catch (error) {
      await report().catch((cause: unknown) => {
        onChanges(passed, target)
        if (!session.signal().aborted)
          session.log.warn(`What else has changed could not be read. ${explain(cause)}`)
      })
      throw error
    }
    await report()
  }

  /** The plan had no blocker, so each is by now rendered again, kept, gone, or free to be deleted. */
  async #settleSpared(): Promise<void> {
    const { session, store } = this.#setting
    for (const change of this.plan.forecast.changes.filter(isDeleted)) {
      const { id, drop, before } = change
      if (drop?.cause !== 'spared' || !isRelease(drop.unit)) continue
      // It may have come to hold data since the plan.
      const judge = this.#gate.admit({ release: drop.unit, verb: 'upgrade', revisionBefore: Infinity })
      const path = objectPath(drop.resource, id)
      if (!(await judge({ method: 'DELETE', path, query: {}, contentType: undefined, body: undefined })))
        await about(nameOf(id), session.kube.delete(drop.resource, id, { uid: before?.metadata.uid }))
    }
    this.#gate.assertNothingStopped()
    await store.update(session.kube, (ledger) => ({ ...ledger, spared: [] }))
  }
}

function revisionOf(revision: Revision | undefined): TouchedRelease['before'] {
  return revision ? { number: revision.number, uid: revision.record.uid } : null
}
