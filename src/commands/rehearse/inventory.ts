import pLimit from 'p-limit'
import { orApiError } from '../../clients/kube/api-error.ts'
import type { KubeClient } from '../../clients/kube/client.ts'
import { listPages } from '../../clients/kube/pages.ts'
import { CLAIMS, type Resource } from '../../objects/kinds.ts'
import { kindKeyOf, type ObjectId } from '../../objects/object.ts'
import { isEphemeral } from '../../objects/storage.ts'

/** Every object of a sandbox that somebody might miss. */
export interface Inventory {
  /** By their uids. */
  items: Map<string, Item>
  /** The keys of the kinds that could not be listed. */
  unread: Set<string>
}

/** `cause` is the owner or the Namespace with which it has gone. */
export type Gone = Item & { cause?: ObjectId }

interface Item {
  id: ObjectId
  apiVersion: string
  owners: string[]
  isTerminating: boolean
  /** A controller makes and deletes such objects all day, though others may depend on it. The claim of an ephemeral volume is one. */
  isRoutine: boolean
}

const IGNORED =
  /^(\/(Event|Endpoints)|apps\/ControllerRevision|coordination\.k8s\.io\/Lease|discovery\.k8s\.io\/EndpointSlice)$/
const ROUTINE_IF_OWNED = ['/Pod', 'apps/ReplicaSet', 'batch/Job']

export async function takeInventory(kube: KubeClient): Promise<Inventory> {
  const [items, unread] = [new Map<string, Item>(), new Set<string>()]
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
            (kindKeyOf(resource) === kindKeyOf(CLAIMS) && isEphemeral({ metadata })),
        })
      }
  }
  const resources = (await kube.discover()).patchable().filter((it) => !IGNORED.test(kindKeyOf(it)))
  await pLimit(4).map(resources, async (resource) => {
    if (await orApiError(read(resource))) unread.add(kindKeyOf(resource))
  })
  return { items, unread }
}

/** What has gone since, or is about to: the garbage collector and the namespace controller may not have come to it yet. */
export function goneSince(before: Inventory, after: Inventory): Gone[] {
  const isGone = (uid: string, { id }: Item): boolean =>
    !after.unread.has(kindKeyOf(id)) && (after.items.get(uid)?.isTerminating ?? true)
  const gone = new Map([...before.items].filter(([uid, item]) => isGone(uid, item)))
  const namespaces = new Map(
    [...gone.values()].filter(({ id }) => kindKeyOf(id) === '/Namespace').map(({ id }) => [id.name, id]),
  )
  for (let known = -1; known < gone.size; ) {
    known = gone.size
    for (const [uid, item] of before.items) {
      const { owners } = after.items.get(uid) ?? item
      if (namespaces.has(item.id.namespace) || (owners.length > 0 && owners.every((it) => gone.has(it))))
        gone.set(uid, item)
    }
  }
  // It would have gone without the run.
  const wasDoomed = ({ isTerminating, owners }: Item): boolean =>
    isTerminating ||
    (owners.length > 0 && owners.every((it) => !before.items.has(it) || before.items.get(it)?.isTerminating))
  const endedAnyway = new Set(
    [...gone.values()]
      .filter((it) => it.isTerminating && kindKeyOf(it.id) === '/Namespace')
      .map(({ id }) => id.name),
  )
  return [...gone.values()]
    .filter((item) => !item.isRoutine && !wasDoomed(item) && !endedAnyway.has(item.id.namespace))
    .map((item) => ({
      ...item,
      cause: gone.get(item.owners[0] ?? '')?.id ?? namespaces.get(item.id.namespace),
    }))
}
