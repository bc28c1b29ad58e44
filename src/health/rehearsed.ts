import { REHEARSAL_WAIT_MS } from '../state/session/rehearsal.ts'
import type { Session } from '../state/session/session.ts'
import { makesPods } from './judge.ts'
import { POD_REFUSED } from './kinds/workload.ts'
import type { Assessment, Look } from './look.ts'
import { isOldDamage } from './tracker.ts'
import { verify } from './verify.ts'

export const NOT_EXERCISED = 'No container runs in a rehearsal, so health is not exercised'

/** Lets the controllers of a sandbox make their Pods. All that this can show is that admission refuses one. */
export async function rehearseRollouts(
  session: Session,
  lookNow: () => Promise<Look>,
): Promise<{ assessments: Assessment[]; refused: Assessment[]; unfinished: Assessment[] }> {
  const counts = (it: Assessment): boolean =>
    Boolean(session.rehearsal?.hasControllers) && makesPods(it.id) && !isOldDamage(it)
  const { assessments, open } = await verify(
    session,
    lookNow,
    { timeoutMs: REHEARSAL_WAIT_MS, settleMs: 0 },
    counts,
  )
  const refused = open.filter(({ health }) => health.summary.startsWith(POD_REFUSED))
  const unexercised = { health: { status: 'unknown' as const, summary: NOT_EXERCISED }, before: undefined }
  return {
    assessments: assessments.map((it) => (refused.includes(it) ? it : { ...it, ...unexercised })),
    refused,
    unfinished: open.filter((it) => !refused.includes(it)),
  }
}
