import pLimit from 'p-limit'
import { type Application, listedResources } from '../clients/argocd/application.ts'
import type { Discovery } from '../clients/kube/discovery.ts'
import { ARGO_CD_MANAGER, clientSideEntries, isSameTool } from '../objects/fields/managers.ts'
import type { Manifest } from '../objects/object.ts'
import type { Session } from '../state/session.ts'
import { type ApplierSources, createApplierLookup } from './next-applier.ts'
import { repairBatch } from './repair.ts'
import type { Repairs } from './results.ts'
import type { RepairCandidate } from './selection.ts'

/** Repairs these objects, whatever their size, for an applier that is about to apply them. */
export async function repairForApplier(
  session: Session,
  discovery: Discovery,
  candidates: RepairCandidate[],
  sources: ApplierSources & { manager: string },
): Promise<Repairs> {
  const { kube, access, concurrency, overrides } = session
  const { atRisk = 'keep' } = overrides
  const lookUpApplier = createApplierLookup(session, { ...sources, warnsOnce: true })
  const repairer = { kube, discovery, access, atRisk, lookUpApplier, manager: sources.manager }
  const results = await repairBatch(
    { ...repairer, limit: pLimit(concurrency), isWanted: () => true },
    candidates,
  )
  return { atRisk, objects: results.filter(({ outcome }) => outcome !== 'unchanged') }
}

/** Argo CD's first server-side apply takes over what others applied client-side, and prunes what Git lacks. */
export async function handOverToArgoCd(
  session: Session,
  application: Application,
  manifests?: Manifest[],
): Promise<Repairs> {
  const { kube, concurrency } = session
  const discovery = await kube.discover()
  const candidates = await pLimit(concurrency).map(listedResources(application), async (id) => {
    const [resource] = discovery.versionsOf(id)
    const metadata = resource && (await kube.getMetadata(resource, id))
    if (!resource || !metadata) return []
    return clientSideEntries(metadata).some(({ manager }) => !isSameTool(manager, ARGO_CD_MANAGER))
      ? [{ resource, metadata }]
      : []
  })
  return repairForApplier(session, discovery, candidates.flat(), { manifests, manager: ARGO_CD_MANAGER })
}
