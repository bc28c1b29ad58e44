import { readHealthTargets } from '../../deploy/health-targets.ts'
import type { RunContext } from '../../deploy/run.ts'
import { decodeBaselines } from '../../health/baseline.ts'
import { readHealth } from '../../health/snapshot.ts'
import { distinctTargets, terminatingTargets } from '../../health/targets.ts'
import { isOldDamage } from '../../health/tracker.ts'
import { type NamespacedName, namespacedName } from '../../objects/object.ts'
import { isUnhealthy } from '../../objects/status.ts'
import type { Plan } from '../../plan/plan.ts'
import type { Ledger } from '../../state/ledger/format.ts'
import type { Session } from '../../state/session.ts'
import type { PendingWork } from '../pending-work.ts'

/**
 * Chooses the rollback point that this run joins. Returns the ledger update that restores the earlier point, if the
 * run ends without having changed anything.
 */
export async function chooseRollbackPoint(
  { session, store, report }: RunContext,
  work: PendingWork,
  plan: Pick<Plan, 'releases'>,
): Promise<(ledger: Ledger) => Ledger> {
  if (work.command === 'sync' && session.access.mode === 'write')
    store.replaceInMemory(
      await closeResolvedFailure(session, store.ledger, plan.releases.map(namespacedName)),
    )
  const earlier = store.ledger
  return (now) =>
    report.hasChanged || report.hasFailedToChange ? now : withEarlierRollbackPoint(now, earlier, work, plan)
}

/**
 * Closes the rollback point of a failed sync, unless this sync is its retry. It is no retry if it leaves out what
 * failed, or if what was unhealthy has recovered by itself.
 */
async function closeResolvedFailure(session: Session, ledger: Ledger, selected: string[]): Promise<Ledger> {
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
    isElsewhere || (failure.status === 'unhealthy' && (await readIsHealthy(session, ledger, point.releases)))
  return isOver ? { ...ledger, rollback: { ...point, state: 'finished' } } : ledger
}

async function readIsHealthy(session: Session, ledger: Ledger, releases: NamespacedName[]): Promise<boolean> {
  const { baselines } = ledger
  const targets = distinctTargets([
    ...terminatingTargets(baselines),
    ...(await readHealthTargets(session, releases, ledger)),
  ])
  const { assessments } = await readHealth(session, targets, { before: decodeBaselines(baselines) })
  return assessments.every((it) => !isUnhealthy(it.health.status) || isOldDamage(it))
}

/** Restores the rollback point from before the run, and updates it with the run's own revisions. */
function withEarlierRollbackPoint(
  now: Ledger,
  { rollback: earlier }: Ledger,
  { records }: PendingWork,
  plan: Pick<Plan, 'releases'>,
): Ledger {
  if (records !== 'nothing' || earlier?.state !== 'finished') return now
  const releases = earlier.releases.map((release) => {
    const isIt = (other: NamespacedName): boolean => namespacedName(other) === namespacedName(release)
    const touched = now.rollback?.releases.find(isIt)
    // If somebody else made a revision in between, keep the old entry, so that a rollback still notices that.
    const wasOurs = plan.releases.find(isIt)?.history?.latest.record.uid === release.last?.uid
    return touched && wasOurs ? { ...release, last: touched.last, isInFlight: touched.isInFlight } : release
  })
  return { ...now, rollback: { ...earlier, releases } }
}
