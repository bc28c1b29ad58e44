import type { LiveObject } from '../../objects/object.ts'
import { trueCondition } from '../../objects/status.ts'
import { FAULT_TOLERANCE_MS, failedHealth, type Health, type Observation, warningLines } from '../health.ts'
import { explainPods, isUnready } from './pods.ts'
import {
  GENERATION_NOT_OBSERVED,
  isGenerationObserved,
  podCountsOf,
  rolloutState,
  type Workload,
  whyNoRollout,
} from './rollout.ts'
import { isOutdated, stuckPodAdvice } from './stateful-set.ts'

/** Assesses a Deployment, a StatefulSet, a DaemonSet or a ReplicaSet. */
export function workloadHealth(observation: Observation): Health {
  return {
    ...rolloutHealth(observation),
    isServing: podCountsOf(observation.live as LiveObject & Workload).available > 0,
  }
}

function rolloutHealth(observation: Observation): Health {
  const workload = observation.live as LiveObject & Workload
  if (!isGenerationObserved(workload)) return { status: 'progressing', summary: GENERATION_NOT_OBSERVED }
  const { wanted, present, updated, available } = podCountsOf(workload)
  const { state } = rolloutState(workload)
  const counts = formatCounts(workload)
  if (state === 'done' && updated >= wanted) return { status: 'healthy', summary: counts }
  if (state === 'done' || (workload.spec.paused && (available >= wanted || present === 0))) {
    const partition = `its partition is ${workload.spec.updateStrategy?.rollingUpdate?.partition}`
    return { status: 'not-rolled-out', summary: `${whyNoRollout(workload) ?? partition}: ${counts}` }
  }

  // Failed Pods are ignored, since an evicted Pod lingers long after it has been replaced.
  const unready = (observation.pods ?? []).filter((pod) => isUnready(pod) && pod.status?.phase !== 'Failed')
  const { reason, details, faults } = explainPods(observation, unready)
  if (faults.length > 0) {
    const stuck = unready.filter((pod) => isOutdated(workload, pod))
    return {
      status: 'failed',
      summary: `${reason}: ${counts}`,
      details: [...details, ...stuckPodAdvice(observation, stuck)],
      faults,
    }
  }
  const refusal = podCreationError(observation, unready.length === 0)
  if (refusal) return refusedPodHealth(workload, refusal, counts)
  const summary = reason ? `${reason}: ${counts}` : counts
  if (state === 'failed')
    return failedHealth(workload, `its progress deadline has passed: ${counts}`, details)
  return {
    status: 'progressing',
    summary,
    details: reason ? details : warningLines(observation, workload.metadata.uid),
  }
}

function formatCounts(workload: Workload): string {
  const { wanted, present, updated, available } = podCountsOf(workload)
  const old = present > updated && present > wanted ? `, ${present - updated} old` : ''
  return `${updated}/${wanted} updated, ${available} available${old}`
}

/**
 * Returns why the controller cannot create a Pod. Only a Deployment has that in its status. An Event may be stale, so
 * it counts only if `isUnexplained`.
 */
export function podCreationError(
  { live, warnings }: Observation,
  isUnexplained: boolean,
): string | undefined {
  const event = isUnexplained ? warnings.get(live.metadata.uid) : undefined
  const refusal = trueCondition(live, 'ReplicaFailure') ?? event
  return refusal?.reason === 'FailedCreate' ? refusal.message : undefined
}

/** The health of a workload or Job whose Pods the API server refuses. */
export function refusedPodHealth(live: LiveObject, refusal: string, counts?: string): Health {
  // A full quota often has room again once the old Pods have ended.
  const toleranceMs = refusal.includes('exceeded quota') ? 3 * FAULT_TOLERANCE_MS : FAULT_TOLERANCE_MS
  const summary = counts ? `a Pod cannot be created: ${counts}` : 'a Pod cannot be created'
  return { ...failedHealth(live, summary, [refusal], toleranceMs), cause: 'pod-refused' }
}
