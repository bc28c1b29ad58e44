import pLimit from 'p-limit'
import type { KubeClient } from './client.ts'
import { qualifiedName, type Resource } from './resource.ts'

export interface Need {
  verbs: string[]
  resource: Resource
  subresource?: string
  /** Leave out for all namespaces. */
  namespace?: string
  name?: string
}

const EVERYTHING: Need = {
  verbs: [],
  resource: { group: '*', apiVersion: '', kind: '', plural: '*', namespaced: false },
  subresource: '*',
}

/** Asks the API server, and describes all that it would refuse: `list, patch configmaps in all namespaces`. */
export async function missingPermissions(
  kube: KubeClient,
  needs: Need[],
  concurrency: number,
): Promise<string[]> {
  const limit = pLimit(concurrency)
  const isAllowed = async (
    verb: string,
    { resource, subresource, namespace, name }: Need,
  ): Promise<boolean> => {
    const resourceAttributes = {
      verb,
      group: resource.group,
      resource: resource.plural,
      subresource,
      namespace,
      name,
    }
    const review = await kube.request<{ status: { allowed: boolean } }>({
      method: 'POST',
      path: '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews',
      body: { spec: { resourceAttributes } },
    })
    return review.status.allowed
  }
  // One question then does for hundreds.
  if (needs.length > 0 && (await isAllowed('*', EVERYTHING))) return []
  const distinct = new Map<string, Need>()
  for (const need of needs) {
    const verbs = new Set([...(distinct.get(describe(need))?.verbs ?? []), ...need.verbs])
    distinct.set(describe(need), { ...need, verbs: [...verbs] })
  }
  const missing = await Promise.all(
    [...distinct.values()].map(async (need) => {
      const allowed = await limit.map(need.verbs, (verb) => isAllowed(verb, need))
      const refused = need.verbs.filter((_, index) => !allowed[index])
      return refused.length > 0 ? [`${refused.join(', ')} ${describe(need)}`] : []
    }),
  )
  return missing.flat()
}

function describe({ resource, subresource, namespace, name }: Need): string {
  const scope = namespace ? ` in namespace ${namespace}` : ' in all namespaces'
  return `${qualifiedName(resource)}${name ? `/${name}` : ''}${subresource ? ` (${subresource})` : ''}${resource.namespaced ? scope : ''}`
}
