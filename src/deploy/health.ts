import { type BaselineLookup, decodeBaselines, encodeBaseline } from '../health/baseline.ts'
import { toHealthEntry } from '../health/entry.ts'
import { type Assessment, type HealthSnapshot, readHealth } from '../health/snapshot.ts'
import { distinctTargets, type HealthTarget, terminatingTargets } from '../health/targets.ts'
import { isOldDamage, type VerifyLimits } from '../health/tracker.ts'
import { readUndeployed } from '../health/undeployed.ts'
import {
  forbiddenKindsWarning,
  isWorthRetrying,
  NOT_EXERCISED,
  rehearseRollouts,
  unhealthyError,
  verify,
} from '../health/verify.ts'
import { describeObject, keyOf, type NamespacedName, namespacedName } from '../objects/object.ts'
import { isUnhealthy } from '../objects/status.ts'
import type { Change } from '../plan/model/change.ts'
import { acceptFlag, type Finding } from '../plan/model/finding.ts'
import type { EarlyPlan, Plan } from '../plan/plan.ts'
import { type Waiver, withWaivers } from '../plan/rules/waivers.ts'
import { type Baseline, withBaselines } from '../state/ledger/baselines.ts'
import type { Ledger } from '../state/ledger/format.ts'
import type { LedgerStore } from '../state/ledger/store.ts'
import type { Session } from '../state/session.ts'
import { messageWithHint, UnhealthyError } from '../util/errors.ts'
import { withTimestamp } from '../util/log.ts'
import { listOf } from '../util/text.ts'
import { formatDuration } from '../util/units.ts'
import {
  childApplicationTargets,
  healthTargetsOfUnit,
  mayBeHeldByFinalizer,
  readHealthTargets,
} from './health-targets.ts'
import type { ReportBuilder } from './report/builder.ts'
import type { TaskOutcome } from './report/recorder.ts'

/** The health of one run's releases: as it was before the first write, and as it is at the end. */
export class RunHealth {
  readonly #session: Session
  readonly #store: LedgerStore
  readonly #report: ReportBuilder
  /** A verification is to follow, in this run or in its next phase. */
  readonly isOwed: boolean
  readonly #hasOlderBaseline: boolean
  readonly #releases = new Set<string>()
  readonly #targets: HealthTarget[] = []
  readonly #expected: NamespacedName[] = []
  readonly #culprits: Assessment[] = []

  constructor(session: Session, store: LedgerStore, report: ReportBuilder, { isOwed }: { isOwed: boolean }) {
    this.#session = session
    this.#store = store
    this.#report = report
    this.isOwed = isOwed
    this.#hasOlderBaseline = store.ledger.baselines.length > 0
  }

  /** The releases, as `namespace/name`. */
  get releases(): string[] {
    return [...this.#releases]
  }

  get before(): BaselineLookup {
    return decodeBaselines(this.#baselines)
  }

  get #baselines(): Baseline[] {
    return this.#store.ledger.baselines.filter(({ release }) => this.#releases.has(release))
  }

  /** Records the baseline of a plan's releases, and the deletions that a finalizer may hold up. */
  recordBaselineOfPlan(plan: Plan | EarlyPlan): Promise<void> {
    const { units: synced, skipped = [], changes } = plan
    const followed = plan.depth === 'full' ? plan.followed.changes : []
    // Reading the skipped releases takes time, so it is done only if a verification follows.
    const units = this.isOwed ? [...synced, ...skipped] : synced
    const targets = [...units.flatMap(healthTargetsOfUnit), ...childApplicationTargets(followed)]
    return this.#recordBaseline(units, async () => targets, changes.filter(mayBeHeldByFinalizer))
  }

  /** Records the baseline of releases from their Helm records, for when something else deploys them. */
  recordBaselineOfReleases(releases: NamespacedName[]): Promise<void> {
    return this.#recordBaseline(releases, () => this.#readTargets(releases), [])
  }

  follow(targets: HealthTarget[]): void {
    this.#targets.push(...targets.filter(({ release }) => this.#releases.has(release)))
  }

  async followRecords(releases: NamespacedName[]): Promise<void> {
    if (this.#session.access.mode === 'dry-run') return
    for (const release of releases) this.#releases.add(namespacedName(release))
    this.follow(await this.#readTargets(releases))
  }

  /** Makes the verification require that these releases, which this run has not synced, are deployed. */
  expectDeployed(releases: NamespacedName[]): void {
    this.#expected.push(...releases)
  }

  /** Remembers what Helm was waiting for when it failed, since it may have deleted that or rolled it back by now. */
  addFailureCauses(culprits: Assessment[]): void {
    this.#culprits.push(...culprits)
  }

  /** Reads the health once for the report. It does not wait, and never fails the run. */
  async readOnce(): Promise<void> {
    const { rehearsal, access } = this.#session
    if (access.mode === 'dry-run') return
    try {
      this.#addToReport(rehearsal ? { assessments: [], forbidden: [] } : await this.#readSnapshot(false))
    } catch (error) {
      if (!isWorthRetrying(error)) throw error
      this.#addToReport({ assessments: [], forbidden: [] })
      this.#report.healthGaps = [`The health could not be read. ${messageWithHint(error)}`]
    }
  }

  async verify(limits: VerifyLimits, waivers: Waiver[]): Promise<TaskOutcome> {
    const session = this.#session
    if (session.access.mode === 'dry-run') return { status: 'not-previewed' }
    if (session.rehearsal) return this.#rehearse()
    const start = performance.now()
    session.log.info(
      withTimestamp(
        `Verifying the health of ${this.#releases.size === 1 ? this.releases : `${this.#releases.size} releases`}`,
      ),
    )
    const discovery = await session.kube.discover()
    const acceptancesOf = (it: Assessment): Finding[] =>
      withWaivers([findingOf(it)], waivers, discovery).filter(({ cover }) => cover)
    const counts = (it: Assessment): boolean => !isOldDamage(it) && acceptancesOf(it).length === 0
    // Skip the quiet period if this run changed nothing, and no earlier run left a change unverified.
    const isIdle = !this.#hasOlderBaseline && this.#report.isIdle && this.#report.begun.size === 0
    const verification = await verify(
      session,
      async () => readUndeployed(session, this.#expected, await this.#readSnapshot(true)),
      isIdle ? { ...limits, settleMs: 0 } : limits,
      counts,
    )
    this.#report.addFindings(
      verification.assessments.filter(({ health }) => isUnhealthy(health.status)).flatMap(acceptancesOf),
    )
    this.#report.wasVerified = true
    this.#addToReport(verification)
    const hasPassed = verification.verdict === 'passed'
    session.log.info(
      withTimestamp(
        `The verification ${hasPassed ? 'passed' : 'failed'} after ${formatDuration(performance.now() - start)}`,
      ),
    )
    if (hasPassed) return undefined
    throw unhealthyError(verification, limits)
  }

  /** Drops the baselines of this run's releases. One that an earlier run meant to verify stays, unless `evenIfOwed`. */
  withoutBaselines(ledger: Ledger, { evenIfOwed }: { evenIfOwed: boolean }): Ledger {
    const stands = ({ release, isOwed }: Baseline): boolean =>
      !this.#releases.has(release) || (isOwed && !evenIfOwed)
    return { ...ledger, baselines: ledger.baselines.filter(stands) }
  }

  async #rehearse(): Promise<TaskOutcome> {
    const { assessments, refused, unfinished } = await rehearseRollouts(this.#session, () =>
      this.#readSnapshot(false),
    )
    this.#addToReport({ assessments, forbidden: [] })
    if (unfinished.length > 0)
      this.#report.healthGaps = [
        `These did not finish rolling out in the copy, so admission has not seen all their Pods: ${listOf(
          unfinished.map(({ id }) => describeObject(id)),
          3,
        )}.`,
      ]
    if (refused.length === 0) return { status: 'skipped', note: NOT_EXERCISED.summary }
    throw new UnhealthyError(
      `Admission refuses a new Pod of ${listOf(refused.map(({ id }) => describeObject(id)))}`,
    )
  }

  async #recordBaseline(
    releases: NamespacedName[],
    targets: () => Promise<HealthTarget[]>,
    leaving: Change[],
  ): Promise<void> {
    const session = this.#session
    if (session.access.mode === 'dry-run') return
    const labels = releases.map(namespacedName)
    for (const label of labels) this.#releases.add(label)
    const lacking = labels.filter((label) => !this.#baselines.some(({ release }) => release === label))
    const read = async (): Promise<Assessment[]> => {
      const wanted =
        lacking.length > 0 ? (await targets()).filter(({ release }) => lacking.includes(release)) : []
      return (await readHealth(session, distinctTargets(wanted))).assessments
    }
    // A missing baseline matters only if we verify.
    const assessments = await read().catch((error: unknown) =>
      this.isOwed || !isWorthRetrying(error) ? Promise.reject(error) : [],
    )
    const baselines = labels.map((release) => ({
      release,
      isOwed: this.isOwed,
      objects: encodeBaseline(
        assessments.flatMap(({ id, health: { status, isServing }, fingerprint, ...rest }) =>
          fingerprint && rest.release === release ? { id, status, fingerprint, isServing } : [],
        ),
      ),
      leaving: leaving
        .filter(({ removal }) => removal && namespacedName(removal.unit) === release)
        .map(({ id }) => keyOf(id)),
    }))
    await this.#store.update(session.kube, (ledger) => ({
      ...ledger,
      baselines: withBaselines(ledger.baselines, baselines),
    }))
  }

  #readTargets(releases: NamespacedName[]): Promise<HealthTarget[]> {
    return readHealthTargets(this.#session, releases, this.#store.ledger)
  }

  #readSnapshot(countsRestarts: boolean): Promise<HealthSnapshot> {
    const targets = distinctTargets([...terminatingTargets(this.#baselines), ...this.#targets])
    return readHealth(this.#session, targets, { before: this.before, countsRestarts })
  }

  #addToReport({ assessments, forbidden }: HealthSnapshot): void {
    const byKey = new Map(assessments.map((it) => [keyOf(it.id), it]))
    for (const culprit of this.#culprits)
      if (!byKey.get(keyOf(culprit.id))?.health.details?.length) byKey.set(keyOf(culprit.id), culprit)
    this.#report.health = [...byKey.values()].map((it) =>
      toHealthEntry(it, this.#session.secrets, isOldDamage(it)),
    )
    this.#report.healthGaps = forbiddenKindsWarning(forbidden)
  }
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
