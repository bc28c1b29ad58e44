import { isUpdateBy, KUBECTL_CLIENT_SIDE } from '../objects/fields/managers.ts'
import type { Resource } from '../objects/kinds.ts'
import {
  ANNOTATION_LIMIT,
  LAST_APPLIED,
  type LiveMetadata,
  lastAppliedOf,
  type ObjectId,
} from '../objects/object.ts'
import { ShipstepError } from '../util/errors.ts'
import { parseBytes } from '../util/units.ts'
import type { Selection } from './results.ts'

export interface RepairCandidate {
  resource: Resource
  metadata: LiveMetadata
  /** Also hand over what the target itself wrote client-side, where it will not do that on its own. */
  withOwnUpdates?: boolean
  /** Also hand over what `kubectl apply --server-side` wrote. */
  withKubectlApplies?: boolean
}

// The default is half the limit, because real CRDs have grown by half in one release.
const DEFAULT_THRESHOLD = '128Ki'
const LARGEST_VALUE = ANNOTATION_LIMIT - LAST_APPLIED.length

export function parseThreshold(threshold: string | number = DEFAULT_THRESHOLD): number {
  const bytes = parseBytes(threshold)
  if (bytes < LARGEST_VALUE) return bytes
  throw new ShipstepError(
    `Nothing can exceed a threshold of ${threshold}: the API server stores at most ${LARGEST_VALUE} bytes of last-applied`,
    `Choose a lower one, such as ${DEFAULT_THRESHOLD}.`,
  )
}

export function selectionTest({
  threshold,
  includeStripped,
}: Selection): (metadata: LiveMetadata) => boolean {
  const bytes = parseThreshold(threshold)
  return (metadata) => {
    const lastApplied = lastAppliedOf(metadata)
    if (lastApplied !== undefined) return Buffer.byteLength(lastApplied) > bytes
    return Boolean(
      includeStripped && metadata.managedFields?.some((entry) => isUpdateBy(entry, KUBECTL_CLIENT_SIDE)),
    )
  }
}

export function candidateId({ resource, metadata }: RepairCandidate): ObjectId {
  return {
    group: resource.group,
    kind: resource.kind,
    namespace: metadata.namespace ?? '',
    name: metadata.name,
  }
}
