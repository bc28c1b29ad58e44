import type { Labels } from './labels.ts'
import { isRecord, type Manifest } from './object.ts'
import { nodesAt, textAt, valueAt } from './value-at.ts'
import { containersOf } from './workload.ts'

// Labels that Kubernetes adds to each Pod of a StatefulSet, and that no template has.
const PER_POD = ['statefulset.kubernetes.io/pod-name', 'apps.kubernetes.io/pod-index']

export interface ServicePort {
  port: number
  name: string | undefined
  protocol: string
  /** The name or number of the Pods' port. */
  target: string | number
}

export interface ContainerPort {
  number: number
  name: string | undefined
  protocol: string
}

/** Returns the labels by which a Service selects Pod templates, or undefined if it selects none. */
export function podSelectorOf(service: Manifest | undefined): Labels | undefined {
  const selector = valueAt(service, ['spec', 'selector'])
  if (!isRecord(selector) || textAt(service, ['spec', 'type']) === 'ExternalName') return undefined
  const entries = Object.entries(selector).filter(([key]) => !PER_POD.includes(key))
  return entries.length > 0 ? (Object.fromEntries(entries) as Labels) : undefined
}

export function servicePortsOf(service: Manifest | undefined): ServicePort[] {
  return nodesAt(service, 'spec.ports').map((it) => ({
    port: Number(it.port),
    name: textAt(it, ['name']),
    protocol: protocolOf(it),
    target: textAt(it, ['targetPort']) ?? Number(it.targetPort || it.port),
  }))
}

export function containerPortsOf(workload: Manifest | undefined): ContainerPort[] {
  return containersOf(workload)
    .flatMap((container) => nodesAt(container, 'ports'))
    .map((it) => ({ number: Number(it.containerPort), name: textAt(it, ['name']), protocol: protocolOf(it) }))
}

/** Returns the port to which a Service's port leads, if the workload's Pods declare it. */
export function declaredTargetOf(
  { target, protocol }: ServicePort,
  workload: Manifest,
): ContainerPort | undefined {
  return containerPortsOf(workload).find(
    (it) => it.protocol === protocol && [it.name, it.number].includes(target),
  )
}

export function describePort({ name, number }: ContainerPort): string {
  return name ? `${number} (${name})` : `${number}`
}

export function protocolOf(port: unknown): string {
  return textAt(port, ['protocol']) ?? 'TCP'
}
