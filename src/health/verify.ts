import { ApiError, ConnectionError } from '../clients/kube/api-error.ts'
import { describeObject } from '../objects/object.ts'
import type { Session } from '../state/session/session.ts'
import { errorMessage, ShipstepError, UnhealthyError } from '../util/errors.ts'
import { withTimestamp } from '../util/log.ts'
import { listOf } from '../util/text.ts'
import { sleep } from '../util/time.ts'
import { formatDuration } from '../util/units.ts'
import type { Assessment, Look } from './look.ts'
import { Tracker, type Verdict, type VerifyLimits } from './tracker.ts'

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
        withTimestamp(
          open.length > 0
            ? `Verifying: ${waitingFor(open, limits.timeoutMs && limits.timeoutMs - elapsed())}`
            : `Verifying: nothing is failing, and that has to hold for ${inSeconds(tracker.quietLeft(elapsed()))} more`,
        ),
      )
    } catch (error) {
      if (!isPassing(error)) throw error
      if (!tracker.miss(elapsed()))
        throw new ShipstepError(`The health could not be read: ${errorMessage(error)}`, error.hint, {
          cause: error,
        })
      log.progress(withTimestamp(`Verifying: ${errorMessage(error)}`))
    }
    // A large platform is asked less often.
    await sleep(Math.max(PAUSE_MS, 2 * (elapsed() - began)), signal())
  }
}

/** The API server may be restarting. */
export function isPassing(error: unknown): error is ApiError | ConnectionError {
  return error instanceof ConnectionError || error instanceof ApiError
}

/** One line, which a terminal may cut. */
export function waitingFor(open: Assessment[], leftMs: number): string {
  return `${leftMs > 0 ? `${inSeconds(leftMs)} left` : 'waiting'} for ${namesOf(open)} (${worstOf(open)?.health.summary})`
}

export function namesOf(open: Assessment[]): string {
  const worst = worstOf(open)
  const name = worst && `${worst.role === 'hook' ? 'hook ' : ''}${describeObject(worst.id)}`
  return `${name}${open.length > 1 ? ` and ${open.length - 1} more` : ''}`
}

function worstOf(open: Assessment[]): Assessment | undefined {
  return open.find(({ health }) => health.status === 'failed') ?? open[0]
}

/** Names what is failing, or else what is late. */
export function unhealthyError({ open }: Verification, { timeoutMs }: VerifyLimits): UnhealthyError {
  const failed = open.filter(({ health }) => health.status === 'failed')
  const names = listOf(
    (failed.length > 0 ? failed : open).map(({ id }) => describeObject(id)),
    2,
  )
  if (failed.length > 0) return new UnhealthyError(`${names} ${failed.length === 1 ? 'is' : 'are'} failing`)
  return new UnhealthyError(
    `${names} did not become healthy in ${formatDuration(timeoutMs)}`,
    'If it only needs longer, raise --verify-timeout.',
  )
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
