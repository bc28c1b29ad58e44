import { applicationName, deploysTo } from '../clients/argocd/application.ts'
import { listApplications } from '../clients/argocd/installation.ts'
import { tooLongObjects } from '../clients/argocd/stuck.ts'
import { hasStatus } from '../clients/kube/api-error.ts'
import { listAll } from '../clients/kube/pages.ts'
import { describeObject, kindKeyOf, type ObjectId } from '../objects/object.ts'
import type { Session } from '../state/session.ts'
import { ShipstepError } from '../util/errors.ts'
import { listOf } from '../util/text.ts'
import { resolveKinds } from './list.ts'
import type { Selection } from './results.ts'

/** An Application whose sync fails with "Too long", whatever the size of the live objects, and even if there are none. */
export interface StuckApplication {
  application: string
  objects: ObjectId[]
}

/**
 * Lists the Applications that are stuck on "Too long" for a selected object. Without --kinds, any kind counts. A user
 * who may not list Applications gets a warning.
 */
export async function readStuckApplications(
  { kube, argocd, log }: Session,
  selection: Selection,
): Promise<StuckApplication[]> {
  const applications = await listApplications(argocd).catch((error: unknown) => {
    if (!(error instanceof ShipstepError) || !hasStatus(error.cause, 403)) throw error
    log.warn('You may not list Applications, so any that are stuck on "Too long" were not looked for.')
    return []
  })
  const all = applications
    .filter((application) => deploysTo(application, argocd.destinations))
    .map((application) => ({
      application: applicationName(application),
      objects: tooLongObjects(application),
    }))
    .filter(({ objects }) => objects.length > 0)
  if (all.length === 0) return []

  const discovery = await kube.discover()
  const { kinds = [], namespaces = [], selector } = selection
  const named = kinds.length > 0 ? resolveKinds(discovery, selection).resources.map(kindKeyOf) : undefined
  const isSelected = async (id: ObjectId): Promise<boolean> => {
    if (named && !named.includes(kindKeyOf(id))) return false
    if (namespaces.length > 0 && (id.namespace ? !namespaces.includes(id.namespace) : !named)) return false
    if (!selector) return true
    const [resource] = discovery.versionsOf(id)
    const query = {
      namespace: id.namespace || undefined,
      labelSelector: selector,
      fieldSelector: `metadata.name=${id.name}`,
      metadataOnly: true,
    }
    return resource !== undefined && (await listAll(kube, resource, query)).length > 0
  }
  const stuck: StuckApplication[] = []
  for (const { application, objects } of all) {
    const verdicts = await Promise.all(objects.map(isSelected))
    if (verdicts.includes(true))
      stuck.push({ application, objects: objects.filter((_, index) => verdicts[index]) })
  }
  return stuck
}

export function describeStuck({ application, objects }: StuckApplication): string {
  return `Application ${application} cannot sync ${listOf(objects.map(describeObject))}, as its annotations would be too long. Free it with \`shipstep fix --enable-server-side --sync-applications\`.`
}
