import type { Manifest } from './object.ts'
import { listAt, textAt, valueAt } from './value-at.ts'
import type { GroupKind } from './workload.ts'

export const SERVICE: GroupKind = { group: '', kind: 'Service' }

export function isService({ group, kind }: GroupKind): boolean {
  return group === SERVICE.group && kind === SERVICE.kind
}

export function nodePortsOf(service: Manifest | undefined): number[] {
  if (!['NodePort', 'LoadBalancer'].includes(textAt(service, ['spec', 'type']) ?? '')) return []
  const ports = [
    ...listAt(service, ['spec', 'ports']).map((port) => valueAt(port, ['nodePort'])),
    valueAt(service, ['spec', 'healthCheckNodePort']),
  ]
  return [...new Set(ports.map(Number).filter((port) => port > 0))]
}
