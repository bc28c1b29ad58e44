import { type Address, qualifiedName } from '../../clients/kube/resource.ts'
import type { Resource } from '../../objects/kinds.ts'

const IRREGULAR: Record<string, string> = {
  services: 'services/specs',
  endpoints: 'services/endpoints',
  nodes: 'minions',
  replicationcontrollers: 'controllers',
  'ingresses.networking.k8s.io': 'ingress',
}
const UNDER_THEIR_GROUP = ['apiextensions.k8s.io', 'apiregistration.k8s.io']

/**
 * Returns the prefix under which the API server keeps a kind in etcd. A wrong key gives no error, only a missing
 * object.
 */
export function storagePrefix(resource: Resource, isCustom: boolean): string {
  const { group, plural } = resource
  const path =
    isCustom || UNDER_THEIR_GROUP.includes(group)
      ? `${group}/${plural}`
      : (IRREGULAR[qualifiedName(resource)] ?? plural)
  return `/registry/${path}`
}

export function storageKey(prefix: string, { namespace, name }: Address): string {
  return [prefix, namespace, name].filter(Boolean).join('/')
}
