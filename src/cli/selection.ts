import { namespacedName } from '../objects/object.ts'
import { assertUnblocked } from '../plan/model/finding.ts'
import type { ApplierSources } from '../repair/next-applier.ts'
import type { Selection } from '../repair/results.ts'
import type { Session } from '../state/session.ts'
import { ShipstepError } from '../util/errors.ts'
import type { SessionFlags } from './session-flags.ts'

export interface SelectionFlags extends SessionFlags {
  kind: string[]
  namespace: string[]
  selector?: string
  includeStripped?: boolean
}

export function selectionOf(flags: SelectionFlags): Selection & { manager?: string } {
  const { kind: kinds, namespace: namespaces, selector, threshold, includeStripped, manager } = flags
  return { kinds, namespaces, selector, threshold, includeStripped, manager }
}

/** Only with -f, since rendering runs the helmfile's hooks. */
export async function renderIfNamed(session: Session): Promise<ApplierSources['rendered']> {
  if (!session.helmfile.file) return undefined
  const { openProject, renderHelmfile } = await import('../plan/sources/helm/helmfile/render.ts')
  const { otherClusters } = await import('../plan/sources/helm/helmfile/source.ts')
  const { helmOwnedObjects } = await import('../plan/sources/helm/hand-over.ts')
  const project = await openProject(session)
  assertUnblocked(otherClusters(session, project))
  const { state } = await renderHelmfile(session, project)
  const stuck = state.units.find(({ renderFailure }) => renderFailure)
  if (stuck)
    throw new ShipstepError(
      `Release ${namespacedName(stuck)}: ${stuck.renderFailure}`,
      '`shipstep plan` says how to free it.',
    )
  const claims = helmOwnedObjects(state)
  return async () => claims
}
