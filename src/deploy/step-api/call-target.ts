import type { Address, Resource } from '../../clients/kube/resource.ts'
import { nameOf } from '../../objects/object.ts'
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
  return nameOf({ kind, namespace, name })
}
