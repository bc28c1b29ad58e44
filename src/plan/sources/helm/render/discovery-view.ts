import type { DiscoveryList, KindChanges } from '../../../../clients/kube/discovery.ts'
import type { Resource } from '../../../../objects/kinds.ts'
import { versionOf } from '../../../../objects/object.ts'

/** The legacy discovery document that an older Helm asks for. It then asks each version for its kinds. */
interface GroupList {
  groups: { name: string; versions: { groupVersion: string; version: string }[]; preferredVersion: object }[]
}

/** The server's discovery document, with the kinds as they will be. */
export function discoveryFor(text: string, kinds: KindChanges): string {
  const list = JSON.parse(text) as DiscoveryList | GroupList
  if ('groups' in list) return JSON.stringify(withGroupVersions(list, kinds.added))
  const isChanged = kinds.added.length + kinds.removed.length > 0
  return JSON.stringify(isChanged ? withKindChanges(list, kinds) : list, onlyWhatHelmUses)
}

/**
 * Strips discovery down to versions and kinds, which is all that a chart sees, since Helm decodes it again for each
 * object.
 */
function onlyWhatHelmUses(key: string, value: unknown): unknown {
  if (key === 'subresources')
    return (value as { subresource: string }[]).filter(({ subresource }) => subresource !== 'status')
  return /^(verbs|shortNames|categories)$/.test(key) ? undefined : value
}

/** The list of one API version's resources, which `lookup` reads, with those that will arrive. */
export function withResources(text: string | undefined, arriving: Resource[]): string {
  const { resources = [] } = JSON.parse(text ?? '{}') as { resources?: object[] }
  const more = arriving.map(({ plural, kind, namespaced }) => ({ name: plural, kind, namespaced }))
  const list = { kind: 'APIResourceList', apiVersion: 'v1', groupVersion: arriving[0]?.apiVersion }
  return JSON.stringify({ ...list, resources: [...resources, ...more] })
}

function withGroupVersions(list: GroupList, added: Resource[]): GroupList {
  for (const { group: name, apiVersion } of added) {
    const entry = { groupVersion: apiVersion, version: versionOf(apiVersion) }
    const group = findOrAdd(list.groups, (it) => it.name === name, {
      name,
      versions: [],
      preferredVersion: entry,
    })
    findOrAdd(group.versions, ({ version }) => version === entry.version, entry)
  }
  return list
}

function withKindChanges(list: DiscoveryList, { added, removed }: KindChanges): DiscoveryList {
  const groups = list.items ?? []
  const versionEntry = ({ group, apiVersion }: Resource) => {
    const entry = findOrAdd(groups, ({ metadata }) => metadata.name === group, { metadata: { name: group } })
    const version = versionOf(apiVersion)
    entry.versions ??= []
    return findOrAdd(entry.versions, (it) => it.version === version, { version, freshness: 'Current' })
  }
  for (const resource of added) {
    const { group, apiVersion, kind, plural, namespaced } = resource
    const entry = versionEntry(resource)
    const responseKind = { group, version: versionOf(apiVersion), kind }
    const scope = namespaced ? 'Namespaced' : 'Cluster'
    entry.resources = [
      ...(entry.resources ?? []),
      { resource: plural, singularResource: kind.toLowerCase(), responseKind, scope },
    ]
  }
  for (const resource of removed) {
    const entry = versionEntry(resource)
    entry.resources = entry.resources?.filter((it) => it.resource !== resource.plural)
  }
  for (const group of groups)
    group.versions = group.versions?.filter(({ resources }) => resources?.length !== 0)
  return { ...list, items: groups }
}

function findOrAdd<T>(items: T[], matches: (item: T) => boolean, fresh: T): T {
  const found = items.find(matches)
  if (!found) items.push(fresh)
  return found ?? fresh
}
