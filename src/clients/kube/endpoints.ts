import type { V1EndpointSlice } from '@kubernetes/client-node'
import type { KubeClient } from './client.ts'
import { listKeeping } from './pages.ts'
import { type Address, ENDPOINT_SLICES } from './resource.ts'

/** A Pod that has none of the Service's target ports is listed too, in a slice without ports, and does not count. */
export async function countEndpoints(
  kube: KubeClient,
  { namespace, name }: Address,
  { hasPorts = true } = {},
): Promise<{ ready: number; all: number }> {
  const query = { namespace, labelSelector: `kubernetes.io/service-name=${name}` }
  const readiness = await listKeeping(
    kube,
    ENDPOINT_SLICES,
    query,
    ({ endpoints, ports }: V1EndpointSlice) =>
      hasPorts && !ports?.length
        ? []
        : (endpoints ?? []).map(({ conditions }) => conditions?.ready !== false),
  )
  return { ready: readiness.filter(Boolean).length, all: readiness.length }
}
