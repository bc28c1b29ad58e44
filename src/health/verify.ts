import { ApiError, ConnectionError } from '../clients/kube/api-error.ts'
import { describeObject } from '../objects/object.ts'
import { REHEARSAL_WAIT_MS, type Session } from '../state/session.ts'
import { errorMessage, ShipstepError, UnhealthyError } from '../util/errors.ts'
import { withTimestamp } from '../util/log.ts'
import { listOf } from '../util/text.ts'
import { sleep } from '../util/time.ts'
import { formatDuration } from '../util/units.ts'
import { makesPods } from './assess.ts'
import type { Health } from './health.ts'
import type { Assessment, HealthSnapshot } from './snapshot.ts'
import { isOldDamage, VerificationTracker, type VerificationVerdict, type VerifyLimits } from './tracker.ts'

export interface Verification extends HealthSnapshot {
  verdict: VerificationVerdict
  /** The unhealthy objects that kept the verification from passing. */
  failing: Assessment[]
  /** The objects whose containers had yet to show that they stay up. */
  onProbation: Assessment[]
}

const PAUSE_MS = 1000

/**
 * Polls the health until everything has been healthy for the quiet period, a fault has lasted too long, or the time is
 * up. `onceQuiet` runs after the quiet period, and the polling then goes on, in case something has broken meanwhile.
 */
export async function verify(
  { log, signal }: Session,
  readSnapshot: () => Promise<HealthSnapshot>,
  limits: VerifyLimits,
  { counts, onceQuiet }: { counts?: (assessment: Assessment) => boolean; onceQuiet?: () => Promise<void> },
): Promise<Verification> {
  const tracker = new VerificationTracker(limits, counts)
  const start = performance.now()
  const elapsed = (): number => performance.now() - start
  const look = async (): Promise<Verification | undefined> => {
    const { assessments, forbidden } = await readSnapshot()
    const verdict = tracker.addSnapshot(assessments, elapsed())
    const { failing, onProbation } = tracker
    if (verdict) return { verdict, failing, onProbation, assessments: tracker.assessments, forbidden }
    const progress =
      failing.length > 0
        ? formatWaiting(failing, limits.timeoutMs && limits.timeoutMs - elapsed())
        : formatQuiet(onProbation, tracker.quietMsLeft(elapsed()))
    log.progress(withTimestamp(`Verifying: ${progress}`))
    return undefined
  }
  const outlast = (error: unknown): undefined => {
    if (!isWorthRetrying(error)) throw error
    if (!tracker.addFailedRead(elapsed()))
      throw new ShipstepError(`The health could not be read: ${errorMessage(error)}`, error.hint, {
        cause: error,
      })
    log.progress(withTimestamp(`Verifying: ${errorMessage(error)}`))
  }
  const untilVerdict = async (): Promise<Verification> => {
    for (;;) {
      const began = elapsed()
      const verification = await look().catch(outlast)
      if (verification) return verification
      // Wait twice as long as the snapshot took, so that a large platform is polled less often.
      await sleep(Math.max(PAUSE_MS, 2 * (elapsed() - began)), signal())
    }
  }

  const first = await untilVerdict()
  if (first.verdict !== 'passed' || !onceQuiet) return first
  await onceQuiet()
  return untilVerdict()
}

function formatQuiet(onProbation: Assessment[], leftMs: number): string {
  const [first] = onProbation
  const reason = first?.awaitsFiles ? 'is still getting a new file' : 'has yet to show that it stays up'
  return `nothing is failing, and that has to hold for ${inSeconds(leftMs)} more${first ? ` (${describeObject(first.id)} ${reason})` : ''}`
}

/** Whether a verification should poll again after this error, since the API server may be restarting. */
export function isWorthRetrying(error: unknown): error is ApiError | ConnectionError {
  return error instanceof ConnectionError || error instanceof ApiError
}

/** Formats a progress line: the time left, and the object that is waited for. */
export function formatWaiting(failing: Assessment[], leftMs: number): string {
  return `${leftMs > 0 ? `${inSeconds(leftMs)} left` : 'waiting'} for ${describeFailing(failing)} (${worstOf(failing)?.health.summary})`
}

export function describeFailing(failing: Assessment[]): string {
  const worst = worstOf(failing)
  const name = worst && `${worst.role === 'hook' ? 'hook ' : ''}${describeObject(worst.id)}`
  return `${name}${failing.length > 1 ? ` and ${failing.length - 1} more` : ''}`
}

function worstOf(failing: Assessment[]): Assessment | undefined {
  return failing.find(({ health }) => health.status === 'failed') ?? failing[0]
}

/** Returns the error for a failed verification. It names the failing objects, or else those that are not ready yet. */
export function unhealthyError({ failing }: Verification, { timeoutMs }: VerifyLimits): UnhealthyError {
  const failed = failing.filter(({ health }) => health.status === 'failed')
  const names = listOf(
    (failed.length > 0 ? failed : failing).map(({ id }) => describeObject(id)),
    2,
  )
  if (failed.length > 0) return new UnhealthyError(`${names} ${failed.length === 1 ? 'is' : 'are'} failing`)
  return new UnhealthyError(
    `${names} did not become healthy in ${formatDuration(timeoutMs)}`,
    'If it only needs longer, raise --verify-timeout.',
  )
}

/** Returns the warning for the kinds that the user may not read, if there are any. */
export function forbiddenKindsWarning(forbidden: string[]): string[] {
  return forbidden.length > 0
    ? [
        `This user may not read ${listOf(forbidden)}, so restarts, causes, endpoints or an operator's workloads may have been missed.`,
      ]
    : []
}

function inSeconds(milliseconds: number): string {
  return formatDuration(Math.ceil(milliseconds / 1000) * 1000)
}

export const NOT_EXERCISED: Health = {
  status: 'unknown',
  summary: 'No container runs in a rehearsal, so health is not exercised',
  cause: 'not-exercised',
}

/**
 * Waits for a sandbox's controllers to create their Pods. No container runs, so this shows only whether admission
 * refuses a Pod.
 */
export async function rehearseRollouts(
  session: Session,
  readSnapshot: () => Promise<HealthSnapshot>,
): Promise<{ assessments: Assessment[]; refused: Assessment[]; unfinished: Assessment[] }> {
  const counts = (it: Assessment): boolean =>
    Boolean(session.rehearsal?.hasControllers) && makesPods(it.id) && !isOldDamage(it)
  const { assessments, failing } = await verify(
    session,
    readSnapshot,
    { timeoutMs: REHEARSAL_WAIT_MS, settleMs: 0 },
    { counts },
  )
  const refused = failing.filter(({ health }) => health.cause === 'pod-refused')
  const unexercised = { health: NOT_EXERCISED, before: undefined }
  return {
    assessments: assessments.map((it) => (refused.includes(it) ? it : { ...it, ...unexercised })),
    refused,
    unfinished: failing.filter((it) => !refused.includes(it)),
  }
}
