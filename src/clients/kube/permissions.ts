import pLimit from 'p-limit'
import type { Resource } from '../../objects/kinds.ts'
import { ApiError, hasStatus, orApiError } from './api-error.ts'
import type { KubeClient } from './client.ts'
import { qualifiedName } from './resource.ts'

export interface RequiredAccess {
  verbs: string[]
  resource: Resource
  subresource?: string
  /** The namespace, or undefined for all namespaces. */
  namespace?: string
  name?: string
}

const EVERYTHING: RequiredAccess = {
  verbs: [],
  resource: { group: '*', apiVersion: '', kind: '', plural: '*', namespaced: false },
  subresource: '*',
}

/** Asks the API server, and describes all that it would refuse: `list, patch configmaps in all namespaces`. */
export async function readMissingPermissions(
  kube: KubeClient,
  needs: RequiredAccess[],
  concurrency: number,
): Promise<string[]> {
  const limit = pLimit(concurrency)
  if (needs.length > 0 && (await readIsAdministrator(kube))) return []
  const distinct = new Map<string, RequiredAccess>()
  for (const need of needs) {
    const verbs = new Set([...(distinct.get(describeAccess(need))?.verbs ?? []), ...need.verbs])
    distinct.set(describeAccess(need), { ...need, verbs: [...verbs] })
  }
  const missing = await Promise.all(
    [...distinct.values()].map(async (need) => {
      const allowed = await limit.map(need.verbs, (verb) => readIsAllowed(kube, verb, need))
      const refused = need.verbs.filter((_, index) => !allowed[index])
      return refused.length > 0 ? [`${refused.join(', ')} ${describeAccess(need)}`] : []
    }),
  )
  return missing.flat()
}

/** An administrator is recognised by one review, instead of hundreds. */
export function readIsAdministrator(kube: KubeClient): Promise<boolean> {
  return readIsAllowed(kube, '*', EVERYTHING)
}

async function readIsAllowed(
  kube: KubeClient,
  verb: string,
  { resource: { group, plural }, subresource, namespace, name }: RequiredAccess,
): Promise<boolean> {
  const review = await kube.request<{ status: { allowed: boolean } }>({
    method: 'POST',
    path: '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews',
    body: { spec: { resourceAttributes: { verb, group, resource: plural, subresource, namespace, name } } },
  })
  return review.status.allowed
}

function describeAccess({ resource, subresource, namespace, name }: RequiredAccess): string {
  const scope = namespace ? ` in namespace ${namespace}` : ' in all namespaces'
  return `${qualifiedName(resource)}${name ? `/${name}` : ''}${subresource ? ` (${subresource})` : ''}${resource.namespaced ? scope : ''}`
}

export interface Identity {
  username?: string
  groups?: string[]
}

/** Asks the server who the user is. The answer is undefined before Kubernetes 1.28. */
export async function readIdentity(kube: KubeClient): Promise<Identity | undefined> {
  const path = '/apis/authentication.k8s.io/v1/selfsubjectreviews'
  const review = await orApiError(
    kube.request<{ status: { userInfo: Identity } }>({ method: 'POST', path, body: {} }),
  )
  return review instanceof ApiError ? undefined : review.status.userInfo
}

/** The kinds that this user may not read, so that a report can say what it may have missed. */
export class ForbiddenKinds extends Set<string> {
  /** Awaits a read. If it is forbidden, this records the kind and returns undefined. */
  unlessForbidden<T>(resource: Resource, reading: Promise<T>): Promise<T | undefined> {
    return reading.catch((error: unknown) => {
      if (!hasStatus(error, 403)) throw error
      this.add(qualifiedName(resource))
      return undefined
    })
  }
}
