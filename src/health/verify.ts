import { messageOf, ShipstepError } from '../errors.ts'
import { ApiError, ConnectionError } from '../kube/api-error.ts'
import { stamped } from '../log.ts'
import { nameOf } from '../objects/object.ts'
import { listOf } from '../rules/wording.ts'
import type { Session } from '../session/session.ts'
import { sleep } from '../time.ts'
import { formatDuration } from '../units.ts'
import type { Assessment, Look } from './look.ts'
import type { Verdict, VerifyLimits } from './tracker.ts'
import { Tracker } from './tracker.ts'

export interface Verification extends Look {
  verdict: Verdict
  /** What has kept it from passing. */
  open: Assessment[]
}

const PAUSE_MS = 1000

/** Looks until all has been healthy for the quiet period, a cause has lasted, or the time is up. */
export async function verify(
  { log, signal }: Session,
  lookNow: () => Promise<Look>,
  limits: VerifyLimits,
  counts?: (assessment: Assessment) => boolean,
): Promise<Verification> {
  const tracker = new Tracker(limits, counts)
  const start = performance.now()
  const elapsed = (): number => performance.now() - start
  for (;;) {
    const began = elapsed()
    try {
      const { assessments, forbidden } = await lookNow()
      const verdict = tracker.take(assessments, elapsed())
      const { open } = tracker
      if (verdict) return { verdict, open, assessments: tracker.assessments, forbidden }
      log.progress(
        stamped(
          open.length > 0
            ? `Verifying: ${waitingFor(open, limits.timeoutMs && limits.timeoutMs - elapsed())}`
            : `Verifying: nothing is failing, and that has to hold for ${inSeconds(tracker.quietLeft(elapsed()))} more`,
        ),
      )
    } catch (error) {
      if (!isPassing(error)) throw error
      if (!tracker.miss(elapsed()))
        throw new ShipstepError(`The health could not be read: ${messageOf(error)}`, error.hint, {
          cause: error,
        })
      log.progress(stamped(`Verifying: ${messageOf(error)}`))
    }
    // A large platform is asked less often.
    await sleep(Math.max(PAUSE_MS, 2 * (elapsed() - began)), signal())
  }
}

/** The API server may be restarting. */
export function isPassing(error: unknown): error is ApiError | ConnectionError {
  return error instanceof ConnectionError || error instanceof ApiError
}

/** The worst first, since a terminal cuts the line. */
export function waitingFor(open: Assessment[], leftMs: number): string {
  const [first] = open.toSorted(
    (one, other) => Number(other.health.status === 'failed') - Number(one.health.status === 'failed'),
  )
  const subject = first && `${first.role === 'hook' ? 'hook ' : ''}${nameOf(first.id)}`
  const more = open.length > 1 ? ` and ${open.length - 1} more` : ''
  return `${leftMs > 0 ? `${inSeconds(leftMs)} left ` : 'waiting '}for ${subject}${more} (${first?.health.summary})`
}

export function describeFailure({ verdict, open }: Verification, { timeoutMs }: VerifyLimits): string {
  const culprits = verdict === 'failed' ? open.filter(({ health }) => health.status === 'failed') : open
  const names = listOf(
    culprits.map(({ id }) => nameOf(id)),
    3,
  )
  if (verdict === 'failed') return `${names} ${culprits.length === 1 ? 'is' : 'are'} failing`
  return `${names} did not become healthy in ${formatDuration(timeoutMs)}`
}

/** What it means that this user may not read these kinds. */
export function gapsOf(forbidden: string[]): string[] {
  return forbidden.length > 0
    ? [
        `This user may not read ${listOf(forbidden)}, so restarts, causes, endpoints or an operator's workloads may have been missed.`,
      ]
    : []
}

function inSeconds(milliseconds: number): string {
  return formatDuration(Math.ceil(milliseconds / 1000) * 1000)
}
