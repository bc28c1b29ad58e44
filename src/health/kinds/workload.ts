import type { LiveObject } from '../../objects/object.ts'
import { trueCondition } from '../../objects/status.ts'
import { failing, type Health, PATIENCE_MS, type Sighting, warningLines } from '../health.ts'
import { explainPods, isUnready } from './pods.ts'
import { isSeen, NOT_SEEN, podCountsOf, restartObstacle, rolloutOf, type Workload } from './rollout.ts'
import { isOutdated, stuckLines } from './stateful-set.ts'

export const POD_REFUSED = 'a Pod cannot be created'

/** A Deployment, a StatefulSet, a DaemonSet or a ReplicaSet. */
export function workloadHealth(sighting: Sighting): Health {
  return {
    ...rolloutHealth(sighting),
    isServing: podCountsOf(sighting.live as LiveObject & Workload).available > 0,
  }
}

function rolloutHealth(sighting: Sighting): Health {
  const workload = sighting.live as LiveObject & Workload
  if (!isSeen(workload)) return { status: 'progressing', summary: NOT_SEEN }
  const { wanted, present, updated, available } = podCountsOf(workload)
  const { state } = rolloutOf(workload)
  const counts = `${updated}/${wanted} updated, ${available} available${present > updated && present > wanted ? `, ${present - updated} old` : ''}`
  if (state === 'done' && updated >= wanted) return { status: 'healthy', summary: counts }
  if (state === 'done' || (workload.spec.paused && (available >= wanted || present === 0))) {
    const partition = `its partition is ${workload.spec.updateStrategy?.rollingUpdate?.partition}`
    return { status: 'not-rolled-out', summary: `${restartObstacle(workload) ?? partition}: ${counts}` }
  }

  // An evicted Pod lingers, though it has long been replaced.
  const unready = (sighting.pods ?? []).filter((pod) => isUnready(pod) && pod.status?.phase !== 'Failed')
  const { reason, details, faults } = explainPods(sighting, unready)
  if (faults.length > 0) {
    const stuck = unready.filter((pod) => isOutdated(workload, pod))
    return {
      status: 'failed',
      summary: `${reason}: ${counts}`,
      details: [...details, ...stuckLines(sighting, stuck)],
      faults,
    }
  }
  const refusal = refusalOf(sighting, unready.length === 0)
  if (refusal) return failing(workload, `${POD_REFUSED}: ${counts}`, [refusal], patienceWith(refusal))
  const summary = reason ? `${reason}: ${counts}` : counts
  if (state === 'failed') return failing(workload, `its progress deadline has passed: ${counts}`, details)
  return {
    status: 'progressing',
    summary,
    details: reason ? details : warningLines(sighting, workload.metadata.uid),
  }
}

/** Only a Deployment says it in its status. An Event may be old, so it counts only while nothing else explains the lack. */
export function refusalOf({ live, warnings }: Sighting, isUnexplained: boolean): string | undefined {
  const event = isUnexplained ? warnings.get(live.metadata.uid) : undefined
  const refusal = trueCondition(live, 'ReplicaFailure') ?? event
  return refusal?.reason === 'FailedCreate' ? refusal.message : undefined
}

/** A full quota often has room again once the old Pods have ended. */
export function patienceWith(refusal: string): number {
  return refusal.includes('exceeded quota') ? 3 * PATIENCE_MS : PATIENCE_MS
}
