import type { Project } from '../clients/helmfile/project.ts'
import type { RunContext } from '../deploy/run.ts'
import { namespacedName } from '../objects/object.ts'
import type { Plan } from '../plan/plan.ts'
import type { PendingWork } from './pending-work.ts'
import { releasesHere } from './unsynced.ts'

// Which releases an upgrade looks at, before its first write and at its end.

export async function noteHealth(
  { session, health }: RunContext,
  work: PendingWork,
  plan: Plan,
  project: Project | undefined,
): Promise<void> {
  if (work.sync) return health.noteBeforePlan(plan)
  // Once something else has deployed, it is too late to note how things were.
  const isBeforeDeploy = work.pre.length > 0 || work.command === 'run' || work.records === 'pre'
  if (health.isOwed && isBeforeDeploy) await health.noteBeforeRecords(releasesHere(session, project))
}

/** Beside those that this run syncs: what something else has deployed, and what an earlier run of the upgrade did not get to verify. */
export function followOtherReleases(
  { session, store, report, health }: RunContext,
  work: PendingWork,
  { releases }: Plan,
  project: Project | undefined,
): Promise<void> {
  const { partial, baselines } = store.ledger
  const recordsVersion = work.records === 'version' && report.remaining.length === 0
  const unverified = baselines
    .filter(({ release, isOwed }) => recordsVersion && isOwed && partial?.synced.includes(release))
    .filter(({ release }) => !releases.some((it) => namespacedName(it) === release))
    .map(({ release }) => {
      const [namespace = '', name = ''] = release.split('/')
      return { namespace, name }
    })
  const ofOthers = work.sync ? [] : releasesHere(session, project)
  health.expectDeployed(ofOthers)
  return health.followRecords([...ofOthers, ...unverified])
}
