import type { V1ContainerStatus } from '@kubernetes/client-node'
import { type Pod, type PodContainer, timeOf } from '../health.ts'

export function containerStatuses({ status }: Pod): V1ContainerStatus[] {
  return [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])]
}

export function containerSpecs({ spec }: Pod): PodContainer[] {
  return [...(spec?.initContainers ?? []), ...(spec?.containers ?? [])]
}

export function specOf(pod: Pod, { name }: V1ContainerStatus): PodContainer | undefined {
  return containerSpecs(pod).find((it) => it.name === name)
}

/** Whether the Pod has ended for good, as an evicted one has. It stays listed long after it has been replaced. */
export function hasEnded({ status }: Pod): boolean {
  return status?.phase === 'Succeeded' || status?.phase === 'Failed'
}

/** Returns the container that keeps a Pod from working: the first that cannot start, or that has exited in error. */
export function brokenContainerOf(pod: Pod): V1ContainerStatus | undefined {
  const mains = pod.status?.containerStatuses ?? []
  const keepsRunning = pod.spec?.restartPolicy === 'Always'
  // The kubelet itself stops a sidecar once the Pod's work is over, so its exit code says nothing then.
  const isOver =
    hasEnded(pod) || (!keepsRunning && mains.length > 0 && mains.every((it) => it.state?.terminated))
  return containerStatuses(pod).find((container) => {
    const { waiting, terminated } = container.state ?? {}
    if (isOver && specOf(pod, container)?.restartPolicy === 'Always') return false
    if (terminated) return terminated.exitCode !== 0 || (keepsRunning && mains.includes(container))
    return /^Err|Error$|BackOff$|^InvalidImageName$/.test(waiting?.reason ?? '')
  })
}

/** Returns when a container's last finished run began and how long it took, or undefined if there is none. */
export function lastRunOf({
  state,
  lastState,
}: V1ContainerStatus): { startedAt: number; lastedMs: number } | undefined {
  const end = state?.terminated ?? lastState?.terminated
  const finishedAt = timeOf(end?.finishedAt)
  // A container that could not be started has 1970 for its start.
  const startedAt = timeOf(end?.startedAt) || finishedAt
  return finishedAt ? { startedAt, lastedMs: finishedAt - startedAt } : undefined
}
