import { GATEWAY_ROUTE_KINDS, GATEWAYS, isBuiltIn, isKind, ROUTE_KINDS } from '../../../objects/kinds.ts'
import { describeObject, keyOf, type Manifest } from '../../../objects/object.ts'
import { union } from '../../../util/lists.ts'
import { listOf } from '../../../util/text.ts'
import { type FutureState, futureStateOf } from '../future-state/future-state.ts'
import { referencesOf, refersTo } from '../future-state/references.ts'
import { successorsOf } from '../future-state/successors.ts'
import { alters, specOf } from './affected.ts'
import { type Relation, relationRule } from './relation.ts'
import { covers, type HostRoute, REFERENCE_GRANTS, routesOf } from './routes.ts'

// The kinds by which other controllers route, such as IngressRoute, VirtualService and HTTPProxy.
const OTHER_ROUTES = /Route|VirtualService|VirtualServer|Proxy|Mapping/

/** A host and a path are routed to a Service. */
const isRouted: Relation<HostRoute> = {
  subjectsOf(changed, future) {
    const { id, now } = changed
    if (!now || !isKind(id, ...ROUTE_KINDS, GATEWAYS, REFERENCE_GRANTS) || !alters(changed, specOf)) return []
    if (isKind(id, ...ROUTE_KINDS)) return [changed]
    const matches = (route: Manifest): boolean =>
      isKind(id, GATEWAYS)
        ? refersTo(route, id)
        : route.metadata.namespace !== id.namespace &&
          referencesOf(route).some(({ target }) => target.namespace === id.namespace)
    return future.search(GATEWAY_ROUTE_KINDS, { namespace: '', topic: keyOf(id), matches }).timelines
  },
  // It is the Service that has to survive, so a route that is deleted counts too.
  heirsOf: (route) => [route],
  standInsFor: ({ id: { namespace } }, future) => [
    ...future.search(ROUTE_KINDS, { namespace, topic: 'all', matches: () => true }).timelines,
    ...future.touchedOf(ROUTE_KINDS).filter(({ id }) => id.namespace !== namespace),
  ],
  linksOf: routesOf,
  continues: (old, next, future) => covers(next, old, () => leadsOn(old, next, future)),
}

export const losesRoute = relationRule('loses-route', isRouted, ({ subject, lost }, changeSet) => {
  const future = futureStateOf(changeSet)
  const unrouted = lost.filter(
    ({ was, broken }) =>
      (!broken || broken.fault) && hasService(was, future) && !isRoutedOtherwise(was, future),
  )
  const [first] = unrouted
  if (!first?.was.service) return undefined
  const routes = listOf(union(unrouted.map(({ was }) => was.key)), 5)
  const outcome = first.broken ? `after the sync ${first.broken.fault}` : 'no route will after the sync'
  return {
    severity: 'warning',
    message: `${describeObject(subject.id)} routes ${routes} to ${describeObject(first.was.service)} now, and ${outcome}`,
    fix: first.broken
      ? "Keep the Gateway's listener and any ReferenceGrant, or give the route a parent that takes it."
      : 'Keep that host and path, or move their clients first. The chart may now take them from other values.',
  }
})

function leadsOn(old: HostRoute, next: HostRoute, future: FutureState): boolean {
  if (!old.service || !next.service) return false
  const target = keyOf(next.service)
  const service = future.known(old.service)
  const heirs = service ? successorsOf(service, future).map(({ id }) => id) : [old.service]
  return heirs.some((id) => keyOf(id) === target)
}

/** Whether the route's Service exists, and stays or has a successor. A route that goes with its app is no loss. */
function hasService({ service }: HostRoute, future: FutureState): boolean {
  if (!service) return false
  const timeline = future.find(service)
  return !timeline || (timeline.now !== undefined && successorsOf(timeline, future).length > 0)
}

function isRoutedOtherwise({ host, service }: HostRoute, { touched }: FutureState): boolean {
  return touched.some(({ id, last }) => {
    if (isBuiltIn(id.group) || isKind(id, ...ROUTE_KINDS) || !OTHER_ROUTES.test(id.kind)) return false
    return JSON.stringify(last?.spec ?? '').includes(host === '*' && service ? service.name : host)
  })
}
