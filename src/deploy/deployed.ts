import pLimit from 'p-limit'
import { type Revision, readHistory, recordStorage } from '../clients/helm/records.ts'
import { namespacedName } from '../objects/object.ts'
import type { Release } from '../plan/sources/helm/release.ts'
import type { Session } from '../state/session.ts'
import { ShipstepError } from '../util/errors.ts'

/** helmfile's exit code says that Helm was content, not that it deployed here, nor what. */
export async function assertDeployed(
  { kube, env, concurrency }: Session,
  releases: Release[],
): Promise<void> {
  // Of a release that several files hold, the last has its way.
  const last = new Map(releases.map((release) => [namespacedName(release), release]))
  await pLimit(concurrency).map(last.values(), async (release) => {
    const { latest } = (await readHistory(kube, recordStorage(env), release)) ?? {}
    const isNew = latest?.status === 'deployed' && latest.record.uid !== release.history?.latest.record.uid
    if (release.action === 'uninstall' ? !latest : isNew) return assertCrdsFit(release, latest)
    const state = release.action === 'uninstall' ? 'is still installed' : 'has no newly deployed revision'
    throw new ShipstepError(
      `Helm reported success, but release ${namespacedName(release)} ${state} in this cluster`,
      "See `helm history`, and check the helmfile's hooks and Helm arguments.",
    )
  })
}

/** A chart that helmfile fetches by itself, or that is a folder, cannot be held to the plan's version. */
async function assertCrdsFit(release: Release, deployed: Revision | undefined): Promise<void> {
  if (!deployed || !release.objects.some(({ origin }) => origin === 'crds')) return
  const { version } = (await deployed.content()).chart
  if (version === release.chart?.version) return
  throw new ShipstepError(
    `Release ${namespacedName(release)} was synced with chart version ${version}, but the crds/ that were applied are those of ${release.chart?.version}`,
    'Its chart has changed since the plan. Run this again, which applies the right ones.',
  )
}
