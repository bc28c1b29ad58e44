import { unlessForbidden } from '../clients/kube/api-error.ts'
import type { ClusterIdentity } from '../deploy/report.ts'
import { beforeIn } from '../health/before.ts'
import { entryOf, type HealthEntry } from '../health/entry.ts'
import { FORBIDDEN, type Look, look } from '../health/look.ts'
import { distinctSubjects, leavingIn, readSubjects } from '../health/subjects.ts'
import type { VerifyLimits } from '../health/tracker.ts'
import { withUndeployed } from '../health/undeployed.ts'
import { gapsOf, unhealthyError, verify } from '../health/verify.ts'
import { describeObject, namespacedName } from '../objects/object.ts'
import { assertUnblocked } from '../plan/rules/finding.ts'
import { openProject } from '../plan/sources/helm/helmfile/render.ts'
import { otherClusters } from '../plan/sources/helm/helmfile/source.ts'
import { LedgerStore } from '../state/ledger.ts'
import { EMPTY_LEDGER } from '../state/ledger-format.ts'
import type { Session } from '../state/session/session.ts'
import { listOf } from '../util/text.ts'
import { identifyCluster } from './reviewed-run.ts'
import { releasesHere } from './unsynced.ts'

export interface VerifyReport {
  command: 'verify'
  /** `incomplete` if nothing is unhealthy, and this user may not read some of the objects. */
  outcome: 'succeeded' | 'unhealthy' | 'incomplete'
  cluster: ClusterIdentity
  health: HealthEntry[]
  healthGaps: string[]
  /** Why it has not succeeded. */
  reason: string | null
}

/** Judges the helmfile's releases as Helm has them on record. With no change to judge, it excuses nothing. */
export async function verifyReleases(session: Session, limits: VerifyLimits): Promise<VerifyReport> {
  const { kube, secrets, stateNamespace } = session
  const project = await openProject(session)
  assertUnblocked(otherClusters(session, project))
  const releases = releasesHere(session, project)
  const { ledger = EMPTY_LEDGER } = (await unlessForbidden(LedgerStore.read(kube, stateNamespace))) ?? {}
  // They know which Services had endpoints, and which deletions may hang.
  const baselines = ledger.baselines.filter(({ release }) =>
    releases.some((it) => namespacedName(it) === release),
  )
  const recorded = await readSubjects(session, releases, ledger)
  const subjects = distinctSubjects([...leavingIn(baselines), ...recorded])

  const lookNow = async (): Promise<Look> => {
    const seen = await look(session, subjects, { before: beforeIn(baselines), countsRestarts: true })
    return withUndeployed(session, releases, seen)
  }
  const verification = await verify(session, lookNow, limits, () => true)
  const { verdict, assessments, forbidden } = verification
  const unread = assessments
    .filter(({ health }) => health.summary === FORBIDDEN)
    .map(({ id }) => describeObject(id))
  const [outcome, reason] =
    verdict !== 'passed'
      ? (['unhealthy', unhealthyError(verification, limits).message] as const)
      : unread.length > 0
        ? (['incomplete', `This user may not read ${listOf(unread, 3)}`] as const)
        : (['succeeded', null] as const)
  return {
    command: 'verify',
    outcome,
    cluster: await identifyCluster(kube),
    health: assessments.map((it) => entryOf(it, secrets)),
    healthGaps: gapsOf(forbidden),
    reason,
  }
}
