import type { LabelSelector } from '../../objects/labels.ts'
import type { LiveMetadata } from '../../objects/object.ts'

export interface Workload {
  kind: string
  metadata: LiveMetadata
  spec: {
    replicas?: number
    paused?: boolean
    selector?: LabelSelector
    updateStrategy?: { type?: string; rollingUpdate?: { partition?: number } }
  }
  status?: {
    observedGeneration?: number
    replicas?: number
    updatedReplicas?: number
    availableReplicas?: number
    desiredNumberScheduled?: number
    updatedNumberScheduled?: number
    numberAvailable?: number
    conditions?: { type: string; reason?: string; message?: string }[]
  }
}

export type Rollout = { state: 'done' } | { state: 'waiting' | 'failed'; detail: string }

/** How a workload's rollout stands. A status from before its last change counts for nothing. */
export function rolloutOf({ kind, metadata, spec, status = {} }: Workload): Rollout {
  if ((status.observedGeneration ?? 0) < (metadata.generation ?? 0))
    return { state: 'waiting', detail: 'its controller has not seen the change' }
  const stall = status.conditions?.find(({ reason }) => reason === 'ProgressDeadlineExceeded')

  const isDaemonSet = kind === 'DaemonSet'
  const wanted = (isDaemonSet ? status.desiredNumberScheduled : spec.replicas) ?? 0
  const present = isDaemonSet ? wanted : (status.replicas ?? 0)
  const updated = (isDaemonSet ? status.updatedNumberScheduled : status.updatedReplicas) ?? 0
  const available = (isDaemonSet ? status.numberAvailable : status.availableReplicas) ?? 0
  const { type, rollingUpdate } = spec.updateStrategy ?? {}
  const toUpdate = type === 'OnDelete' ? 0 : wanted - (rollingUpdate?.partition ?? 0)

  if (updated >= toUpdate && present === wanted && available >= wanted) return { state: 'done' }
  const detail = `${wanted} wanted, ${present} present, ${updated} updated, ${available} available`
  // Scaling down is how a stalled Deployment is often dealt with, and needs no progress from it.
  return stall && wanted > 0
    ? { state: 'failed', detail: `${detail}: ${stall.message}` }
    : { state: 'waiting', detail }
}

/** Why a change to its template would replace no Pod, if that is so. */
export function restartObstacle({ spec }: Workload): string | undefined {
  if (spec.paused) return 'it is paused'
  return spec.updateStrategy?.type === 'OnDelete' ? 'its update strategy is OnDelete' : undefined
}
