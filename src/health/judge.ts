import { APPLICATIONS } from '../clients/argocd/application.ts'
import { isBuiltIn } from '../objects/kinds.ts'
import { type GroupKind, idOf, kindKeyOf, type LiveObject } from '../objects/object.ts'
import { trueCondition } from '../objects/status.ts'
import { listAt } from '../objects/value-at.ts'
import { listOf } from '../util/text.ts'
import type { Health, Sighting } from './health.ts'
import { applicationHealth } from './kinds/application.ts'
import { claimHealth } from './kinds/claim.ts'
import { conditionsHealth } from './kinds/conditions.ts'
import { jobHealth } from './kinds/job.ts'
import { podHealth } from './kinds/pods.ts'
import { serviceHealth } from './kinds/service.ts'
import { workloadHealth } from './kinds/workload.ts'

const JUDGES: Record<string, (sighting: Sighting) => Health> = {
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

/** A ConfigMap, a role and the like work as soon as they exist. */
export function hasHealth(kind: GroupKind): boolean {
  return kindKeyOf(kind) in JUDGES || !isBuiltIn(kind.group)
}

export function makesPods(kind: GroupKind): boolean {
  return isServer(kind) || JUDGES[kindKeyOf(kind)] === jobHealth
}

/** Whether its Pods are meant to keep running. */
export function isServer(kind: GroupKind): boolean {
  return JUDGES[kindKeyOf(kind)] === workloadHealth
}

export function healthOf(sighting: Sighting): Health {
  const { live } = sighting
  if (live.metadata.deletionTimestamp) return deletionHealth(live)
  return (JUDGES[kindKeyOf(idOf(live))] ?? conditionsHealth)(sighting)
}

function deletionHealth(live: LiveObject): Health {
  const finalizers = [
    ...(live.metadata.finalizers ?? []),
    ...listAt(live, ['spec', 'finalizers']).map(String),
  ]
  const remaining = trueCondition(live, 'NamespaceFinalizersRemaining')?.message
  return {
    status: 'progressing',
    summary: `it is being deleted${finalizers.length > 0 ? `, and waits for the finalizer ${listOf(finalizers, 3)}` : ''}`,
    details: remaining ? [remaining] : [],
  }
}
