import { APPLICATIONS } from '../clients/argocd/application.ts'
import { isBuiltIn, isKind, PODS } from '../objects/kinds.ts'
import { type GroupKind, idOf, kindKeyOf, type LiveObject } from '../objects/object.ts'
import { trueCondition } from '../objects/status.ts'
import { listAt, textAt } from '../objects/value-at.ts'
import { listOf } from '../util/text.ts'
import type { Health, Observation } from './health.ts'
import { applicationHealth } from './kinds/application.ts'
import { claimHealth } from './kinds/claim.ts'
import { conditionsHealth } from './kinds/conditions.ts'
import { jobHealth } from './kinds/job.ts'
import { podHealth } from './kinds/pods.ts'
import { withCycles } from './kinds/restarts.ts'
import { serviceHealth } from './kinds/service.ts'
import { workloadHealth } from './kinds/workload.ts'

const HEALTH_CHECKS: Record<string, (observation: Observation) => Health> = {
  'apps/Deployment': workloadHealth,
  'apps/StatefulSet': workloadHealth,
  'apps/DaemonSet': workloadHealth,
  'apps/ReplicaSet': workloadHealth,
  'batch/Job': jobHealth,
  '/Pod': podHealth,
  '/PersistentVolumeClaim': claimHealth,
  '/Service': serviceHealth,
  [kindKeyOf(APPLICATIONS)]: applicationHealth,
}

/** Whether objects of this kind have a health to assess. A ConfigMap or a Role works as soon as it exists. */
export function hasHealth(kind: GroupKind): boolean {
  return kindKeyOf(kind) in HEALTH_CHECKS || !isBuiltIn(kind.group)
}

export function makesPods(kind: GroupKind): boolean {
  return isLongRunning(kind) || HEALTH_CHECKS[kindKeyOf(kind)] === jobHealth
}

/** Whether the kind's Pods are meant to keep running, unlike a Job's. */
export function isLongRunning(kind: GroupKind): boolean {
  return HEALTH_CHECKS[kindKeyOf(kind)] === workloadHealth
}

/** Whether a restart of the object's containers is a bad sign. That goes for a bare Pod too, unless it is a task. */
export function keepsRunning(live: LiveObject): boolean {
  const id = idOf(live)
  return isLongRunning(id) || (isKind(id, PODS) && textAt(live, ['spec', 'restartPolicy']) === 'Always')
}

export function assessHealth(observation: Observation): Health {
  const { live } = observation
  if (live.metadata.deletionTimestamp) return deletionHealth(live)
  const health = (HEALTH_CHECKS[kindKeyOf(idOf(live))] ?? conditionsHealth)(observation)
  return keepsRunning(live) ? withCycles(observation, health) : health
}

function deletionHealth(live: LiveObject): Health {
  const finalizers = [
    ...(live.metadata.finalizers ?? []),
    ...listAt(live, ['spec', 'finalizers']).map(String),
  ]
  const remaining = trueCondition(live, 'NamespaceFinalizersRemaining')?.message
  return {
    status: 'progressing',
    cause: 'terminating',
    summary: `it is being deleted${finalizers.length > 0 ? `, and waits for the finalizer ${listOf(finalizers, 3)}` : ''}`,
    details: remaining ? [remaining] : [],
  }
}
