import type { Manifest } from './object.ts'
import { listAt, textAt, valueAt } from './value-at.ts'

export function nodePortsOf(service: Manifest | undefined): number[] {
  if (!['NodePort', 'LoadBalancer'].includes(textAt(service, ['spec', 'type']) ?? '')) return []
  const ports = [
    ...listAt(service, ['spec', 'ports']).map((port) => valueAt(port, ['nodePort'])),
    valueAt(service, ['spec', 'healthCheckNodePort']),
  ]
  return [...new Set(ports.map(Number).filter((port) => port > 0))]
}
