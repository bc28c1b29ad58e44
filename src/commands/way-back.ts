import { readHealthTargets } from '../deploy/health-targets.ts'
import type { RunContext } from '../deploy/run.ts'
import { decodeBaselines } from '../health/baseline.ts'
import { readHealth } from '../health/snapshot.ts'
import { distinctTargets, terminatingTargets } from '../health/targets.ts'
import { isOldDamage } from '../health/tracker.ts'
import { type NamespacedName, namespacedName } from '../objects/object.ts'
import { isUnhealthy } from '../objects/status.ts'
import type { Plan } from '../plan/plan.ts'
import type { Ledger } from '../state/ledger/format.ts'
import type { Session } from '../state/session.ts'
import type { PendingWork } from './pending-work.ts'

/** Settles which rollback point a run joins. Gives what its end does to the ledger, in case it has changed nothing. */
export async function keeperOfWayBack(
  { session, store, report }: RunContext,
  work: PendingWork,
  plan: Plan,
): Promise<(ledger: Ledger) => Ledger> {
  if (work.command === 'sync' && session.access.mode === 'write')
    store.replaceInMemory(
      await withoutBygoneFailure(session, store.ledger, plan.releases.map(namespacedName)),
    )
  const earlier = store.ledger
  return (now) =>
    report.hasChanged || report.hasFailedToChange ? now : withEarlierWayBack(now, earlier, work, plan)
}

/**
 * A sync joins the rollback point of one that has failed only if it is a retry. It is none if it leaves out what has
 * failed, or if what was unhealthy has come right by itself.
 */
async function withoutBygoneFailure(session: Session, ledger: Ledger, selected: string[]): Promise<Ledger> {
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

async function isHealthy(session: Session, ledger: Ledger, releases: NamespacedName[]): Promise<boolean> {
  const { baselines } = ledger
  const subjects = distinctTargets([
    ...terminatingTargets(baselines),
    ...(await readHealthTargets(session, releases, ledger)),
  ])
  const { assessments } = await readHealth(session, subjects, { before: decodeBaselines(baselines) })
  return assessments.every((it) => !isUnhealthy(it.health.status) || isOldDamage(it))
}

/** The rollback point from before the run stands, and learns of the run's revisions. */
function withEarlierWayBack(
  now: Ledger,
  { rollback: earlier }: Ledger,
  { records }: PendingWork,
  plan: Plan,
): Ledger {
  if (records !== 'nothing' || earlier?.state !== 'finished') return now
  const releases = earlier.releases.map((release) => {
    const isIt = (other: NamespacedName): boolean => namespacedName(other) === namespacedName(release)
    const touched = now.rollback?.releases.find(isIt)
    // Somebody else's revision in between has to stay in sight.
    const wasOurs = plan.releases.find(isIt)?.history?.latest.record.uid === release.last?.uid
    return touched && wasOurs ? { ...release, last: touched.last, isInFlight: touched.isInFlight } : release
  })
  return { ...now, rollback: { ...earlier, releases } }
}
