import type { Discovery } from '../clients/kube/discovery.ts'
import { type BaselineLookup, decodeBaselines, encodeBaseline } from '../health/baseline.ts'
import { type Bystanders, readBystanders, type ShippedCrd } from '../health/bystanders.ts'
import { type Check, checkId, runChecks } from '../health/checks.ts'
import { type Assessment, readHealth } from '../health/snapshot.ts'
import { distinctTargets, type HealthTarget } from '../health/targets.ts'
import { isWorthRetrying } from '../health/verify.ts'
import { WebhookProber } from '../health/webhooks/prober.ts'
import { keyOf, type NamespacedName, namespacedName, parseNamespacedName } from '../objects/object.ts'
import { isUnhealthy } from '../objects/status.ts'
import type { Change } from '../plan/model/change.ts'
import type { EarlyPlan, Plan } from '../plan/plan.ts'
import type { Baseline } from '../state/ledger/baselines.ts'
import { lastDeployOf, releaseOf } from '../state/ledger/deploy.ts'
import type { Session } from '../state/session.ts'
import { union, without } from '../util/lists.ts'
import { awaitAll } from '../util/time.ts'
import {
  childApplicationTargets,
  healthTargetsOfUnit,
  mayBeHeldByFinalizer,
  readHealthTargets,
  shippedCrdsOf,
} from './health-targets.ts'
import type { Journal } from './journal.ts'

export interface BaselineOptions {
  /** A verification is to follow, in this run or in its next phase. */
  isOwed: boolean
  checks: Check[]
  /** The verification's time limit. */
  timeoutMs: number
  isRollback: boolean
}

// During an outage a check may well hang, and its baseline must not hold the rollback up.
const ROLLBACK_CHECK_MS = 10_000

/** Reads how a run's releases stand before its first write. What an earlier attempt has stored is not read again. */
export class RunBaseline {
  /** The releases that the run follows, as `namespace/name`. */
  readonly releases = new Set<string>()
  readonly #session: Session
  readonly #journal: Journal
  readonly #options: BaselineOptions
  /** Whether to look beyond the releases' own objects. A rehearsal has no operators and no webhooks, and runs no check. */
  readonly #looksAround: boolean
  readonly #suspects = new Set<string>()
  readonly #bystanders: Bystanders[] = []
  #decoded: { baselines: Baseline[] | undefined; lookUp: BaselineLookup } | undefined

  constructor(session: Session, journal: Journal, options: BaselineOptions) {
    this.#session = session
    this.#journal = journal
    this.#options = options
    this.#looksAround = options.isOwed && !session.rehearsal
  }

  get lookUp(): BaselineLookup {
    const { baselines } = this.#journal.deploy ?? {}
    if (!this.#decoded || this.#decoded.baselines !== baselines)
      this.#decoded = { baselines, lookUp: decodeBaselines(baselines ?? []) }
    return this.#decoded.lookUp
  }

  get stored(): Baseline[] {
    return this.#journal.deploy?.baselines.filter(({ release }) => this.releases.has(release)) ?? []
  }

  /** The releases that answer for a broken webhook or check: those of this deploy, and of an unsettled earlier one. */
  get suspects(): string[] {
    return [...this.#suspects]
  }

  /** Leaves out a bystander that the baseline lacks, since somebody else has made it in the meantime. */
  get bystanders(): Bystanders {
    return {
      targets: this.#bystanders.flatMap(({ targets }) => targets).filter(({ id }) => this.lookUp(id)),
      gaps: union(...this.#bystanders.map(({ gaps }) => gaps)),
    }
  }

  get checks(): Check[] {
    return this.#looksAround ? this.#options.checks : []
  }

  /**
   * Reads a plan's releases, and the deletions that a finalizer may hold up. A verification also follows the skipped
   * releases, since a deploy may break those too, unless the run `isIdle`. This returns their targets.
   */
  async readOfPlan(plan: Plan | EarlyPlan, isIdle: boolean): Promise<HealthTarget[]> {
    const { units: synced, skipped = [], changes, discovery } = plan
    const followed = plan.depth === 'full' ? plan.followed.changes : []
    const isRetry = this.#journal.deploy?.runs.length !== 1
    const watched = skipped.filter(
      (it) => this.#options.isOwed && (!isIdle || isRetry || this.#isUnsettled(it)),
    )
    const ofWatched = watched.flatMap(healthTargetsOfUnit)
    const own = [...synced.flatMap(healthTargetsOfUnit), ...ofWatched, ...childApplicationTargets(followed)]

    const suspects = [...synced, ...watched.filter((it) => this.#isUnsettled(it))]
    const crds = suspects.flatMap((it) =>
      shippedCrdsOf(
        it,
        it.objects.map(({ manifest }) => manifest),
      ),
    )
    const bystanders = await this.#suspect(suspects, crds, own, discovery)
    const seen = await this.#read([...synced, ...watched], [...bystanders, ...own], {
      leaving: changes.filter(mayBeHeldByFinalizer),
      alwaysRead: watched,
      discovery,
    })
    // An object that is already absent is drift, and is left out.
    const present = new Set(seen.filter(isThere).map(({ id }) => keyOf(id)))
    return ofWatched.filter(({ id }) => present.has(keyOf(id)))
  }

  /** Reads releases by their Helm records, for when no plan has them. */
  async readOfReleases(releases: NamespacedName[]): Promise<void> {
    const reading = this.addRecorded(releases).then(({ own, bystanders }) => [...bystanders, ...own])
    await this.#read(releases, await this.#ifNeeded(reading))
  }

  /** Follows releases by their Helm records, and returns their targets. It reads no baseline. */
  async addRecorded(
    releases: NamespacedName[],
  ): Promise<{ own: HealthTarget[]; bystanders: HealthTarget[] }> {
    if (releases.length === 0) return { own: [], bystanders: [] }
    const { targets, crds, discovery } = await this.#readRecords(releases)
    return { own: targets, bystanders: await this.#suspect(releases, crds, targets, discovery) }
  }

  /** Follows the other releases that the deploy has a baseline of, since it may have broken those. It returns their targets. */
  async addWatched(): Promise<HealthTarget[]> {
    const labels = (this.#journal.deploy?.baselines ?? []).flatMap(({ release, isOwed }) =>
      isOwed && !this.releases.has(release) ? release : [],
    )
    if (labels.length === 0) return []
    for (const label of labels) this.releases.add(label)
    const { targets } = await this.#readRecords(labels.map(parseNamespacedName))
    return targets.filter(({ id }) => this.lookUp(id))
  }

  async #readRecords(
    releases: NamespacedName[],
  ): Promise<{ targets: HealthTarget[]; crds: ShippedCrd[]; discovery: Discovery }> {
    const { ledger } = this.#journal
    const discovery = await this.#session.kube.discover()
    return { ...(await readHealthTargets(this.#session, discovery, releases, ledger)), discovery }
  }

  /** Adds suspects, and returns the bystanders of those that are new. */
  async #suspect(
    releases: NamespacedName[],
    shipped: ShippedCrd[],
    own: HealthTarget[],
    discovery: Discovery,
  ): Promise<HealthTarget[]> {
    const crds = shipped.filter(({ release }) => this.#looksAround && !this.#suspects.has(release))
    for (const label of releases.map(namespacedName)) {
      this.releases.add(label)
      this.#suspects.add(label)
    }
    if (crds.length === 0) return []
    const found = await readBystanders(this.#session, discovery, crds, own)
    this.#bystanders.push(found)
    return found.targets
  }

  /** Whether the release's last deploy has not been found healthy. */
  #isUnsettled(release: NamespacedName): boolean {
    const last = lastDeployOf(this.#journal.ledger.deploys, release)
    return last?.state === 'unfinished' || releaseOf(last, release)?.fault !== undefined
  }

  async #read(
    releases: NamespacedName[],
    targets: HealthTarget[],
    {
      leaving = [],
      alwaysRead = [],
      discovery,
    }: { leaving?: Change[]; alwaysRead?: NamespacedName[]; discovery?: Discovery } = {},
  ): Promise<Assessment[]> {
    const { isOwed } = this.#options
    const labels = releases.map(namespacedName)
    for (const label of labels) this.releases.add(label)
    const fresh = without(
      labels,
      this.stored.map(({ release }) => release),
    )
    const wanted = new Set([...fresh, ...alwaysRead.map(namespacedName)])
    const suspects = fresh.filter((it) => this.#suspects.has(it))
    const due = distinctTargets(targets.filter(({ release }) => wanted.has(release)))
    const assessments = await this.#ifNeeded(this.#readObjects(due, suspects, discovery))

    // Each suspect keeps the checks' baseline, so that it goes with whichever of them a later deploy changes.
    const keepers = suspects.length > 0 ? suspects : fresh.slice(0, 1)
    const unread = this.checks.filter((it) => keepers.length > 0 && !this.lookUp(checkId(it)))
    const ofChecks = await this.#readChecks(unread)
    const baselines = labels.map((release) => {
      const own = assessments.filter((it) => it.release === release)
      return {
        ...baselineOf(release, keepers.includes(release) ? [...ofChecks, ...own] : own, leaving),
        isOwed,
      }
    })
    this.#journal.note({ type: 'baseline-read', baselines })
    return assessments
  }

  /** A check that a rollback has cut short gets no baseline, and so has to pass afterwards. */
  async #readChecks(checks: Check[]): Promise<Assessment[]> {
    const { timeoutMs, isRollback } = this.#options
    if (!isRollback) return runChecks(this.#session, checks, { timeoutMs })
    const hurried = checks.map((it) => ({ ...it, timeoutMs: ROLLBACK_CHECK_MS }))
    return (await runChecks(this.#session, hurried, { timeoutMs })).filter(
      (it) => it.health.cause !== 'timed-out',
    )
  }

  /** A missing baseline matters only if we verify. */
  #ifNeeded<T>(reading: Promise<T[]>): Promise<T[]> {
    return reading.catch((error: unknown) =>
      this.#options.isOwed || !isWorthRetrying(error) ? Promise.reject(error) : [],
    )
  }

  async #readObjects(
    targets: HealthTarget[],
    suspects: string[],
    known: Discovery | undefined,
  ): Promise<Assessment[]> {
    const session = this.#session
    if (targets.length + suspects.length === 0) return []
    const discovery = known ?? (await session.kube.discover())
    const [{ assessments }, webhooks] = await awaitAll([
      readHealth(session, targets, { discovery, countsRestarts: this.#options.isOwed }),
      new WebhookProber(session, discovery, this.#looksAround ? suspects : [], targets).read(),
    ])
    return [...assessments, ...webhooks]
  }
}

function baselineOf(release: string, assessments: Assessment[], leaving: Change[]): Omit<Baseline, 'isOwed'> {
  const objects = assessments.flatMap(({ id, role, health: { status, serving }, fingerprint }) =>
    fingerprint ? { id, role, status, fingerprint, serving } : [],
  )
  // A failed check or bystander need not be the release's own fault, so it never marks its revision as failed.
  const hasFailed = objects.some(
    ({ role, status }) => status === 'failed' && role !== 'probe' && role !== 'bystander',
  )
  const isDamaged = objects.some(({ status }) => isUnhealthy(status))
  return {
    release,
    objects: encodeBaseline(objects),
    leaving: leaving
      .filter(({ removal }) => removal && namespacedName(removal.unit) === release)
      .map(({ id }) => keyOf(id)),
    worst: isDamaged ? (hasFailed ? 'failed' : 'progressing') : undefined,
  }
}

function isThere({ uid, health: { cause } }: Assessment): boolean {
  return cause === 'forbidden' || (uid !== undefined && cause !== 'terminating')
}
