import type { LiveObject } from '../../objects/object.ts'
import { isUnhealthy, trueCondition } from '../../objects/status.ts'
import { eventsAbout, warningLines } from '../events.ts'
import { FAULT_TOLERANCE_MS, failedHealth, type Health, type Observation, type Pod } from '../health.ts'
import { brokenContainerOf, hasEnded } from './containers.ts'
import { evictionLines, refusedPodOf } from './evictions.ts'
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
  const health = rolloutHealth(observation)
  return {
    ...health,
    ...(isUnhealthy(health.status) && {
      details: [...evictionLines(observation), ...(health.details ?? [])],
    }),
    serving: podCountsOf(observation.live as LiveObject & Workload).available,
  }
}

function rolloutHealth(observation: Observation): Health {
  const workload = observation.live as LiveObject & Workload
  if (!isGenerationObserved(workload)) return { status: 'progressing', summary: GENERATION_NOT_OBSERVED }
  const { wanted, present, updated, available } = podCountsOf(workload)
  const { state } = rolloutState(workload)
  const counts = formatCounts(workload)
  if (workload.kind === 'DaemonSet' && wanted === 0 && observation.isChanged && observation.before?.serving)
    return failedHealth(workload, 'it had Pods, and now matches no node', [
      `Check its nodeSelector, affinity and tolerations. If it is meant to run nowhere, pass --accept unhealthy=${workload.metadata.name}.`,
    ])
  // A workload's counts lag behind its Pods.
  const hasCrashed = unreadyPodsOf(observation).some(brokenContainerOf)
  if (state === 'done' && hasCrashed) return unfinishedHealth(observation, counts, false)
  if (state === 'done' && updated >= wanted) return { status: 'healthy', summary: counts }
  if (state === 'done' || (workload.spec.paused && (available >= wanted || present === 0))) {
    const partition = `its partition is ${workload.spec.updateStrategy?.rollingUpdate?.partition}`
    return { status: 'not-rolled-out', summary: `${whyNoRollout(workload) ?? partition}: ${counts}` }
  }
  return unfinishedHealth(observation, counts, state === 'failed')
}

function unfinishedHealth(observation: Observation, counts: string, isOverdue: boolean): Health {
  const workload = observation.live as LiveObject & Workload
  const unready = unreadyPodsOf(observation)
  const { reason, faults, details, logs } = explainPods(observation, unready)
  const summary = reason ? `${reason}: ${counts}` : counts
  if (faults.length > 0) {
    const stuck = unready.filter((pod) => isOutdated(workload, pod))
    return {
      status: 'failed',
      summary,
      details: [...details, ...stuckPodAdvice(observation, stuck)],
      logs,
      faults,
    }
  }
  const refusal = podCreationError(observation, unready.length === 0)
  if (refusal) return refusedPodHealth(workload, refusal, counts)
  const refused = refusedPodOf(observation)
  if (refused)
    return failedHealth(
      workload,
      `a node refuses its Pods: ${counts}`,
      explainPods(observation, [refused]).details,
    )
  if (isOverdue)
    return { ...failedHealth(workload, `its progress deadline has passed: ${counts}`, details), logs }
  return {
    status: 'progressing',
    summary,
    details: reason ? details : warningLines(observation, workload.metadata.uid),
    cause: reason === 'NotReady' ? 'not-ready' : undefined,
    logs,
  }
}

function unreadyPodsOf({ pods = [] }: Observation): Pod[] {
  return pods.filter((pod) => isUnready(pod) && !hasEnded(pod))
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
export function podCreationError(observation: Observation, isUnexplained: boolean): string | undefined {
  const { live } = observation
  const event = isUnexplained ? eventsAbout(observation, live.metadata.uid).at(-1) : undefined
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
