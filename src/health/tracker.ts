import { keyOf } from '../objects/object.ts'
import { isUnhealthy } from '../objects/status.ts'
import type { Health } from './health.ts'
import { makesPods } from './judge.ts'
import { ABSENT, type Assessment } from './look.ts'

export interface VerifyLimits {
  /** 0 for none. */
  timeoutMs: number
  /** How long all has to stay healthy. */
  settleMs: number
}

export type Verdict = 'passed' | 'failed' | 'timed-out'

/** What the earlier looks have shown of one subject. */
interface Memory {
  health: Health
  /** When each fault was first seen. */
  faults: Map<string, number>
  /** The last count of each container. */
  restarts: Map<string, number>
  /** How often each has restarted since nothing else was starting. */
  rises: Map<string, number>
}

const RESTARTS_FORGIVEN = 2
// A Pod often crashes until its database is up. So while others start, its time does not run.
const LONGEST_START_MS = 180_000

/** It was unhealthy before the change, is no part of it, and has not gone down altogether since. */
export function isOldDamage({ health, before, fingerprint }: Assessment): boolean {
  return (
    isUnhealthy(health.status) &&
    before !== undefined &&
    isUnhealthy(before.status) &&
    before.fingerprint === fingerprint &&
    !(before.isServing && health.isServing === false)
  )
}

/** Turns a series of looks into a verdict. It is told the time, and reads nothing. */
export class Tracker {
  /** As of the last look. */
  assessments: Assessment[] = []
  readonly #limits: VerifyLimits
  readonly #counts: (assessment: Assessment) => boolean
  readonly #memories = new Map<string, Memory>()
  #quietSince: number | undefined
  #lastStarting = 0

  constructor(limits: VerifyLimits, counts = (assessment: Assessment): boolean => !isOldDamage(assessment)) {
    this.#limits = limits
    this.#counts = counts
  }

  /** What keeps it from passing. */
  get open(): Assessment[] {
    return this.assessments.filter((it) => isUnhealthy(it.health.status) && this.#counts(it))
  }

  /** `now` is the time since the verification began. Undefined means that it has to go on. */
  take(look: Assessment[], now: number): Verdict | undefined {
    const statusesOf = (some: Assessment[]): string =>
      some
        .map(({ id, health }) => `${keyOf(id)} ${health.status === 'unknown'}`)
        .sort()
        .join()
    const earlier = statusesOf(this.assessments)
    this.assessments = look.map((assessment) => ({ ...assessment, health: this.#remember(assessment, now) }))
    const { open } = this
    // Just after its start an API server may forbid everything, which must not end a quiet period.
    if (open.length > 0 || earlier !== statusesOf(this.assessments)) this.#quietSince = undefined
    if (open.length === 0) {
      this.#quietSince ??= now
      // A quiet period may end after the timeout, but not start again for ever.
      return this.quietLeft(now) <= 0 || this.#isOverdue(now - 2 * this.#limits.settleMs)
        ? 'passed'
        : undefined
    }
    if (open.some((it) => this.#isStarting(it))) {
      this.#lastStarting = now
      for (const { rises } of this.#memories.values()) rises.clear()
    }
    if (open.some((it) => this.#lasts(it, now))) return 'failed'
    return this.#isOverdue(now) ? 'timed-out' : undefined
  }

  /** After a look that has failed. Gives whether there is time for another. */
  miss(now: number): boolean {
    this.#quietSince = undefined
    return !this.#isOverdue(now)
  }

  quietLeft(now: number): number {
    return this.assessments.length === 0 ? 0 : (this.#quietSince ?? now) + this.#limits.settleMs - now
  }

  #isOverdue(now: number): boolean {
    return this.#limits.timeoutMs > 0 && now >= this.#limits.timeoutMs
  }

  #isStarting({ id, health }: Assessment): boolean {
    const memory = this.#memories.get(keyOf(id))
    return (
      makesPods(id) &&
      health.status === 'progressing' &&
      memory?.faults.size === 0 &&
      memory.restarts.size === 0
    )
  }

  #lasts({ id, health: { faults = [] } }: Assessment, now: number): boolean {
    const memory = this.#memories.get(keyOf(id))
    const hasLasted = faults.some(({ source, patienceMs }) => {
      const since = memory?.faults.get(source) ?? now
      return now - Math.max(since, Math.min(this.#lastStarting, since + LONGEST_START_MS)) >= patienceMs
    })
    return hasLasted || [...(memory?.rises.values() ?? [])].some((rises) => rises > RESTARTS_FORGIVEN)
  }

  #remember({ id, health: current, restarts }: Assessment, now: number): Health {
    const memory = this.#memories.get(keyOf(id))
    const { faults = new Map<string, number>(), rises = new Map<string, number>() } = memory ?? {}
    const risen = restarts.filter(({ source, count }) => memory && count > (memory.restarts.get(source) ?? 0))
    for (const { source } of risen) rises.set(source, (rises.get(source) ?? 0) + 1)
    const health =
      risen[0] && current.status !== 'failed'
        ? { status: 'failed' as const, summary: 'a container has restarted', details: risen[0].details }
        : inHindsight(memory?.health, current)
    if (!isUnhealthy(health.status)) faults.clear()
    for (const { source } of health.faults ?? []) faults.set(source, faults.get(source) ?? now)
    const counts = new Map([
      ...(memory?.restarts ?? []),
      ...restarts.map(({ source, count }) => [source, count] as const),
    ])
    this.#memories.set(keyOf(id), { health, faults, rises, restarts: counts })
    return health
  }
}

/** A Job that has ended may be deleted at once, and one that has failed may have deleted its Pods. */
export function inHindsight(earlier: Health | undefined, now: Health): Health {
  const hasEnded = earlier?.status === 'healthy' || earlier?.status === 'failed'
  if (hasEnded && now.status === 'unknown' && now.summary === ABSENT) return earlier
  const isFinal = now.faults?.some(({ patienceMs }) => patienceMs === 0)
  return isFinal && !now.details?.length ? { ...now, details: earlier?.details } : now
}
