import type { Address } from '../../clients/kube/resource.ts'
import type { Resource } from '../../objects/kinds.ts'
import { describeObject } from '../../objects/object.ts'
import type { StepWrites } from './writes.ts'

/** The object that a call of `kube` is about. */
export interface CallTarget {
  resource: Resource
  address: Address
  timeoutMs: number
  writes: StepWrites
}

export function describeTarget({
  resource: { kind },
  address: { namespace = '', name },
}: CallTarget): string {
  return describeObject({ kind, namespace, name })
}
