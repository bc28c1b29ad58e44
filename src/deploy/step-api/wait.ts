import type { StepContext, Wait } from '../../plan/modules/step-context.ts'
import { REHEARSAL_WAIT_MS, type Session } from '../../state/session.ts'
import { TimedOutError } from '../../util/errors.ts'
import { poll } from '../../util/time.ts'
import { formatDuration, parseDuration } from '../../util/units.ts'
import { PreviewEnded, type StepWrites } from './writes.ts'

/** Returns a step's wait limit in milliseconds. As with the flags, 0 means no limit. */
export function timeoutOf({ rehearsal }: Session, { timeout = '10m' }: Wait = {}): number {
  return Math.min(parseDuration(timeout) || Infinity, rehearsal ? REHEARSAL_WAIT_MS : Infinity)
}

export function waitTool(session: Session, writes: StepWrites): StepContext['waitFor'] {
  const { log, signal } = session
  return async (what, probe, options) => {
    const timeoutMs = timeoutOf(session, options)
    log.info(`Waiting for ${what}`)
    const result = await poll(probe, {
      timeoutMs: writes.hasSimulatedWrites ? 0 : timeoutMs,
      signal: signal(),
    })
    if (result) return result
    if (writes.hasSimulatedWrites) throw new PreviewEnded(`it waits for ${what}`)
    throw new TimedOutError(
      `Gave up waiting for ${what} after ${formatDuration(timeoutMs)}`,
      'Find out what holds it up, and run this again.',
    )
  }
}
