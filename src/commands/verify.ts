import { unlessForbidden } from '../clients/kube/api-error.ts'
import { readHealthTargets } from '../deploy/health-targets.ts'
import type { ClusterIdentity } from '../deploy/report/report.ts'
import { decodeBaselines } from '../health/baseline.ts'
import { readBystanders } from '../health/bystanders.ts'
import { requireCheckPrograms } from '../health/checks.ts'
import { type HealthEntry, toHealthEntry } from '../health/entry.ts'
import { judge } from '../health/judge.ts'
import type { Assessment } from '../health/snapshot.ts'
import { distinctTargets, terminatingTargets } from '../health/targets.ts'
import type { VerifyLimits } from '../health/tracker.ts'
import { unhealthyError, type Verification } from '../health/verify.ts'
import { describeObject, namespacedName } from '../objects/object.ts'
import { isUnhealthy } from '../objects/status.ts'
import { assertUnblocked } from '../plan/model/finding.ts'
import { readProjectDeclarations } from '../plan/modules/project-file.ts'
import { openProject } from '../plan/sources/helm/helmfile/render.ts'
import { otherClusters } from '../plan/sources/helm/helmfile/source.ts'
import { addSecretsOfOtherReleases } from '../plan/sources/helm/other-secrets.ts'
import { withBaselines } from '../state/ledger/baselines.ts'
import { isOpen } from '../state/ledger/deploy.ts'
import { EMPTY_LEDGER } from '../state/ledger/format.ts'
import { LedgerStore } from '../state/ledger/store.ts'
import type { SessionConfig } from '../state/session.ts'
import { listOf } from '../util/text.ts'
import { awaitAll } from '../util/time.ts'
import { withWatchdog } from '../util/watchdog/watchdog.ts'
import { connectForHelmfile } from './connect.ts'
import { refuseReleaseVariables } from './helm-variables.ts'
import { readClusterIdentity } from './reviewed-run.ts'
import { releasesHere } from './unsynced.ts'

export interface VerifyReport {
  command: 'verify'
  /** The outcome is `incomplete` if nothing is unhealthy, but this user may not read some of the objects, or the checks could not run. */
  outcome: 'succeeded' | 'unhealthy' | 'incomplete'
  cluster: ClusterIdentity
  health: HealthEntry[]
  healthGaps: string[]
  /** Why the verification has not succeeded. */
  reason: string | null
}

/**
 * Verifies the helmfile's releases as Helm has them on record. No object is excused as old damage, since there is no
 * change to compare with.
 */
export async function verifyReleases(config: SessionConfig, limits: VerifyLimits): Promise<VerifyReport> {
  refuseReleaseVariables(config.env)
  const { checks = [] } = await readProjectDeclarations(config.helmfile, config.env)
  requireCheckPrograms(checks, config.env)
  const session = await connectForHelmfile(config)
  const { kube, secrets, stateNamespace } = session
  const project = await openProject(session)
  assertUnblocked(otherClusters(session, project))
  const releases = releasesHere(session, project)
  const [discovery, stored] = await awaitAll([
    kube.discover(),
    unlessForbidden(LedgerStore.read(kube, stateNamespace)),
  ])
  const { ledger = EMPTY_LEDGER } = stored ?? {}
  // The baselines show which Services had endpoints, and which deletions a finalizer may still hold up.
  const baselines = withBaselines(
    [],
    ledger.deploys.toReversed().flatMap((it) => it.baselines.filter(({ isOwed }) => isOwed || isOpen(it))),
  ).filter(({ release }) => releases.some((it) => namespacedName(it) === release))
  // A check may print a password that has just been replaced.
  const earlier = checks.length > 0 ? 1 : 0
  const recorded = await readHealthTargets(session, discovery, releases, ledger, { earlier })
  const before = decodeBaselines(baselines)
  // Only a deploy that has not been found healthy leaves a baseline against which to hold its bystanders.
  const crds = recorded.crds.filter(({ release }) => baselines.some((it) => it.release === release))
  const bystanders = await readBystanders(session, discovery, crds, recorded.targets)
  const watched = bystanders.targets.filter(({ id }) => !isUnhealthy(before(id)?.status ?? 'failed'))
  const targets = distinctTargets([...watched, ...terminatingTargets(baselines), ...recorded.targets])
  if (checks.length > 0) await addSecretsOfOtherReleases(session, ledger, project.releases)

  const subject = {
    targets,
    before,
    discovery,
    expected: releases,
    suspects: releases.map(namespacedName),
    checks,
  }
  // There is no lock to lose, so the watchdog only sees to it that no check outlives this process.
  const verification = await withWatchdog({ remainingMs: () => 10_000, killAfterMs: 2000 }, () =>
    judge(session, subject, limits, () => true),
  )
  const { assessments, gaps } = verification
  const { outcome, reason } = outcomeOf(verification, limits)
  return {
    command: 'verify',
    outcome,
    cluster: await readClusterIdentity(kube),
    health: assessments.map((it) => toHealthEntry(it, secrets)),
    healthGaps: [...gaps, ...bystanders.gaps],
    reason,
  }
}

function outcomeOf(
  verification: Verification,
  limits: VerifyLimits,
): Pick<VerifyReport, 'outcome' | 'reason'> {
  if (verification.verdict !== 'passed')
    return { outcome: 'unhealthy', reason: unhealthyError(verification, limits).message }
  const reason = shortfallOf(verification.assessments)
  return reason ? { outcome: 'incomplete', reason } : { outcome: 'succeeded', reason: null }
}

/** Says why a verification that has found nothing unhealthy is not complete. */
function shortfallOf(assessments: Assessment[]): string | undefined {
  const unread = assessments.flatMap(({ id, health }) =>
    health.cause === 'forbidden' ? describeObject(id) : [],
  )
  if (unread.length > 0) return `This user may not read ${listOf(unread, 3)}`
  return assessments.some(({ health }) => health.cause === 'locked')
    ? 'Not every check has run, since a deploy is under way. Verify again once it has ended'
    : undefined
}
