import { beforeIn } from '../health/before.ts'
import { look } from '../health/look.ts'
import { distinctSubjects, leavingIn, readSubjects } from '../health/subjects.ts'
import { isOldDamage } from '../health/tracker.ts'
import type { NamespacedName } from '../objects/object.ts'
import { isUnhealthy } from '../objects/status.ts'
import type { Session } from '../session/session.ts'
import type { Ledger } from '../state/ledger-format.ts'

/**
 * A sync joins the rollback point of one that has failed only if it is a retry. It is none if it leaves out what has
 * failed, or if what was unhealthy has come right by itself.
 */
export async function withoutBygoneFailure(
  session: Session,
  ledger: Ledger,
  selected: string[],
): Promise<Ledger> {
  const point = ledger.rollback
  const failure = ledger.runs.find(({ id }) => id === point?.runs.at(-1))
  if (point?.state !== 'unfinished' || point.from !== point.to || point.steps.length > 0 || !failure)
    return ledger
  const culprits = [
    ...(failure.releases ?? []).filter(({ hasFailed }) => hasFailed),
    ...(failure.status === 'unhealthy' ? (failure.health?.objects ?? []) : []),
  ].map(({ release }) => release)
  const isElsewhere = culprits.length > 0 && !culprits.some((it) => selected.includes(it))
  const isOver =
    isElsewhere || (failure.status === 'unhealthy' && (await isHealthy(session, ledger, point.releases)))
  return isOver ? { ...ledger, rollback: { ...point, state: 'finished' } } : ledger
}

async function isHealthy(
  session: Session,
  { baselines }: Ledger,
  releases: NamespacedName[],
): Promise<boolean> {
  const subjects = distinctSubjects([...leavingIn(baselines), ...(await readSubjects(session, releases))])
  const { assessments } = await look(session, subjects, { before: beforeIn(baselines) })
  return assessments.every((it) => !isUnhealthy(it.health.status) || isOldDamage(it))
}
