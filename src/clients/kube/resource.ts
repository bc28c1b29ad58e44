import type { CrdSpec } from '../../objects/crd.ts'
import type { Resource } from '../../objects/kinds.ts'
import { ShipstepError } from '../../util/errors.ts'

export interface Address {
  namespace?: string
  name: string
}

export function resourceOf({ group, kind, plural, namespaced }: CrdSpec, version: string): Resource {
  return { group, apiVersion: `${group}/${version}`, kind, plural, namespaced }
}

/** As kubectl prints it: `configmaps`, `deployments.apps`. */
export function qualifiedName({ plural, group }: Pick<Resource, 'plural' | 'group'>): string {
  return group ? `${plural}.${group}` : plural
}

export function collectionPath(
  { group, apiVersion, plural, namespaced }: Resource,
  namespace?: string,
): string {
  const scope = namespaced && namespace ? `/namespaces/${segment(namespace)}` : ''
  return `/${group ? 'apis' : 'api'}/${apiVersion}${scope}/${plural}`
}

export function objectPath(resource: Resource, { namespace, name }: Address): string {
  if (resource.namespaced && !namespace) {
    throw new ShipstepError(`${resource.kind} ${name} needs a namespace`, 'Add `namespace` to the reference.')
  }
  return `${collectionPath(resource, namespace)}/${segment(name)}`
}

export function subresourcePath(
  resource: Resource,
  address: Address,
  subresource: string | undefined,
): string {
  return `${objectPath(resource, address)}${subresource ? `/${segment(subresource)}` : ''}`
}

/** Whether an object can have this name and namespace at all. */
export function isAddressable({ namespaced }: Resource, { namespace = '', name }: Address): boolean {
  return [name, ...(namespaced ? [namespace] : [])].every(isSegment)
}

function isSegment(name: string): boolean {
  return name !== '' && !/^\.\.?$|[/%]/.test(name)
}

/**
 * Encodes a name for a URL path. An empty name is refused, since it would address, and so delete, the whole
 * collection.
 */
function segment(name: string): string {
  if (!isSegment(name)) {
    throw new ShipstepError(`"${name}" cannot be the name of an object or a namespace`, 'Check its spelling.')
  }
  return encodeURIComponent(name)
}

export interface ApiPath {
  apiVersion: string
  plural: string
  /** The namespace, name and subresource are '' if the path has none. */
  namespace: string
  name: string
  subresource: string
}

const SHAPE = /^\/(?:api|apis\/([^/]+))\/([^/]+)(?:\/namespaces\/([^/]+))?\/([^/]+)(?:\/([^/]+))?(?:\/(.+))?$/

/** Parses the URL path of an object, a subresource or a collection. Any other path gives undefined. */
export function parseApiPath(path: string): ApiPath | undefined {
  const [, group, version, namespace = '', plural, name = '', subresource = ''] =
    SHAPE.exec(decodeURIComponent(path)) ?? []
  if (!version || !plural) return undefined
  return { apiVersion: group ? `${group}/${version}` : version, plural, namespace, name, subresource }
}

/** Whether a path of the object's kind names that object, or a list that has it. */
export function coversAddress(place: ApiPath, { namespace, name }: Address): boolean {
  return [namespace, ''].includes(place.namespace) && [name, ''].includes(place.name)
}
