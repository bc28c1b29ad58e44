import { isBuiltIn, LONG_RUNNING_KINDS } from '../objects/kinds.ts'
import { groupOf, type LiveMetadata, type LiveObject } from '../objects/object.ts'
import type { HealthReader } from './reader.ts'
import type { HealthTarget } from './targets.ts'

const OWNERS_FOLLOWED = 4

/** Finds the workloads that these custom resources own, directly or through other custom resources. */
export async function readOwnedWorkloads(
  reader: HealthReader,
  owners: { target: HealthTarget; live: LiveObject }[],
): Promise<HealthTarget[]> {
  const { kube, discovery } = reader
  const releases = new Map<string, string | undefined>(
    owners.map(({ target, live }) => [live.metadata.uid, target.release]),
  )
  const readOwningRelease = async (
    { ownerReferences = [], namespace }: Pick<LiveMetadata, 'ownerReferences' | 'namespace'>,
    depth: number,
  ): Promise<string | undefined> => {
    for (const { apiVersion, kind, name, uid } of ownerReferences) {
      const [resource] = discovery.versionsOf({ group: groupOf(apiVersion), kind })
      if (!resource || isBuiltIn(resource.group) || (resource.namespaced && !namespace)) continue
      if (!releases.has(uid) && depth < OWNERS_FOLLOWED) {
        const owner = await reader.forbidden.unlessForbidden(
          resource,
          kube.getMetadata(resource, { namespace, name }),
        )
        releases.set(uid, owner && (await readOwningRelease(owner, depth + 1)))
      }
      const release = releases.get(uid)
      if (release) return release
    }
    return undefined
  }

  // A cluster-scoped owner, whose namespace is '', may own workloads in any namespace.
  const places = new Set(owners.map(({ target }) => target.id.namespace))
  const search = async (namespace: string): Promise<HealthTarget[] | undefined> => {
    const found: HealthTarget[] = []
    const resources = LONG_RUNNING_KINDS.flatMap((kind) => discovery.versionsOf(kind).slice(0, 1))
    const lists = resources.map(async (resource) => ({
      resource,
      candidates: await reader.list(
        resource,
        { namespace, metadataOnly: true },
        ({ metadata }: LiveObject) => {
          const { name, namespace = '', ownerReferences } = metadata
          return ownerReferences ? [{ name, namespace, ownerReferences }] : []
        },
      ),
    }))
    for (const { resource, candidates } of await Promise.all(lists)) {
      if (!candidates && !namespace) return undefined
      for (const { name, namespace, ownerReferences } of candidates ?? []) {
        const release = await readOwningRelease({ namespace, ownerReferences }, 0)
        if (release)
          found.push({
            release,
            role: 'owned',
            id: { group: resource.group, kind: resource.kind, namespace, name },
          })
      }
    }
    return found
  }
  const everywhere = places.delete('') ? await search('') : undefined
  return everywhere ?? (await Promise.all([...places].map(search))).flatMap((found) => found ?? [])
}
