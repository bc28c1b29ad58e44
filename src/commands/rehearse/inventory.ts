import pLimit from 'p-limit'
import { orApiError } from '../../clients/kube/api-error.ts'
import type { KubeClient } from '../../clients/kube/client.ts'
import { listPages } from '../../clients/kube/pages.ts'
import { CLAIMS, isKind, NAMESPACES, type Resource } from '../../objects/kinds.ts'
import { kindKeyOf, type ObjectId } from '../../objects/object.ts'
import { isEphemeral } from '../../objects/storage.ts'

/** The objects of a sandbox, for finding out what a run has deleted. */
export interface ObjectInventory {
  /** The objects by uid. */
  items: Map<string, InventoryItem>
  /** The keys of the kinds that could not be listed. */
  unread: Set<string>
}

/** A deleted object. `cause` is the owner or the Namespace that took it along. */
export type DeletedItem = InventoryItem & { cause?: ObjectId }

interface InventoryItem {
  id: ObjectId
  apiVersion: string
  owners: string[]
  isTerminating: boolean
  /**
   * A controller routinely creates and deletes such objects, so their deletion is not reported. An ephemeral volume's
   * claim is one.
   */
  isRoutine: boolean
}

const UNTRACKED_KINDS =
  /^(\/(Event|Endpoints)|apps\/ControllerRevision|coordination\.k8s\.io\/Lease|discovery\.k8s\.io\/EndpointSlice)$/
const ROUTINE_IF_OWNED = ['/Pod', 'apps/ReplicaSet', 'batch/Job']

export async function readInventory(kube: KubeClient): Promise<ObjectInventory> {
  const items = new Map<string, InventoryItem>()
  const unread = new Set<string>()
  const read = async (resource: Resource): Promise<void> => {
    const { group, kind, apiVersion } = resource
    for await (const page of listPages(kube.withGuard({ maxAttempts: 3 }), resource, { metadataOnly: true }))
      for (const { metadata } of page) {
        const { uid, namespace = '', name, ownerReferences = [], labels = {} } = metadata
        const isRecord =
          labels.owner === 'helm' || Object.keys(labels).some((key) => key.startsWith('shipstep/'))
        items.set(uid, {
          id: { group, kind, namespace, name },
          apiVersion,
          owners: ownerReferences.map((it) => it.uid),
          isTerminating: metadata.deletionTimestamp !== undefined,
          isRoutine:
            isRecord ||
            (ownerReferences.length > 0 && ROUTINE_IF_OWNED.includes(kindKeyOf(resource))) ||
            (isKind(resource, CLAIMS) && isEphemeral({ metadata })),
        })
      }
  }
  const resources = (await kube.discover()).patchable().filter((it) => !UNTRACKED_KINDS.test(kindKeyOf(it)))
  await pLimit(4).map(resources, async (resource) => {
    if (await orApiError(read(resource))) unread.add(kindKeyOf(resource))
  })
  return { items, unread }
}

/**
 * Lists the objects that were deleted between two inventories, including those that the garbage collector or the
 * namespace controller has yet to reach.
 */
export function deletedBetween(before: ObjectInventory, after: ObjectInventory): DeletedItem[] {
  const isGone = (uid: string, { id }: InventoryItem): boolean =>
    !after.unread.has(kindKeyOf(id)) && (after.items.get(uid)?.isTerminating ?? true)
  const gone = new Map([...before.items].filter(([uid, item]) => isGone(uid, item)))
  const namespaces = new Map(
    [...gone.values()].filter(({ id }) => isKind(id, NAMESPACES)).map(({ id }) => [id.name, id]),
  )
  for (let known = -1; known < gone.size; ) {
    known = gone.size
    for (const [uid, item] of before.items) {
      const { owners } = after.items.get(uid) ?? item
      if (namespaces.has(item.id.namespace) || (owners.length > 0 && owners.every((it) => gone.has(it))))
        gone.set(uid, item)
    }
  }
  // An object that was already terminating, or had lost its owners, would have gone without the run.
  const wasDoomed = ({ isTerminating, owners }: InventoryItem): boolean =>
    isTerminating ||
    (owners.length > 0 && owners.every((it) => !before.items.has(it) || before.items.get(it)?.isTerminating))
  const endedAnyway = new Set(
    [...gone.values()].filter((it) => it.isTerminating && isKind(it.id, NAMESPACES)).map(({ id }) => id.name),
  )
  return [...gone.values()]
    .filter((item) => !item.isRoutine && !wasDoomed(item) && !endedAnyway.has(item.id.namespace))
    .map((item) => ({
      ...item,
      cause: gone.get(item.owners[0] ?? '')?.id ?? namespaces.get(item.id.namespace),
    }))
}
