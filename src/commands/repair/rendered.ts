import { namespacedName } from '../../objects/object.ts'
import { assertUnblocked } from '../../plan/model/finding.ts'
import type { ApplierSources } from '../../repair/next-applier.ts'
import type { Session } from '../../state/session.ts'
import { ShipstepError } from '../../util/errors.ts'

/**
 * Renders the helmfile to learn which objects its releases own. Rendering runs its hooks, so that happens only if the
 * user has named it with --file.
 */
export async function renderIfNamed(session: Session): Promise<ApplierSources['rendered']> {
  if (!session.helmfile.file) return undefined
  const { openProject, renderHelmfile } = await import('../../plan/sources/helm/helmfile/render.ts')
  const { otherClusters } = await import('../../plan/sources/helm/helmfile/source.ts')
  const { helmOwnedObjects } = await import('../../plan/sources/helm/hand-over.ts')
  const project = await openProject(session)
  assertUnblocked(otherClusters(session, project))
  const { state } = await renderHelmfile(session, project)
  const stuck = state.units.find(({ renderFailure }) => renderFailure)
  if (stuck)
    throw new ShipstepError(
      `Release ${namespacedName(stuck)}: ${stuck.renderFailure}`,
      '`shipstep plan` says how to free it.',
    )
  const owned = helmOwnedObjects(state)
  return async () => owned
}
