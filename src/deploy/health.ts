import type { Discovery } from '../clients/kube/discovery.ts'
import type { BaselineLookup } from '../health/baseline.ts'
import { toHealthEntry } from '../health/entry.ts'
import { judge } from '../health/judge.ts'
import { type Assessment, type HealthSnapshot, readHealth } from '../health/snapshot.ts'
import { distinctTargets, type HealthTarget, terminatingTargets } from '../health/targets.ts'
import { isOldDamage } from '../health/tracker.ts'
import {
  forbiddenKindsWarning,
  isWorthRetrying,
  NOT_EXERCISED,
  rehearseRollouts,
  unhealthyError,
} from '../health/verify.ts'
import { describeObject, keyOf, type NamespacedName, parseNamespacedName } from '../objects/object.ts'
import { isUnhealthy } from '../objects/status.ts'
import { acceptFlag, type Finding } from '../plan/model/finding.ts'
import type { EarlyPlan, Plan } from '../plan/plan.ts'
import { withWaivers } from '../plan/rules/waivers.ts'
import type { Work } from '../plan/tasks/run.ts'
import type { TaskOutcome } from '../plan/tasks/task.ts'
import type { Session } from '../state/session.ts'
import { messageWithHint, UnhealthyError } from '../util/errors.ts'
import { union } from '../util/lists.ts'
import { withTimestamp } from '../util/log.ts'
import { listOf } from '../util/text.ts'
import { formatDuration } from '../util/units.ts'
import { eventsOf } from './events.ts'
import { type BaselineOptions, RunBaseline } from './health-baseline.ts'
import { rewrittenFilesOf } from './health-targets.ts'
import type { Journal } from './journal.ts'
import type { Preparation, RunLimits } from './preparation.ts'
import { changesIn, helmCallsIn, isIdleIn } from './report/facts.ts'

type Verified = Preparation & RunLimits & { work: Work }

/** The health of one run's releases: as it was before the first write, and as it is at the end. */
export class RunHealth {
  readonly #session: Session
  readonly #journal: Journal
  readonly #baseline: RunBaseline
  readonly isOwed: boolean
  readonly #targets: HealthTarget[] = []
  readonly #culprits: Assessment[] = []
  /** What the last plan that was carried out has left, until a step runs after it. */
  #deployed: { discovery: Discovery; busyUntil: number | undefined } | undefined

  constructor(session: Session, journal: Journal, options: BaselineOptions) {
    this.#session = session
    this.#journal = journal
    this.#baseline = new RunBaseline(session, journal, options)
    this.isOwed = options.isOwed
  }

  get wasRead(): boolean {
    return eventsOf(this.#journal.events, 'health-read').length > 0
  }

  get before(): BaselineLookup {
    return this.#baseline.lookUp
  }

  async readBaselineOfPlan(plan: Plan | EarlyPlan, { isIdle = false } = {}): Promise<void> {
    this.follow(await this.#baseline.readOfPlan(plan, isIdle))
  }

  readBaselineOfReleases(releases: NamespacedName[]): Promise<void> {
    return this.#baseline.readOfReleases(releases)
  }

  noteDeployed(discovery: Discovery, busyUntil: number | undefined): void {
    this.#deployed = { discovery, busyUntil }
  }

  follow(targets: HealthTarget[]): void {
    this.#targets.push(...targets.filter(({ release }) => this.#baseline.releases.has(release)))
  }

  /** Remembers what Helm was waiting for when it failed, since it may have deleted that or rolled it back by now. */
  addFailureCauses(culprits: Assessment[]): void {
    this.#culprits.push(...culprits)
  }

  /** Reads the health once for the report. It does not wait, and never fails the run. */
  async readOnce(): Promise<void> {
    const { rehearsal } = this.#session
    try {
      this.#addToReport(
        rehearsal ? { assessments: [], forbidden: [] } : await this.#readSnapshot(this.#deployed?.discovery),
      )
    } catch (error) {
      if (!isWorthRetrying(error)) throw error
      this.#addToReport(
        { assessments: [], forbidden: [] },
        { gaps: [`The health could not be read. ${messageWithHint(error)}`] },
      )
    }
  }

  /** Ends a run with its verification, or else with one read. A rehearsal always checks its rollouts. */
  async conclude(run: Verified): Promise<TaskOutcome> {
    const session = this.#session
    const { work, unplanned, isPartial } = run
    if (session.access.mode === 'dry-run') return { status: 'not-previewed' }
    if (!work.sync || work.post.length > 0 || work.undoes?.copies.length) this.#deployed = undefined
    // A version is recorded only once the releases that earlier runs have left unverified are healthy too.
    const { synced = {} } =
      (work.verifies && !isPartial && work.command === 'up' && this.#journal.ledger.partial) || {}
    const unverified = this.#journal.deploy?.baselines.filter(
      ({ release, isOwed }) => isOwed && release in synced && !this.#baseline.releases.has(release),
    )
    const others = [
      ...(work.verifies || work.undoes ? unplanned : []),
      ...(unverified ?? []).map(({ release }) => parseNamespacedName(release)),
    ]
    this.follow((await this.#baseline.addRecorded(others)).own)
    if (work.undoes && work.verifies) this.follow(await this.#baseline.addWatched())
    if (session.rehearsal) return this.#rehearse()
    if (work.verifies && work.sync && this.#baseline.releases.size === 0 && this.#isIdle())
      return { status: 'skipped', note: 'Nothing was deployed. `shipstep verify` judges what is there' }
    return void (await (work.verifies ? this.#verify(run) : this.readOnce()))
  }

  /** Whether this run has changed nothing, and is no retry of one that did. */
  #isIdle(): boolean {
    const { events, deploy } = this.#journal
    return deploy?.runs.length === 1 && isIdleIn(events) && helmCallsIn(events).size === 0
  }

  async #verify({ work, unplanned, verifyLimits, planning }: Verified): Promise<void> {
    const session = this.#session
    const releases = [...this.#baseline.releases]
    const start = performance.now()
    session.log.info(
      withTimestamp(
        `Verifying the health of ${releases.length === 1 ? releases : `${releases.length} releases`}`,
      ),
    )
    const { discovery = await session.kube.discover(), busyUntil } = this.#deployed ?? {}
    const idleForMs = busyUntil ? Date.now() - busyUntil : undefined
    const waivers = [...planning.waivers, ...planning.ofProject.waivers]
    const acceptancesOf = (it: Assessment): Finding[] =>
      withWaivers([findingOf(it)], waivers, discovery).filter(({ cover }) => cover)
    const counts = (it: Assessment): boolean => !isOldDamage(it) && acceptancesOf(it).length === 0
    const { suspects, bystanders, checks } = this.#baseline
    const subject = {
      targets: distinctTargets([...bystanders.targets, ...this.#allTargets()]),
      before: this.before,
      rewritten: rewrittenFilesOf(changesIn(this.#journal.events)),
      discovery,
      expected: work.undoes ? [] : unplanned,
      suspects,
      checks,
    }
    const limits = this.#isIdle() ? { ...verifyLimits, settleMs: 0 } : { ...verifyLimits, idleForMs }
    const verification = await judge(session, subject, limits, counts)
    const hasPassed = verification.verdict === 'passed'
    const damaged = verification.assessments.filter(({ health }) => isUnhealthy(health.status))
    const releasesOf = (some: Assessment[]): string[] =>
      union(some.flatMap(({ release }) => release || suspects))
    this.#journal.note({ type: 'found', findings: damaged.flatMap(acceptancesOf) })
    this.#journal.note({
      type: 'verified',
      hasPassed,
      releases,
      failing: releasesOf(verification.failing),
      damaged: releasesOf(damaged),
    })
    const gaps = [...verification.gaps, ...bystanders.gaps]
    this.#addToReport(verification, { gaps, wasVerified: true })
    session.log.info(
      withTimestamp(
        `The verification ${hasPassed ? 'passed' : 'failed'} after ${formatDuration(performance.now() - start)}`,
      ),
    )
    if (!hasPassed) throw unhealthyError(verification, verifyLimits)
  }

  async #rehearse(): Promise<TaskOutcome> {
    const { assessments, refused, unfinished } = await rehearseRollouts(this.#session, () =>
      this.#readSnapshot(),
    )
    const names = listOf(
      unfinished.map(({ id }) => describeObject(id)),
      3,
    )
    const gaps =
      unfinished.length > 0
        ? [
            `These did not finish rolling out in the copy, so admission has not seen all their Pods: ${names}.`,
          ]
        : []
    this.#addToReport({ assessments, forbidden: [] }, { gaps })
    if (refused.length === 0) return { status: 'skipped', note: NOT_EXERCISED.summary }
    throw new UnhealthyError(
      `Admission refuses a new Pod of ${listOf(refused.map(({ id }) => describeObject(id)))}`,
    )
  }

  #allTargets(): HealthTarget[] {
    return distinctTargets([...terminatingTargets(this.#baseline.stored), ...this.#targets])
  }

  #readSnapshot(discovery?: Discovery): Promise<HealthSnapshot> {
    return readHealth(this.#session, this.#allTargets(), { before: this.before, discovery })
  }

  #addToReport(
    { assessments, forbidden }: HealthSnapshot,
    { gaps = forbiddenKindsWarning(forbidden), wasVerified = false } = {},
  ): void {
    const byKey = new Map(assessments.filter(isWorthReporting).map((it) => [keyOf(it.id), it]))
    for (const culprit of this.#culprits)
      if (!byKey.get(keyOf(culprit.id))?.health.details?.length) byKey.set(keyOf(culprit.id), culprit)
    const health = [...byKey.values()].map((it) => toHealthEntry(it, this.#session.secrets, isOldDamage(it)))
    this.#journal.note({ type: 'health-read', health, gaps, wasVerified })
  }
}

/** Leaves out the bystanders that report no health, since the run has neither deployed nor judged them. */
function isWorthReporting({ role, health: { cause } }: Assessment): boolean {
  return role !== 'bystander' || (cause !== 'no-status' && cause !== 'no-convention')
}

function findingOf({ id, health }: Assessment): Finding {
  const fix = `If that is meant, pass ${acceptFlag('unhealthy', id)}.`
  return {
    rule: 'unhealthy',
    severity: 'error',
    object: id,
    message: health.summary,
    fix,
    isAcceptable: true,
  }
}
