import { isBuiltIn, isKind, LONG_RUNNING_KINDS } from './kinds.ts'
import type { Labels } from './labels.ts'
import { type GroupKind, idOf, isRecord, kindKeyOf, type Manifest } from './object.ts'
import { listAt, type Node, nodesAt, textAt, valueAt } from './value-at.ts'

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

export function podTemplateOf(workload: Manifest | undefined): Node | undefined {
  const path = workload && (isCustomWorkload(workload) ? TEMPLATE : templatePathOf(idOf(workload)))
  const template = path && valueAt(workload, path)
  return isRecord(template) ? template : undefined
}

/** Whether a custom resource has the shape of a Deployment, as a Rollout does. Its Pods are then just as it says. */
export function isCustomWorkload(object: Manifest): boolean {
  return (
    !isBuiltIn(idOf(object).group) &&
    isRecord(valueAt(object, ['spec', 'selector'])) &&
    listAt(object, [...TEMPLATE, 'spec', 'containers']).length > 0
  )
}

export function keepsPodsRunning(object: Manifest | undefined): boolean {
  return object !== undefined && (isKind(idOf(object), ...LONG_RUNNING_KINDS) || isCustomWorkload(object))
}

/** Whether an object keeps at least one Pod running. */
export function hasPods(object: Manifest | undefined): boolean {
  return object !== undefined && keepsPodsRunning(object) && replicasOf(object) > 0
}

/**
 * Returns a workload's Pod spec, or all those inside a custom resource. A policy has only patterns of Pods, and an
 * object of no namespace does not say where its Pods run.
 */
export function podSpecsOf(object: Manifest): Node[] {
  const { group, kind, namespace } = idOf(object)
  if (isBuiltIn(group)) return nodesAt(podTemplateOf(object), 'spec')
  return namespace && !kind.includes('Policy') ? findPodSpecs(object.spec) : []
}

function findPodSpecs(value: unknown): Node[] {
  if (Array.isArray(value)) return value.flatMap(findPodSpecs)
  // A whole manifest inside a custom resource may be meant for another namespace or cluster.
  if (!isRecord(value) || (value.apiVersion && value.kind)) return []
  return containersIn(value).length > 0 ? [value] : Object.values(value).flatMap(findPodSpecs)
}

export function podLabelsOf(workload: Manifest | undefined): Labels | undefined {
  const template = podTemplateOf(workload)
  return template && ((valueAt(template, ['metadata', 'labels']) ?? {}) as Labels)
}

export function containersOf(workload: Manifest | undefined): Node[] {
  return containersIn(podTemplateOf(workload)?.spec)
}

export function containersIn(podSpec: unknown): Node[] {
  return ['initContainers', 'containers'].flatMap((list) => listAt(podSpec, [list])).filter(isRecord)
}

/** Returns each use of a volume by a container, as a mount or as a device. */
export function mountsIn(podSpec: unknown, volume: unknown): Node[] {
  return containersIn(podSpec)
    .flatMap((container) => [...nodesAt(container, 'volumeMounts'), ...nodesAt(container, 'volumeDevices')])
    .filter(({ name }) => name === volume)
}

export function replicasOf(workload: Manifest): number {
  return Number(valueAt(workload, ['spec', 'replicas']) ?? 1)
}

/** Returns the number of Pods in an amount such as 2 or '25%'. */
export function podsIn(amount: unknown, total: number, round: (pods: number) => number): number {
  return String(amount).endsWith('%')
    ? round((Number.parseFloat(String(amount)) * total) / 100)
    : Number(amount)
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
  const limit = (field: string, round: (pods: number) => number): number =>
    podsIn(valueAt(strategy, ['rollingUpdate', field]) ?? '25%', replicasOf(workload), round)
  return limit('maxUnavailable', Math.floor) === 0 && limit('maxSurge', Math.ceil) > 0
}

export function nodePortsOf(service: Manifest | undefined): number[] {
  if (!['NodePort', 'LoadBalancer'].includes(textAt(service, ['spec', 'type']) ?? '')) return []
  const ports = [
    ...listAt(service, ['spec', 'ports']).map((port) => valueAt(port, ['nodePort'])),
    valueAt(service, ['spec', 'healthCheckNodePort']),
  ]
  return [...new Set(ports.map(Number).filter((port) => port > 0))]
}
