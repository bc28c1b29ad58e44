import { isBuiltIn } from '../objects/kinds.ts'
import { keyOf } from '../objects/object.ts'
import { isUnhealthy } from '../objects/status.ts'
import { cached } from '../util/lazy.ts'
import { makesPods } from './assess.ts'
import { TargetHistory } from './history.ts'
import type { Assessment } from './snapshot.ts'

export interface VerifyLimits {
  /** The time limit, or 0 for none. */
  timeoutMs: number
  /** The quiet period: how long everything has to stay healthy. */
  settleMs: number
  /** For how long the run has neither written nor waited for a workload, if that is known. The quiet period cannot have begun before. */
  idleForMs?: number
  /** Checks follow, so there is a quiet period even if no object has a health. */
  hasChecks?: boolean
}

export type VerificationVerdict = 'passed' | 'failed' | 'timed-out'

// The kubelet brings a new file to a running Pod within this time. Whoever sets a short quiet period waits less.
const DELIVERY = { ms: 90_000, quietPeriods: 3 }

/** Whether the object was already unhealthy before the run, was not changed by it, and has not stopped serving since. */
export function isOldDamage({ health, before, fingerprint }: Assessment): boolean {
  return (
    isUnhealthy(health.status) &&
    before !== undefined &&
    isUnhealthy(before.status) &&
    before.fingerprint === fingerprint &&
    !(before.serving && health.serving === 0)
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
  #lastLook = 0

  constructor(limits: VerifyLimits, counts = (assessment: Assessment): boolean => !isOldDamage(assessment)) {
    this.#limits = limits
    this.#counts = counts
  }

  /** The unhealthy objects that keep the verification from passing. */
  get failing(): Assessment[] {
    return this.assessments.filter(
      (it) => isUnhealthy(it.health.status) && it.health.cause !== 'awaits-workload' && this.#counts(it),
    )
  }

  /** The objects whose containers have yet to show that they stay up. */
  get onProbation(): Assessment[] {
    return this.assessments.filter((it) => this.#probationMsOf(it) > 0)
  }

  /**
   * Takes the next snapshot, and returns the verdict if there is one yet. `now` is the time since the verification
   * began.
   */
  addSnapshot(snapshot: Assessment[], now: number): VerificationVerdict | undefined {
    const statusesOf = (some: Assessment[]): string =>
      some
        .map(({ id, health }) => `${keyOf(id)} ${health.status === 'unknown' && health.cause !== 'routine'}`)
        .sort()
        .join()
    this.#lastLook = now
    const isFirst = this.#histories.size === 0
    const earlier = statusesOf(this.assessments)
    this.assessments = snapshot.map((assessment) => ({
      ...assessment,
      health: this.#historyOf(assessment).add(assessment, now),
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
    this.#excuseWhileStarting(failing, now)
    if (failing.some((it) => this.#historyOf(it).hasFailedTooLong(now))) return 'failed'
    return this.#isOverdue(now) ? 'timed-out' : undefined
  }

  /** Records that a snapshot could not be read, and returns whether there is time for another. */
  addFailedRead(now: number): boolean {
    this.#quietSince = undefined
    return !this.#isOverdue(now)
  }

  quietMsLeft(now: number): number {
    if (this.assessments.length === 0 && !this.#limits.hasChecks) return 0
    const { settleMs, timeoutMs } = this.#limits
    // The timeout cuts a probation short, but not that of what has already failed once.
    const probations = this.onProbation.map((it) =>
      Math.min(
        this.#probationMsOf(it),
        timeoutMs > 0 && !this.#historyOf(it).hasRelapsed ? timeoutMs - now : Infinity,
      ),
    )
    return Math.max((this.#quietSince ?? now) + settleMs - now, ...probations)
  }

  #probationMsOf(assessment: Assessment): number {
    const { settleMs, idleForMs = 0 } = this.#limits
    const { probation, isDeployed, awaitsFiles } = assessment
    if (settleMs === 0 || !probation || !this.#counts(assessment)) return 0
    const history = this.#historyOf(assessment)
    const deliveryMs = Math.min(DELIVERY.ms, DELIVERY.quietPeriods * settleMs)
    return Math.max(
      isDeployed || history.hasRelapsed ? probation.ms : probation.msIfUndisturbed,
      history.recoversAt(2 * settleMs) - this.#lastLook,
      awaitsFiles ? deliveryMs + settleMs - idleForMs - this.#lastLook : 0,
    )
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

  #historyOf({ id }: Assessment): TargetHistory {
    return cached(this.#histories, keyOf(id), () => new TargetHistory())
  }

  /**
   * Holds no fault against an object while another is starting, since a Pod often crashes until its database is up. The
   * other may be waiting for it in turn, so that ends at half the timeout.
   */
  #excuseWhileStarting(failing: Assessment[], now: number): void {
    if (this.#isOverdue(2 * now)) return
    const starting = failing.filter(
      (it) =>
        it.health.status === 'progressing' &&
        (makesPods(it.id) || it.id.kind === 'Pod' || !isBuiltIn(it.id.group)) &&
        !this.#historyOf(it).isCrashing,
    )
    for (const [key, history] of this.#histories)
      if (starting.some(({ id }) => keyOf(id) !== key)) history.excuse(now)
  }
}
