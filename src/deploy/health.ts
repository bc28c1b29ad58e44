import type { Discovery } from '../clients/kube/discovery.ts'
import { type BaselineLookup, decodeBaselines, encodeBaseline } from '../health/baseline.ts'
import { toHealthEntry } from '../health/entry.ts'
import { type Assessment, type HealthSnapshot, readHealth } from '../health/snapshot.ts'
import { distinctTargets, type HealthTarget, terminatingTargets } from '../health/targets.ts'
import { isOldDamage } from '../health/tracker.ts'
import { readUndeployed } from '../health/undeployed.ts'
import {
  forbiddenKindsWarning,
  isWorthRetrying,
  NOT_EXERCISED,
  rehearseRollouts,
  unhealthyError,
  verify,
} from '../health/verify.ts'
import {
  describeObject,
  keyOf,
  type NamespacedName,
  namespacedName,
  parseNamespacedName,
} from '../objects/object.ts'
import { isUnhealthy } from '../objects/status.ts'
import type { Change } from '../plan/model/change.ts'
import { acceptFlag, type Finding } from '../plan/model/finding.ts'
import type { EarlyPlan, Plan } from '../plan/plan.ts'
import { withWaivers } from '../plan/rules/waivers.ts'
import type { Work } from '../plan/tasks/run.ts'
import type { TaskOutcome } from '../plan/tasks/task.ts'
import type { Baseline } from '../state/ledger/baselines.ts'
import { lastDeployOf, releaseOf } from '../state/ledger/deploy.ts'
import type { Session } from '../state/session.ts'
import { messageWithHint, UnhealthyError } from '../util/errors.ts'
import { union, without } from '../util/lists.ts'
import { withTimestamp } from '../util/log.ts'
import { listOf } from '../util/text.ts'
import { formatDuration } from '../util/units.ts'
import { eventsOf } from './events.ts'
import {
  childApplicationTargets,
  healthTargetsOfUnit,
  mayBeHeldByFinalizer,
  readHealthTargets,
} from './health-targets.ts'
import type { Journal } from './journal.ts'
import type { Preparation, RunLimits } from './preparation.ts'
import { helmCallsIn, isIdleIn } from './report/facts.ts'

type Verified = Preparation & RunLimits & { work: Work }

/** The health of one run's releases: as it was before the first write, and as it is at the end. */
export class RunHealth {
  readonly #session: Session
  readonly #journal: Journal
  /** A verification is to follow, in this run or in its next phase. */
  readonly isOwed: boolean
  readonly #releases = new Set<string>()
  readonly #targets: HealthTarget[] = []
  readonly #culprits: Assessment[] = []
  /** What the last plan that was carried out has left, until a step runs after it. */
  #deployed: { discovery: Discovery; busyUntil: number | undefined } | undefined
  #decoded: { baselines: Baseline[] | undefined; lookUp: BaselineLookup } | undefined

  constructor(session: Session, journal: Journal, { isOwed }: { isOwed: boolean }) {
    this.#session = session
    this.#journal = journal
    this.isOwed = isOwed
  }

  get wasRead(): boolean {
    return eventsOf(this.#journal.events, 'health-read').length > 0
  }

  get before(): BaselineLookup {
    const { baselines } = this.#journal.deploy ?? {}
    if (!this.#decoded || this.#decoded.baselines !== baselines)
      this.#decoded = { baselines, lookUp: decodeBaselines(baselines ?? []) }
    return this.#decoded.lookUp
  }

  get #baselines(): Baseline[] {
    return this.#journal.deploy?.baselines.filter(({ release }) => this.#releases.has(release)) ?? []
  }

  /**
   * Takes the baseline of a plan's releases, and of the deletions that a finalizer may hold up. A verification also
   * follows the skipped releases, since a deploy may break those too, unless the run `isIdle`.
   */
  async readBaselineOfPlan(plan: Plan | EarlyPlan, { isIdle = false } = {}): Promise<void> {
    const { units: synced, skipped = [], changes } = plan
    const followed = plan.depth === 'full' ? plan.followed.changes : []
    const watched = skipped.filter((it) => this.isOwed && (!isIdle || this.#isInDoubt(it)))
    const ofWatched = watched.flatMap(healthTargetsOfUnit)
    const targets = [
      ...synced.flatMap(healthTargetsOfUnit),
      ...ofWatched,
      ...childApplicationTargets(followed),
    ]
    const seen = await this.#readBaseline([...synced, ...watched], async () => targets, {
      leaving: changes.filter(mayBeHeldByFinalizer),
      alwaysRead: watched,
      discovery: plan.discovery,
    })
    // An object that is already absent is drift, and is left out.
    const present = new Set(seen.filter(isThere).map(({ id }) => keyOf(id)))
    this.follow(ofWatched.filter(({ id }) => present.has(keyOf(id))))
  }

  /** Whether this is a retry, or the release's last deploy has not been found healthy. */
  #isInDoubt(release: NamespacedName): boolean {
    const { deploy, ledger } = this.#journal
    const last = lastDeployOf(ledger.deploys, release)
    return (
      deploy?.runs.length !== 1 ||
      last?.state === 'unfinished' ||
      releaseOf(last, release)?.fault !== undefined
    )
  }

  /** Takes the baseline of releases from their Helm records, for when no plan has them. */
  async readBaselineOfReleases(releases: NamespacedName[]): Promise<void> {
    await this.#readBaseline(releases, () => this.#readTargets(releases))
  }

  noteDeployed(discovery: Discovery, busyUntil: number | undefined): void {
    this.#deployed = { discovery, busyUntil }
  }

  follow(targets: HealthTarget[]): void {
    this.#targets.push(...targets.filter(({ release }) => this.#releases.has(release)))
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
        rehearsal
          ? { assessments: [], forbidden: [] }
          : await this.#readSnapshot(false, this.#deployed?.discovery),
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
      ({ release, isOwed }) => isOwed && release in synced && !this.#releases.has(release),
    )
    const others = [
      ...(work.verifies || work.undoes ? unplanned : []),
      ...(unverified ?? []).map(({ release }) => parseNamespacedName(release)),
    ]
    for (const release of others) this.#releases.add(namespacedName(release))
    this.follow(await this.#readTargets(others))
    if (session.rehearsal) return this.#rehearse()
    if (work.verifies && work.sync && this.#releases.size === 0 && this.#isIdle())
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
    const releases = [...this.#releases]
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
    const verification = await verify(
      session,
      // What something else was to deploy has to be there.
      async () => readUndeployed(session, work.undoes ? [] : unplanned, await this.#readSnapshot(true)),
      this.#isIdle() ? { ...verifyLimits, settleMs: 0 } : { ...verifyLimits, idleForMs },
      counts,
    )
    const hasPassed = verification.verdict === 'passed'
    const damaged = verification.assessments.filter(({ health }) => isUnhealthy(health.status))
    const releasesOf = (some: Assessment[]): string[] => union(some.map(({ release }) => release))
    this.#journal.note({ type: 'found', findings: damaged.flatMap(acceptancesOf) })
    this.#journal.note({
      type: 'verified',
      hasPassed,
      releases,
      failing: releasesOf(verification.failing),
      damaged: releasesOf(damaged),
    })
    this.#addToReport(verification, { wasVerified: true })
    session.log.info(
      withTimestamp(
        `The verification ${hasPassed ? 'passed' : 'failed'} after ${formatDuration(performance.now() - start)}`,
      ),
    )
    if (!hasPassed) throw unhealthyError(verification, verifyLimits)
  }

  async #rehearse(): Promise<TaskOutcome> {
    const { assessments, refused, unfinished } = await rehearseRollouts(this.#session, () =>
      this.#readSnapshot(false),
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

  async #readBaseline(
    releases: NamespacedName[],
    targets: () => Promise<HealthTarget[]>,
    {
      leaving = [],
      alwaysRead = [],
      discovery,
    }: { leaving?: Change[]; alwaysRead?: NamespacedName[]; discovery?: Discovery } = {},
  ): Promise<Assessment[]> {
    const labels = releases.map(namespacedName)
    for (const label of labels) this.#releases.add(label)
    const known = this.#baselines.map(({ release }) => release)
    const lacking = new Set([...without(labels, known), ...alwaysRead.map(namespacedName)])
    const read = async (): Promise<Assessment[]> => {
      const wanted = lacking.size > 0 ? (await targets()).filter(({ release }) => lacking.has(release)) : []
      return (await readHealth(this.#session, distinctTargets(wanted), { discovery })).assessments
    }
    // A missing baseline matters only if we verify.
    const assessments = await read().catch((error: unknown): Promise<never> | Assessment[] =>
      this.isOwed || !isWorthRetrying(error) ? Promise.reject(error) : [],
    )
    const baselines = labels.map((release): Baseline => {
      const objects = assessments.flatMap(({ id, health: { status, isServing }, fingerprint, ...rest }) =>
        fingerprint && rest.release === release ? { id, status, fingerprint, isServing } : [],
      )
      return {
        release,
        isOwed: this.isOwed,
        objects: encodeBaseline(objects),
        leaving: leaving
          .filter(({ removal }) => removal && namespacedName(removal.unit) === release)
          .map(({ id }) => keyOf(id)),
        worst: (['failed', 'progressing'] as const).find((worst) =>
          objects.some(({ status }) => status === worst),
        ),
      }
    })
    this.#journal.note({ type: 'baseline-read', baselines })
    return assessments
  }

  #readTargets(releases: NamespacedName[]): Promise<HealthTarget[]> {
    return readHealthTargets(this.#session, releases, this.#journal.ledger)
  }

  #readSnapshot(countsRestarts: boolean, discovery?: Discovery): Promise<HealthSnapshot> {
    const targets = distinctTargets([...terminatingTargets(this.#baselines), ...this.#targets])
    return readHealth(this.#session, targets, { before: this.before, countsRestarts, discovery })
  }

  #addToReport(
    { assessments, forbidden }: HealthSnapshot,
    { gaps = forbiddenKindsWarning(forbidden), wasVerified = false } = {},
  ): void {
    const byKey = new Map(assessments.map((it) => [keyOf(it.id), it]))
    for (const culprit of this.#culprits)
      if (!byKey.get(keyOf(culprit.id))?.health.details?.length) byKey.set(keyOf(culprit.id), culprit)
    const health = [...byKey.values()].map((it) => toHealthEntry(it, this.#session.secrets, isOldDamage(it)))
    this.#journal.note({ type: 'health-read', health, gaps, wasVerified })
  }
}

function isThere({ uid, health: { cause } }: Assessment): boolean {
  return cause === 'forbidden' || (uid !== undefined && cause !== 'terminating')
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
