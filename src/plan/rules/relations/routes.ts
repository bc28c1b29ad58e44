import {
  GATEWAYS,
  groupKind,
  INGRESS_CLASSES,
  INGRESSES,
  isKind,
  NAMESPACES,
  SERVICES,
} from '../../../objects/kinds.ts'
import { type LabelSelector, selects } from '../../../objects/labels.ts'
import { idOf, type Manifest, type ObjectId, objectId } from '../../../objects/object.ts'
import { type Node, nodesAt, textAt, textsAt, valueAt } from '../../../objects/value-at.ts'
import { targetOf } from '../future-state/references.ts'
import type { Snapshot } from '../future-state/snapshot.ts'

// What an Ingress or a Gateway API route sends where, in one form.

export const REFERENCE_GRANTS = groupKind('ReferenceGrant', GATEWAYS.group)
const ANY_HOST = '*'

export interface HostRoute {
  /** The host and the path, as a message gives them. */
  key: string
  host: string
  /** The literal start of the path, with no slash at its end. */
  path: string
  isExact: boolean
  /** A route that redirects has none. */
  service: ObjectId | undefined
  isBroken: boolean
  /** Why no request will take the route, unless `broken-reference` says that. */
  fault?: string
}

export function routesOf(object: Manifest, cluster: Snapshot): HostRoute[] {
  return isKind(idOf(object), INGRESSES) ? ingressRoutes(object, cluster) : gatewayRoutes(object, cluster)
}

/** Whether one route takes all the requests of another. One that is not just the same must lead to the same Service. */
export function covers(wide: HostRoute, narrow: HostRoute, isSameService: () => boolean): boolean {
  const isSamePath = wide.path === narrow.path && (narrow.isExact || !wide.isExact)
  if (wide.host === narrow.host && isSamePath) return true
  const isBelow = !wide.isExact && narrow.path.startsWith(`${wide.path}/`)
  // A pattern such as /(api|auth) may have been split into its alternatives.
  const isAlternative = /\w\|/.test(narrow.key) && wide.path.startsWith(narrow.path)
  return coversHost(wide.host, narrow.host) && (isSamePath || isBelow || isAlternative) && isSameService()
}

function coversHost(pattern: string, host: string): boolean {
  return pattern === host || (pattern.startsWith('*') && host.endsWith(pattern.slice(1)))
}

function route(
  host: string,
  path: string,
  isExact: boolean,
  service?: ObjectId,
): Omit<HostRoute, 'isBroken'> {
  // Controllers spell "and all below" as /api/*, /api(/|$)(.*) or /api/?(.*).
  const literal = path.replace(/(\.?\*|\.\+|[(?$[]).*/s, '').replace(/^\^|\/+$/g, '')
  return { key: `${host}${path}`, host, path: literal, isExact, service }
}

function ingressRoutes(ingress: Manifest, cluster: Snapshot): HostRoute[] {
  const className = textAt(ingress, ['spec', 'ingressClassName'])
  const isBroken = className !== undefined && cluster.get(objectId(INGRESS_CLASSES, '', className)) === null
  const ofPath = (host: string, path: Node): HostRoute[] =>
    nodesAt(path, 'backend.service').flatMap((backend) => {
      const service = targetOf({ to: SERVICES }, backend, ingress)
      return service
        ? { ...route(host, textAt(path, ['path']) ?? '/', path.pathType === 'Exact', service), isBroken }
        : []
    })
  return [
    ...nodesAt(ingress, 'spec.rules').flatMap((rule) =>
      nodesAt(rule, 'http.paths').flatMap((path) => ofPath(textAt(rule, ['host']) ?? ANY_HOST, path)),
    ),
    ...ofPath(ANY_HOST, { backend: valueAt(ingress, ['spec', 'defaultBackend']) }),
  ]
}

function gatewayRoutes(object: Manifest, cluster: Snapshot): HostRoute[] {
  const hosts = hostsOf(object, cluster)
  return nodesAt(object, 'spec.rules').flatMap((rule) => {
    const matches = nodesAt(rule, 'matches')
    const services = nodesAt(rule, 'backendRefs').flatMap((it) =>
      it.weight === 0 ? [] : (targetOf({ to: [SERVICES] }, it, object) ?? []),
    )
    const redirects = textsAt(rule, 'filters.type').includes('RequestRedirect')
    return (redirects ? [undefined] : services).flatMap((service) => {
      const ungranted =
        !service || isGranted(object, service, cluster)
          ? undefined
          : `no ReferenceGrant lets it use Services in ${service.namespace}`
      return (matches.length > 0 ? matches : [{}]).flatMap((match) =>
        hosts.map(({ host, isBroken, fault }) => ({
          ...route(
            host,
            textAt(match, ['path', 'value']) ?? '/',
            textAt(match, ['path', 'type']) === 'Exact',
            service,
          ),
          isBroken: isBroken || ungranted !== undefined,
          fault: isBroken ? fault : ungranted,
        })),
      )
    })
  })
}

/** Returns a Gateway API route's hosts, each with whether a listener takes it. */
function hostsOf(object: Manifest, cluster: Snapshot): Pick<HostRoute, 'host' | 'isBroken' | 'fault'>[] {
  const parents = nodesAt(object, 'spec.parentRefs').map((parent) => listenersOf(parent, object, cluster))
  const taking = parents.flat().filter(({ admits }) => admits)
  const named = textsAt(object, 'spec.hostnames')
  const inherited = taking.length > 0 ? taking.map(({ host }) => host) : [ANY_HOST]
  const isUnresolved = parents.length > 0 && parents.flat().length === 0
  return [...new Set(named.length > 0 ? named : inherited)].map((host) => ({
    host,
    isBroken: !taking.some((it) => coversHost(it.host, host) || coversHost(host, it.host)),
    fault: isUnresolved ? undefined : 'no listener of a Gateway takes it',
  }))
}

/** Returns the listeners that a parent reference names. A parent that is no Gateway, or cannot be read, takes anything. */
function listenersOf(parent: Node, object: Manifest, cluster: Snapshot): { host: string; admits: boolean }[] {
  const id = targetOf({ to: [GATEWAYS] }, parent, object)
  const gateway = id && cluster.get(id)
  if (!id || gateway === undefined) return [{ host: ANY_HOST, admits: true }]
  const { kind, namespace } = idOf(object)
  const takesKind = (kinds: string[]): boolean => kinds.length === 0 || kinds.includes(kind)
  const allows = (namespaces: unknown): boolean => {
    const from = textAt(namespaces, ['from']) ?? 'Same'
    if (from !== 'Selector') return from === 'All' || (from === 'Same' && id.namespace === namespace)
    const labels = cluster.get(objectId(NAMESPACES, '', namespace))?.metadata.labels
    return !labels || selects(valueAt(namespaces, ['selector']) as LabelSelector, labels)
  }
  return nodesAt(gateway, 'spec.listeners')
    .filter(({ name }) => name === (parent.sectionName ?? name))
    .map((listener) => ({
      host: textAt(listener, ['hostname']) ?? ANY_HOST,
      admits:
        listener.port === (parent.port ?? listener.port) &&
        takesKind(textsAt(listener, 'allowedRoutes.kinds.kind')) &&
        allows(valueAt(listener, ['allowedRoutes', 'namespaces'])),
    }))
}

function isGranted(object: Manifest, service: ObjectId, cluster: Snapshot): boolean {
  const { kind, namespace } = idOf(object)
  if (namespace === service.namespace) return true
  const matches = (grant: Manifest): boolean =>
    nodesAt(grant, 'spec.from').some((it) => it.kind === kind && it.namespace === namespace) &&
    nodesAt(grant, 'spec.to').some(
      (it) => it.kind === service.kind && (it.name ?? service.name) === service.name,
    )
  const topic = `${kind} ${namespace} ${service.name}`
  return cluster.find([REFERENCE_GRANTS], { namespace: service.namespace, topic, matches }).length > 0
}
