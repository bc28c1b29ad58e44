import { ApiError, orApiError } from '../clients/kube/api-error.ts'
import { isAddressable } from '../clients/kube/resource.ts'
import { isKind, JOBS } from '../objects/kinds.ts'
import type { LiveObject } from '../objects/object.ts'
import { replicasOf } from '../objects/workload.ts'
import { FAULT_TOLERANCE_MS, type Health, type Pod } from './health.ts'
import { hasEnded } from './kinds/containers.ts'
import type { HealthReader } from './reader.ts'
import type { HealthTarget } from './targets.ts'

export interface ReadResult {
  target: HealthTarget
  live?: LiveObject
  /** Why the object could not be read. */
  refusal?: { status: number; message: string }
  /** For a Job that no longer exists, the reason of its last Event. */
  lastEventReason?: string
}

export type PresentResult = ReadResult & { live: LiveObject }

export async function readTarget(reader: HealthReader, target: HealthTarget): Promise<ReadResult> {
  const { discovery, objects } = reader
  const [resource] = discovery.versionsOf(target.id)
  const isDown = discovery.unavailable.some((apiVersion) => apiVersion.startsWith(`${target.id.group}/`))
  if (!resource) return { target, refusal: isDown ? { status: 503, message: 'Its API is down.' } : undefined }
  const reply = isAddressable(resource, target.id)
    ? await orApiError(objects.get(resource, target.id))
    : undefined
  if (!reply && target.role === 'template' && resource.kind === 'Job')
    return { target, lastEventReason: await reader.readLastEventReason(target.id) }
  return reply instanceof ApiError ? { target, refusal: reply } : { target, live: reply }
}

export function isPresent(found: ReadResult): found is PresentResult {
  return found.live !== undefined
}

export function shouldAssess({ target: { role, id }, live, refusal }: ReadResult): boolean {
  if (role === 'template' || refusal) return true
  if (!live) return false
  if (role === 'leaving') return Boolean(live.metadata.deletionTimestamp)
  if (role === 'bystander') return !live.metadata.deletionTimestamp
  // An operator leaves behind the Pods that it has replaced, and a Rollout its old ReplicaSets.
  const isSpent =
    id.kind === 'Pod' ? hasEnded(live as Pod) : id.kind === 'ReplicaSet' && replicasOf(live) === 0
  return role !== 'owned' || !isSpent
}

export function healthWithoutObject({ target: { id }, refusal, lastEventReason = '' }: ReadResult): Health {
  if (refusal?.status === 403)
    return { status: 'unknown', summary: 'this user may not read it', cause: 'forbidden' }
  if (refusal) return { status: 'progressing', summary: 'it cannot be read', details: [refusal.message] }
  // A finished Job may have been deleted by its ttlSecondsAfterFinished.
  if (lastEventReason === 'Completed') return { status: 'healthy', summary: 'it is complete, and has gone' }
  if (/^(BackoffLimitExceeded|DeadlineExceeded|PodFailurePolicy)$/.test(lastEventReason))
    return {
      status: 'failed',
      summary: `${lastEventReason}, and it has gone`,
      faults: [{ source: '', toleranceMs: 0 }],
    }
  const absent = { summary: 'it does not exist', cause: 'absent' } as const
  if (isKind(id, JOBS)) return { status: 'unknown', ...absent }
  return { status: 'failed', ...absent, faults: [{ source: '', toleranceMs: FAULT_TOLERANCE_MS }] }
}
