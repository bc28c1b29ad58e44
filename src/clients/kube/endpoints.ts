import type { V1EndpointSlice } from '@kubernetes/client-node'
import { ENDPOINT_SLICES } from '../../objects/kinds.ts'
import type { BatchReader } from './batch-reader.ts'
import type { Address } from './resource.ts'

/**
 * Counts a Service's endpoints. A Pod that has none of the target ports is listed in a slice without ports, and does
 * not count.
 */
export async function readEndpointCounts(
  objects: BatchReader,
  { namespace, name }: Address,
  { hasPorts = true } = {},
): Promise<{ ready: number; all: number }> {
  const query = { namespace, selector: { matchLabels: { 'kubernetes.io/service-name': name } } }
  const readiness = await objects.select(ENDPOINT_SLICES, query, ({ endpoints, ports }: V1EndpointSlice) =>
    hasPorts && !ports?.length ? [] : (endpoints ?? []).map(({ conditions }) => conditions?.ready !== false),
  )
  return { ready: readiness.filter(Boolean).length, all: readiness.length }
}
