import type { V1DaemonSetStatus, V1StatefulSetStatus } from '@kubernetes/client-node'
import type { LabelSelector } from '../../objects/labels.ts'
import type { LiveMetadata } from '../../objects/object.ts'
import { findCondition } from '../../objects/status.ts'

export interface Workload {
  kind: string
  metadata: LiveMetadata
  spec: {
    replicas?: number
    paused?: boolean
    selector?: LabelSelector
    updateStrategy?: { type?: string; rollingUpdate?: { partition?: number } }
  }
  status?: Partial<V1StatefulSetStatus & V1DaemonSetStatus>
}

export type Rollout = { state: 'done' } | { state: 'waiting' | 'failed'; detail: string }

export const GENERATION_NOT_OBSERVED = 'its controller has not seen the change'

export function isGenerationObserved({ metadata, status }: Workload): boolean {
  return (status?.observedGeneration ?? 0) >= (metadata.generation ?? 0)
}

export function podCountsOf({
  kind,
  spec,
  status = {},
}: Workload): Record<'wanted' | 'present' | 'updated' | 'available', number> {
  const isDaemonSet = kind === 'DaemonSet'
  const wanted = (isDaemonSet ? status.desiredNumberScheduled : spec.replicas) ?? 0
  const present = isDaemonSet ? wanted : (status.replicas ?? 0)
  const updated =
    kind === 'ReplicaSet' ? present : isDaemonSet ? status.updatedNumberScheduled : status.updatedReplicas
  const available = (isDaemonSet ? status.numberAvailable : status.availableReplicas) ?? 0
  return { wanted, present, updated: updated ?? 0, available }
}

/** Returns the state of a workload's rollout, ignoring a status that is older than its last change. */
export function rolloutState(workload: Workload): Rollout {
  if (!isGenerationObserved(workload)) return { state: 'waiting', detail: GENERATION_NOT_OBSERVED }
  const { wanted, present, updated, available } = podCountsOf(workload)
  const { type, rollingUpdate } = workload.spec.updateStrategy ?? {}
  const toUpdate = type === 'OnDelete' ? 0 : wanted - (rollingUpdate?.partition ?? 0)
  if (updated >= toUpdate && present === wanted && available >= wanted) return { state: 'done' }

  const detail = `${wanted} wanted, ${present} present, ${updated} updated, ${available} available`
  const progress = findCondition(workload, 'Progressing')
  // A stalled Deployment that is scaled to zero has not failed, since it needs no progress to get there.
  return progress?.reason === 'ProgressDeadlineExceeded' && wanted > 0
    ? { state: 'failed', detail: `${detail}: ${progress.message}` }
    : { state: 'waiting', detail }
}

/** Returns why a change to the workload's template would replace no Pod, or undefined if it would. */
export function whyNoRollout({ spec }: Workload): string | undefined {
  if (spec.paused) return 'it is paused'
  return spec.updateStrategy?.type === 'OnDelete' ? 'its update strategy is OnDelete' : undefined
}
