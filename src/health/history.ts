import { isUnhealthy } from '../objects/status.ts'
import type { Health } from './health.ts'
import { OUTLASTS, type RestartCounter } from './kinds/restarts.ts'
import type { Assessment } from './snapshot.ts'

const RESTARTS_TOLERATED = 2

interface Count {
  last: number
  /** By how much it has risen during the verification. */
  risen: number
  /** By how much it has risen since the last excuse. */
  unexcused: number
}

/** What the snapshots of one verification have shown of one object. Its times are from that verification's start. */
export class TargetHistory {
  #health: Health | undefined
  /** When each fault was first seen. */
  readonly #faults = new Map<string, number>()
  readonly #counts = new Map<string, Count>()
  #excusedUntil = 0
  #healthySince: number | undefined
  /** The longest that the object was healthy before a Pod lost its readiness, if one has. */
  #longestSpellMs: number | undefined

  /** Whether the object has restarted too often to count as starting. */
  get isCrashing(): boolean {
    return [...this.#counts.values()].some(({ risen }) => risen >= RESTARTS_TOLERATED)
  }

  /** Whether a container has restarted, or a Pod that the run has deployed has lost its readiness. */
  get hasRelapsed(): boolean {
    return this.#longestSpellMs !== undefined || [...this.#counts.values()].some(({ risen }) => risen > 0)
  }

  /** Returns when an object that has relapsed will have stayed healthy for `leastMs`, and for longer than it has before. */
  recoversAt(leastMs: number): number {
    const spellMs = Math.max(leastMs, OUTLASTS * (this.#longestSpellMs ?? 0))
    return this.hasRelapsed ? (this.#healthySince ?? 0) + spellMs : 0
  }

  /** Takes the next assessment, and returns its health in the light of the earlier ones. */
  add({ health: seen, restarts, isDeployed }: Assessment, now: number): Health {
    const [risen] = restarts.filter((counter) => this.#noteCount(counter))
    const health: Health =
      risen && seen.status !== 'failed'
        ? { ...risen.describe(), status: 'failed' }
        : withEarlierOutcome(this.#health, seen)
    const isHealthy = !isUnhealthy(health.status)
    // A Pod that has just been added or replaced is no relapse, and is not yet running when it is first seen.
    if (isDeployed && health.cause === 'not-ready' && this.#healthySince !== undefined)
      this.#longestSpellMs = Math.max(this.#longestSpellMs ?? 0, now - this.#healthySince)
    this.#healthySince = isHealthy ? (this.#healthySince ?? now) : undefined
    if (isHealthy) this.#faults.clear()
    for (const { source } of health.faults ?? []) this.#faults.set(source, this.#faults.get(source) ?? now)
    this.#health = health
    return health
  }

  /** Holds nothing that has happened so far against the object. */
  excuse(now: number): void {
    this.#excusedUntil = now
    for (const count of this.#counts.values()) count.unexcused = 0
  }

  hasFailedTooLong(now: number): boolean {
    const hasLasted = this.#health?.faults?.some(({ source, toleranceMs, triedAgoMs = 0 }) => {
      const since = Math.max(this.#faults.get(source) ?? now, this.#excusedUntil)
      return now - triedAgoMs - since >= toleranceMs
    })
    return hasLasted || [...this.#counts.values()].some(({ unexcused }) => unexcused > RESTARTS_TOLERATED)
  }

  /** Returns whether the counter has risen. Its first value is from before the verification, and counts for nothing. */
  #noteCount({ source, count }: RestartCounter): boolean {
    const { last = count, risen = 0, unexcused = 0 } = this.#counts.get(source) ?? {}
    const rise = Math.max(0, count - last)
    this.#counts.set(source, { last: count, risen: risen + rise, unexcused: unexcused + rise })
    return rise > 0
  }
}

/**
 * Keeps what an earlier snapshot knew about a Job, since a finished Job may be deleted at once, and a failed one may
 * delete its Pods.
 */
export function withEarlierOutcome(earlier: Health | undefined, now: Health): Health {
  const hasEnded = earlier?.status === 'healthy' || earlier?.status === 'failed'
  if (hasEnded && now.status === 'unknown' && now.cause === 'absent') return { ...earlier, logs: undefined }
  const isFinal = now.faults?.some(({ toleranceMs }) => toleranceMs === 0)
  return isFinal && !now.details?.length ? { ...now, details: earlier?.details } : now
}
