import { type GroupKind, idOf, isRecord, kindKeyOf, type Manifest } from './object.ts'
import { listAt, textAt, valueAt } from './value-at.ts'

const TEMPLATE = ['spec', 'template']
const TEMPLATE_PATHS: Record<string, string[]> = {
  '/Pod': [],
  '/ReplicationController': TEMPLATE,
  'apps/DaemonSet': TEMPLATE,
  'apps/Deployment': TEMPLATE,
  'apps/ReplicaSet': TEMPLATE,
  'apps/StatefulSet': TEMPLATE,
  'batch/CronJob': ['spec', 'jobTemplate', ...TEMPLATE],
  'batch/Job': TEMPLATE,
}

/** Returns the path of a kind's Pod template, or undefined if it has none. A Pod is its own template. */
export function templatePathOf(kind: GroupKind): string[] | undefined {
  return TEMPLATE_PATHS[kindKeyOf(kind)]
}

export function podTemplateOf(workload: Manifest | undefined): Record<string, unknown> | undefined {
  const path = workload && templatePathOf(idOf(workload))
  const template = path && valueAt(workload, path)
  return isRecord(template) ? template : undefined
}

export function podLabelsOf(workload: Manifest | undefined): Record<string, string> | undefined {
  const template = podTemplateOf(workload)
  return template && ((valueAt(template, ['metadata', 'labels']) ?? {}) as Record<string, string>)
}

export function containersOf(workload: Manifest | undefined): Record<string, unknown>[] {
  return ['initContainers', 'containers']
    .flatMap((list) => listAt(podTemplateOf(workload), ['spec', list]))
    .filter(isRecord)
}

export function replicasOf(workload: Manifest): number {
  return Number(valueAt(workload, ['spec', 'replicas']) ?? 1)
}

/** Returns an image's name without registry or tag: `postgres` for `docker.io/library/postgres:15`. */
export function imageBaseName(image: string): string {
  return image.split('@')[0]?.split('/').at(-1)?.split(':')[0] ?? ''
}

/** Whether the controller replaces the Pods by itself when the template changes. */
export function rollsOutAutomatically(workload: Manifest): boolean {
  const strategy = valueAt(workload, ['spec', 'updateStrategy'])
  const partition = Number(valueAt(strategy, ['rollingUpdate', 'partition']) ?? 0)
  return (
    valueAt(workload, ['spec', 'paused']) !== true &&
    textAt(strategy, ['type']) !== 'OnDelete' &&
    partition < replicasOf(workload)
  )
}

/** Whether a rollout keeps every old Pod until a new one is ready. */
export function needsSurgePod(workload: Manifest): boolean {
  const strategy = valueAt(workload, ['spec', 'strategy'])
  if (workload.kind !== 'Deployment' || textAt(strategy, ['type']) === 'Recreate') return false
  const podsIn = (field: string, round: (amount: number) => number): number => {
    const amount = String(valueAt(strategy, ['rollingUpdate', field]) ?? '25%')
    return amount.endsWith('%')
      ? round((Number.parseFloat(amount) * replicasOf(workload)) / 100)
      : Number(amount)
  }
  return podsIn('maxUnavailable', Math.floor) === 0 && podsIn('maxSurge', Math.ceil) > 0
}

export function nodePortsOf(service: Manifest | undefined): number[] {
  if (!['NodePort', 'LoadBalancer'].includes(textAt(service, ['spec', 'type']) ?? '')) return []
  const ports = [
    ...listAt(service, ['spec', 'ports']).map((port) => valueAt(port, ['nodePort'])),
    valueAt(service, ['spec', 'healthCheckNodePort']),
  ]
  return [...new Set(ports.map(Number).filter((port) => port > 0))]
}
