import { keyOf } from '../objects/object.ts'
import { isUnhealthy } from '../objects/status.ts'
import { makesPods } from './assess.ts'
import type { Health } from './health.ts'
import type { Assessment } from './snapshot.ts'

export interface VerifyLimits {
  /** The time limit, or 0 for none. */
  timeoutMs: number
  /** The quiet period: how long everything has to stay healthy. */
  settleMs: number
  /** For how long the run has neither written nor waited for a workload, if that is known. The quiet period cannot have begun before. */
  idleForMs?: number
}

export type VerificationVerdict = 'passed' | 'failed' | 'timed-out'

/** What the earlier snapshots have shown of one target. */
interface TargetHistory {
  health: Health
  /** When each fault was first seen. */
  faults: Map<string, number>
  /** The last restart count of each container. */
  restarts: Map<string, number>
  /** How often each container has restarted since other workloads finished starting. */
  rises: Map<string, number>
}

const RESTARTS_TOLERATED = 2
// A fault's timer is paused for up to this long while other workloads start, since a Pod often crashes until its
// database is up.
const LONGEST_START_MS = 180_000

/** Whether the object was already unhealthy before the run, was not changed by it, and has not stopped serving since. */
export function isOldDamage({ health, before, fingerprint }: Assessment): boolean {
  return (
    isUnhealthy(health.status) &&
    before !== undefined &&
    isUnhealthy(before.status) &&
    before.fingerprint === fingerprint &&
    !(before.isServing && health.isServing === false)
  )
}

/** Turns a series of health snapshots into a verdict. It does no I/O, and is given the time. */
export class VerificationTracker {
  /** The assessments of the last snapshot. */
  assessments: Assessment[] = []
  readonly #limits: VerifyLimits
  readonly #counts: (assessment: Assessment) => boolean
  readonly #histories = new Map<string, TargetHistory>()
  #quietSince: number | undefined
  #lastStarting = 0

  constructor(limits: VerifyLimits, counts = (assessment: Assessment): boolean => !isOldDamage(assessment)) {
    this.#limits = limits
    this.#counts = counts
  }

  /** The unhealthy objects that keep the verification from passing. */
  get failing(): Assessment[] {
    return this.assessments.filter((it) => isUnhealthy(it.health.status) && this.#counts(it))
  }

  /**
   * Takes the next snapshot, and returns the verdict if there is one yet. `now` is the time since the verification
   * began.
   */
  addSnapshot(snapshot: Assessment[], now: number): VerificationVerdict | undefined {
    const statusesOf = (some: Assessment[]): string =>
      some
        .map(({ id, health }) => `${keyOf(id)} ${health.status === 'unknown'}`)
        .sort()
        .join()
    const isFirst = this.#histories.size === 0
    const earlier = statusesOf(this.assessments)
    this.assessments = snapshot.map((assessment) => ({
      ...assessment,
      health: this.#updateHistory(assessment, now),
    }))
    const { failing } = this
    // Restart the quiet period if an object became readable or unreadable, since a restarted API server briefly forbids
    // everything.
    if (failing.length > 0 || earlier !== statusesOf(this.assessments)) this.#quietSince = undefined
    if (failing.length === 0) {
      this.#quietSince ??= isFirst ? now - this.#quietBefore(now) : now
      // A quiet period may run past the timeout, but it may not keep restarting for ever.
      return this.quietMsLeft(now) <= 0 || this.#isOverdue(now - 2 * this.#limits.settleMs)
        ? 'passed'
        : undefined
    }
    if (failing.some((it) => this.#isStarting(it))) {
      this.#lastStarting = now
      for (const { rises } of this.#histories.values()) rises.clear()
    }
    if (failing.some((it) => this.#hasFailedTooLong(it, now))) return 'failed'
    return this.#isOverdue(now) ? 'timed-out' : undefined
  }

  /** Records that a snapshot could not be read, and returns whether there is time for another. */
  addFailedRead(now: number): boolean {
    this.#quietSince = undefined
    return !this.#isOverdue(now)
  }

  quietMsLeft(now: number): number {
    return this.assessments.length === 0 ? 0 : (this.#quietSince ?? now) + this.#limits.settleMs - now
  }

  /** For how long all has been healthy and untouched at the first snapshot, as while Helm waited for something else. */
  #quietBefore(now: number): number {
    const { idleForMs } = this.#limits
    if (idleForMs === undefined) return 0
    const ages = this.assessments.map((it) =>
      this.#counts(it) && it.health.cause !== 'absent' ? (it.steadyForMs ?? 0) : Infinity,
    )
    return Math.min(idleForMs + now, ...ages)
  }

  #isOverdue(now: number): boolean {
    return this.#limits.timeoutMs > 0 && now >= this.#limits.timeoutMs
  }

  #isStarting({ id, health }: Assessment): boolean {
    const history = this.#histories.get(keyOf(id))
    return (
      makesPods(id) &&
      health.status === 'progressing' &&
      history?.faults.size === 0 &&
      history.restarts.size === 0
    )
  }

  #hasFailedTooLong({ id, health: { faults = [] } }: Assessment, now: number): boolean {
    const history = this.#histories.get(keyOf(id))
    const hasLasted = faults.some(({ source, toleranceMs }) => {
      const since = history?.faults.get(source) ?? now
      return now - Math.max(since, Math.min(this.#lastStarting, since + LONGEST_START_MS)) >= toleranceMs
    })
    return hasLasted || [...(history?.rises.values() ?? [])].some((rises) => rises > RESTARTS_TOLERATED)
  }

  #updateHistory({ id, health: current, restarts }: Assessment, now: number): Health {
    const history = this.#histories.get(keyOf(id))
    const { faults = new Map<string, number>(), rises = new Map<string, number>() } = history ?? {}
    const risen = restarts.filter(
      ({ source, count }) => history && count > (history.restarts.get(source) ?? 0),
    )
    for (const { source } of risen) rises.set(source, (rises.get(source) ?? 0) + 1)
    const health =
      risen[0] && current.status !== 'failed'
        ? { status: 'failed' as const, summary: 'a container has restarted', details: risen[0].details }
        : withEarlierOutcome(history?.health, current)
    if (!isUnhealthy(health.status)) faults.clear()
    for (const { source } of health.faults ?? []) faults.set(source, faults.get(source) ?? now)
    const counts = new Map([
      ...(history?.restarts ?? []),
      ...restarts.map(({ source, count }) => [source, count] as const),
    ])
    this.#histories.set(keyOf(id), { health, faults, rises, restarts: counts })
    return health
  }
}

/**
 * Keeps what an earlier snapshot knew about a Job, since a finished Job may be deleted at once, and a failed one may
 * delete its Pods.
 */
export function withEarlierOutcome(earlier: Health | undefined, now: Health): Health {
  const hasEnded = earlier?.status === 'healthy' || earlier?.status === 'failed'
  if (hasEnded && now.status === 'unknown' && now.cause === 'absent') return earlier
  const isFinal = now.faults?.some(({ toleranceMs }) => toleranceMs === 0)
  return isFinal && !now.details?.length ? { ...now, details: earlier?.details } : now
}
