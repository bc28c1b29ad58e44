import { isBuiltIn, LONG_RUNNING_KINDS, PODS, REPLICA_SETS } from '../objects/kinds.ts'
import {
  type GroupKind,
  groupOf,
  keyOf,
  type LiveMetadata,
  type LiveObject,
  objectId,
} from '../objects/object.ts'
import { cached } from '../util/lazy.ts'
import { union } from '../util/lists.ts'
import type { PresentResult } from './read-target.ts'
import type { HealthReader } from './reader.ts'
import type { HealthTarget } from './targets.ts'

type Owned = Pick<LiveMetadata, 'ownerReferences' | 'namespace'>

const OWNERS_FOLLOWED = 4

/**
 * Finds the workloads and Pods that these custom resources own, directly or through other custom resources. For a
 * cluster-scoped owner it looks for workloads everywhere, but for the far more numerous ReplicaSets and Pods only in
 * `namespaces`.
 */
export async function readOwnedWorkloads(
  reader: HealthReader,
  owners: PresentResult[],
  namespaces: string[],
): Promise<HealthTarget[]> {
  const readOwner = ownerFinder(reader, owners)
  const search = async (kind: GroupKind, namespace: string): Promise<HealthTarget[] | undefined> => {
    const [resource] = reader.discovery.versionsOf(kind)
    if (!resource) return []
    // A Pod that runs one task, such as a backup, says nothing of the deploy.
    const fieldSelector = kind === PODS ? 'spec.restartPolicy=Always' : undefined
    const candidates = await reader.list(
      resource,
      { namespace, fieldSelector, metadataOnly: true },
      ({ metadata: { name, namespace = '', ownerReferences = [] } }: LiveObject) =>
        ownerReferences.some(isCustom) ? [{ name, namespace, ownerReferences }] : [],
    )
    const found = candidates?.map(async (it): Promise<HealthTarget[]> => {
      const owner = await readOwner(it)
      const id = objectId(resource, it.namespace, it.name)
      return owner ? [{ release: owner.release, role: 'owned', id, ownerKey: keyOf(owner.id) }] : []
    })
    return found && (await Promise.all(found)).flat()
  }
  const searchAll = async (kind: GroupKind, places: string[]): Promise<HealthTarget[]> =>
    (await Promise.all(places.filter(Boolean).map((it) => search(kind, it)))).flatMap((found) => found ?? [])

  const homes = union(owners.map(({ target }) => target.id.namespace))
  const isAnywhere = homes.includes('')
  const found = await Promise.all([
    ...LONG_RUNNING_KINDS.map(
      async (kind) => (isAnywhere && (await search(kind, ''))) || searchAll(kind, homes),
    ),
    ...[REPLICA_SETS, PODS].map((kind) => searchAll(kind, isAnywhere ? union(namespaces) : homes)),
  ])
  return found.flat()
}

export function isCustom({ apiVersion }: { apiVersion: string }): boolean {
  return !isBuiltIn(groupOf(apiVersion))
}

/** Returns a function that follows an object's owners up to one of these, and reads each link once. */
function ownerFinder(
  { objects, discovery, forbidden }: HealthReader,
  owners: PresentResult[],
): (owned: Owned) => Promise<HealthTarget | undefined> {
  const targets = new Map(owners.map(({ target, live }) => [live.metadata.uid, target]))
  const links = new Map<string, Promise<LiveMetadata | undefined>>()
  const follow = async (
    { ownerReferences = [], namespace }: Owned,
    depth = 0,
  ): Promise<HealthTarget | undefined> => {
    for (const { apiVersion, kind, name, uid } of ownerReferences.filter(isCustom)) {
      if (targets.has(uid)) return targets.get(uid)
      const [resource] = discovery.versionsOf({ group: groupOf(apiVersion), kind })
      if (!resource || depth === OWNERS_FOLLOWED || (resource.namespaced && !namespace)) continue
      const link = await cached(links, uid, () =>
        forbidden.unlessForbidden(resource, objects.getMetadata(resource, { namespace, name })),
      )
      const target = link && (await follow(link, depth + 1))
      if (target) return target
    }
    return undefined
  }
  return follow
}
