import type { Definition } from '../../objects/crd.ts'
import { ShipstepError } from '../../util/errors.ts'

/** A kind in one API version, and where the server keeps it. */
export interface Resource {
  group: string
  apiVersion: string
  kind: string
  plural: string
  namespaced: boolean
}

export interface Address {
  namespace?: string
  name: string
}

function builtIn(group: string, kind: string, namespaced: boolean): Resource {
  return {
    group,
    apiVersion: group ? `${group}/v1` : 'v1',
    kind,
    plural: `${kind.toLowerCase()}s`,
    namespaced,
  }
}

export const CONFIG_MAPS = builtIn('', 'ConfigMap', true)
export const SECRETS = builtIn('', 'Secret', true)
export const PODS = builtIn('', 'Pod', true)
export const EVENTS = builtIn('', 'Event', true)
export const REPLICA_SETS = builtIn('apps', 'ReplicaSet', true)
export const STATEFUL_SETS = builtIn('apps', 'StatefulSet', true)
export const JOBS = builtIn('batch', 'Job', true)
export const ENDPOINT_SLICES = builtIn('discovery.k8s.io', 'EndpointSlice', true)
export const CLAIMS = builtIn('', 'PersistentVolumeClaim', true)
export const VOLUMES = builtIn('', 'PersistentVolume', false)
export const NAMESPACES = builtIn('', 'Namespace', false)
export const LEASES = builtIn('coordination.k8s.io', 'Lease', true)
export const CRDS = builtIn('apiextensions.k8s.io', 'CustomResourceDefinition', false)

export function resourceOf({ group, kind, plural, namespaced }: Definition, version: string): Resource {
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

/** False for a name that no object can have. */
export function isAddressable({ namespaced }: Resource, { namespace = '', name }: Address): boolean {
  return [name, ...(namespaced ? [namespace] : [])].every(isSegment)
}

function isSegment(name: string): boolean {
  return name !== '' && !/^\.\.?$|[/%]/.test(name)
}

/** An empty name would address, and so delete, the whole collection. */
function segment(name: string): string {
  if (!isSegment(name)) {
    throw new ShipstepError(`"${name}" cannot be the name of an object or a namespace`, 'Check its spelling.')
  }
  return encodeURIComponent(name)
}
