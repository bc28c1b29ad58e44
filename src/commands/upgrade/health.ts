import type { Project } from '../../clients/helmfile/project.ts'
import type { RunContext } from '../../deploy/run.ts'
import { namespacedName } from '../../objects/object.ts'
import type { EarlyPlan, Plan } from '../../plan/plan.ts'
import type { PendingWork } from '../pending-work.ts'
import { releasesHere } from '../unsynced.ts'

// Which releases an upgrade looks at, before its first write and at its end.

export async function recordHealthBaseline(
  { session, health }: RunContext,
  work: PendingWork,
  plan: Plan | EarlyPlan,
  project: Project | undefined,
): Promise<void> {
  if (work.sync) return health.recordBaselineOfPlan(plan)
  // Records the baseline before the first write. If something else has deployed already, it is too late for that.
  const isBeforeDeploy = work.pre.length > 0 || work.command === 'run' || work.records === 'pre'
  if (health.isOwed && isBeforeDeploy) await health.recordBaselineOfReleases(releasesHere(session, project))
}

/**
 * Adds the releases that this run did not sync to the verification: those that something else deployed, and those that
 * an earlier run left unverified.
 */
export function followOtherReleases(
  { session, store, report, health }: RunContext,
  work: PendingWork,
  { releases }: Plan | EarlyPlan,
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
