import { HelmfileError } from '../clients/helmfile/cli.ts'
import { type Project, readEnabledReleases, withoutSelection } from '../clients/helmfile/project.ts'
import type { DeclaredRelease } from '../clients/helmfile/state.ts'
import { unlessForbidden } from '../clients/kube/api-error.ts'
import { namespacedName } from '../objects/object.ts'
import { isMeantFor } from '../plan/sources/helm/helmfile/check-settings.ts'
import { readHistories } from '../plan/sources/helm/helmfile/render.ts'
import type { Ledger } from '../state/ledger/format.ts'
import { syncedFor } from '../state/ledger/next-ledger.ts'
import type { Session } from '../state/session.ts'
import { ShipstepError } from '../util/errors.ts'
import type { PendingWork } from './pending-work.ts'

/** The releases that an upgrade has yet to sync before its version is recorded, whether or not they are selected. */
export async function readUnsyncedReleases(
  session: Session,
  project: Project,
  work: PendingWork,
  ledger: Ledger,
  onlySelected: boolean,
): Promise<string[] | undefined> {
  if (!work.sync || work.records === 'nothing') return undefined
  const synced = syncedFor(ledger, { to: work.to, hasPreSteps: work.pre.length > 0 })
  return (await readReleasesToSync(session, project, onlySelected)).filter((it) => !(it in synced))
}

/**
 * Lists all the releases that are meant for this cluster, selected or not, except for uninstalls that are already
 * done.
 */
async function readReleasesToSync(
  session: Session,
  project: Project,
  onlySelected: boolean,
): Promise<string[]> {
  const { invocation, userFlags } = project
  const readAll = (): Promise<DeclaredRelease[]> =>
    readEnabledReleases(withoutSelection(invocation), userFlags, session.signal()).catch((error: unknown) => {
      if (!(error instanceof HelmfileError)) throw error
      const message = `The releases outside the selection cannot be listed, so it is unknown whether the upgrade will be complete: ${error.message}`
      throw new ShipstepError(
        message,
        'Fix that, or pass --record-version if the selected releases are all that this cluster needs.',
      )
    })
  const all = invocation.selectors.length === 0 || onlySelected ? project.releases : await readAll()
  const here = all.filter((release) => isMeantFor(release, session.kube.context.name))
  const histories = await unlessForbidden(
    readHistories(
      session,
      here.filter(({ installed }) => !installed),
    ),
  )
  return here
    .filter((release) => release.installed || !histories || histories.get(release))
    .map(namespacedName)
}

/** The selected releases that are to be installed in this cluster. */
export function releasesHere({ kube }: Session, project: Project | undefined): DeclaredRelease[] {
  return (
    project?.releases.filter((release) => release.installed && isMeantFor(release, kube.context.name)) ?? []
  )
}
