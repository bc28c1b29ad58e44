import { type CrdSpec, servedVersions } from '../../objects/crd.ts'
import type { Resource } from '../../objects/kinds.ts'
import { ShipstepError } from '../../util/errors.ts'
import { resourceOf } from './resource.ts'

interface DiscoveredResource {
  resource: string
  singularResource?: string
  shortNames?: string[]
  responseKind?: { kind: string }
  scope: 'Namespaced' | 'Cluster'
  verbs?: string[]
}

export interface DiscoveryList {
  kind: string
  apiVersion?: string
  items?: {
    metadata: { name?: string }
    versions?: { version: string; freshness?: string; resources?: DiscoveredResource[] }[]
  }[]
}

export interface KindChanges {
  added: Resource[]
  removed: Resource[]
}

interface Served extends Resource {
  aliases: string[]
  verbs: string[]
}

export const ACCEPT_DISCOVERY = [...['v2', 'v2beta1'].map(contentTypeOf), 'application/json'].join()

function contentTypeOf(version: string | undefined): string {
  return `application/json;g=apidiscovery.k8s.io;v=${version};as=APIGroupDiscoveryList`
}

/** What the API server serves, in its order of preference. */
export class Discovery {
  /** API versions whose backing service does not answer. */
  readonly unavailable: string[] = []
  readonly #served: Served[] = []
  readonly #lists: DiscoveryList[]

  /** `lists` are the documents at /api and at /apis. */
  constructor(lists: DiscoveryList[]) {
    this.#lists = lists
    if (lists.some(({ kind }) => kind !== 'APIGroupDiscoveryList')) {
      throw new ShipstepError(
        'The API server has no aggregated discovery',
        'shipstep needs Kubernetes 1.27 or later.',
      )
    }
    for (const { metadata, versions = [] } of lists.flatMap(({ items }) => items ?? [])) {
      const group = metadata.name ?? ''
      for (const { version, freshness, resources = [] } of versions) {
        const apiVersion = group ? `${group}/${version}` : version
        if (freshness === 'Stale') this.unavailable.push(apiVersion)
        else this.#served.push(...resources.map((resource) => toServedResource(group, apiVersion, resource)))
      }
    }
  }

  /** The server's answer at this path, if a client that accepts these types can read it. */
  documentAt(path: '/api' | '/apis', accept = ''): { contentType: string; body: string } | undefined {
    const list = this.#lists[path === '/api' ? 0 : 1]
    const contentType = contentTypeOf(list?.apiVersion?.split('/')[1])
    return accept.split(',').includes(contentType) ? { contentType, body: JSON.stringify(list) } : undefined
  }

  /** Finds a kind by any name that `kubectl get` takes: cm, ConfigMap, deployments.apps, deployments.v1.apps. */
  lookUp(name: string): Resource | undefined {
    const [alias = '', ...rest] = name.toLowerCase().split('.')
    const suffix = rest.join('.')
    const candidates = this.#served.filter(({ aliases }) => aliases.includes(alias))
    return (
      candidates.find(({ group }) => !suffix || group === suffix) ??
      candidates.find(
        ({ apiVersion }) => apiVersion.split('/').reverse().join('.') === suffix.replace(/\.$/, ''),
      ) ??
      candidates.find(({ group }) => group.startsWith(`${suffix}.`))
    )
  }

  named(name: string): Resource {
    const found = this.lookUp(name)
    if (found) return found
    const down =
      this.unavailable.length > 0 ? ` It may belong to ${this.unavailable.join(', ')}, which is down.` : ''
    throw new ShipstepError(
      `The cluster has no kind "${name}"`,
      `\`kubectl api-resources\` lists them.${down}`,
    )
  }

  find({ apiVersion, kind }: { apiVersion: string; kind: string }): Resource | undefined {
    return this.#served.find((resource) => resource.apiVersion === apiVersion && resource.kind === kind)
  }

  at({ apiVersion, plural }: { apiVersion: string; plural: string }): Resource | undefined {
    return this.#served.find((resource) => resource.apiVersion === apiVersion && resource.plural === plural)
  }

  /** Returns the kinds that applying these CRDs would add to discovery, and those that it would remove. */
  changesBy(definitions: CrdSpec[]): KindChanges {
    const added = definitions.flatMap((definition) =>
      servedVersions(definition).map((version) => resourceOf(definition, version)),
    )
    const isAmong = (resources: Resource[], { apiVersion, kind }: Resource): boolean =>
      resources.some((other) => other.apiVersion === apiVersion && other.kind === kind)
    return {
      added: added.filter((resource) => !this.find(resource)),
      removed: definitions
        .flatMap((it) => this.versionsOf(it))
        .filter((resource) => !isAmong(added, resource)),
    }
  }

  /** Lists every `apiVersion/kind` that a chart's `.Capabilities` would show after these changes. */
  kindsAfter({ added, removed }: KindChanges): string[] {
    const nameOf = ({ apiVersion, kind }: Resource): string => `${apiVersion}/${kind}`
    const gone = removed.map(nameOf)
    return [...new Set([...this.#served, ...added].map(nameOf))].filter((it) => !gone.includes(it)).sort()
  }

  /** Whether the group is installed, even if it is down. */
  hasGroup(group: string): boolean {
    const versions = [...this.unavailable, ...this.#served.map(({ apiVersion }) => apiVersion)]
    return versions.some((apiVersion) => apiVersion.startsWith(`${group}/`))
  }

  /** Every served version of a kind, the preferred one first. */
  versionsOf({ group, kind }: { group: string; kind: string }): Resource[] {
    return this.#served.filter((resource) => resource.group === group && resource.kind === kind)
  }

  /**
   * Every kind that can be listed and patched, in its preferred version. Events count once, though two groups serve
   * them.
   */
  patchable(): Resource[] {
    return this.#served.filter(
      (resource) =>
        resource.verbs.includes('list') &&
        resource.verbs.includes('patch') &&
        resource.group !== 'events.k8s.io' &&
        this.versionsOf(resource)[0] === resource,
    )
  }

  /** Every served version of the kinds with this name, in whichever group. */
  namesakesOf(kind: string): Resource[] {
    return this.#served.filter((resource) => resource.kind === kind)
  }
}

function toServedResource(group: string, apiVersion: string, found: DiscoveredResource): Served {
  const { resource: plural, singularResource = '', shortNames = [], verbs = [] } = found
  const kind = found.responseKind?.kind ?? ''
  const aliases = [plural, singularResource, kind.toLowerCase(), ...shortNames].filter(Boolean)
  return { group, apiVersion, kind, plural, namespaced: found.scope === 'Namespaced', aliases, verbs }
}
