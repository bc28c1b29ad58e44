import pLimit from 'p-limit'
import { type ReleaseHistory, type Revision, readHistory, recordStorage } from '../../clients/helm/records.ts'
import { namespacedName } from '../../objects/object.ts'
import type { Release } from '../../plan/sources/helm/release.ts'
import type { Session } from '../../state/session.ts'
import { ShipstepError } from '../../util/errors.ts'

/**
 * Checks that each release really has a new deployed revision here. helmfile's exit code does not say where Helm
 * deployed, or what.
 */
export async function assertDeployed(
  { kube, env, readConcurrency }: Session,
  releases: Release[],
  known = new Map<Release, ReleaseHistory | undefined>(),
): Promise<void> {
  // If several files hold a release, only the last one's result is left to check.
  const last = new Map(releases.map((release) => [namespacedName(release), release]))
  await pLimit(readConcurrency).map(last.values(), async (release) => {
    const history = known.has(release)
      ? known.get(release)
      : await readHistory(kube, recordStorage(env), release)
    const { latest } = history ?? {}
    const isNew = latest?.status === 'deployed' && latest.record.uid !== release.history?.latest.record.uid
    if (release.action === 'uninstall' ? !latest : isNew) return assertPlannedChartVersion(release, latest)
    const state = release.action === 'uninstall' ? 'is still installed' : 'has no newly deployed revision'
    throw new ShipstepError(
      `Helm reported success, but release ${namespacedName(release)} ${state} in this cluster`,
      "See `helm history`, and check the helmfile's hooks and Helm arguments.",
    )
  })
}

/**
 * Checks that the deployed chart has the version whose `crds/` were applied. A folder, or a chart that helmfile
 * fetches, may have changed since the plan.
 */
async function assertPlannedChartVersion(release: Release, deployed: Revision | undefined): Promise<void> {
  if (!deployed || !release.objects.some(({ origin }) => origin === 'crds')) return
  const { version } = (await deployed.content()).chart
  if (version === release.chart?.version) return
  throw new ShipstepError(
    `Release ${namespacedName(release)} was synced with chart version ${version}, but the crds/ that were applied are those of ${release.chart?.version}`,
    'Its chart has changed since the plan. Run this again, which applies the right ones.',
  )
}
