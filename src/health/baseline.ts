import { createHash } from 'node:crypto'
import { isRecord, keyOf, type LiveObject, type ObjectId } from '../objects/object.ts'
import { HEALTH_STATUSES, type HealthStatus, isUnhealthy } from '../objects/status.ts'
import type { Baseline } from '../state/ledger/baselines.ts'

/** An object's health before the run, with a hash of its spec to tell whether the run has changed it. */
export interface BaselineHealth {
  status: HealthStatus
  fingerprint: string
  serving?: number
}

export type BaselineLookup = (id: ObjectId) => BaselineHealth | undefined

export function decodeBaselines(baselines: Baseline[]): BaselineLookup {
  const known = new Map<string | undefined, BaselineHealth>()
  // Several releases may know of one check, or of an object that has moved. If any found it healthy, that stands.
  for (const word of baselines.toReversed().flatMap(({ objects }) => objects.split(' '))) {
    const [identity, initial, fingerprint = '', serving] = word.split(':')
    const status = HEALTH_STATUSES.find((it) => it[0] === initial)
    if (status && known.get(identity)?.status !== 'healthy')
      known.set(identity, { status, fingerprint, serving: serving ? Number(serving.slice(1) || 1) : 0 })
  }
  return (id) => known.get(idHash(id))
}

/** Encodes objects for a stored baseline. The unhealthy ones come first, since the ledger may cut the list short. */
export function encodeBaseline(objects: (BaselineHealth & { id: ObjectId })[]): string {
  return objects
    .toSorted((one, other) => Number(isUnhealthy(other.status)) - Number(isUnhealthy(one.status)))
    .map(
      ({ id, status, fingerprint, serving }) =>
        `${idHash(id)}:${status[0]}:${fingerprint}${serving ? `:s${serving > 1 ? serving : ''}` : ''}`,
    )
    .join(' ')
}

/**
 * Hashes an object's uid and spec. The replicas that an autoscaler or a Rollout sets are left out, since they are not the
 * run's change.
 */
export function specHash({ kind, metadata, spec }: LiveObject): string {
  const isScaled =
    metadata.managedFields?.some(({ subresource }) => subresource === 'scale') ||
    (kind === 'ReplicaSet' && metadata.ownerReferences !== undefined)
  return fingerprintOf([metadata.uid, isScaled && isRecord(spec) ? { ...spec, replicas: 0 } : spec])
}

export function fingerprintOf(value: unknown): string {
  return digest(JSON.stringify(value), 5)
}

function idHash(id: ObjectId): string {
  return digest(keyOf(id), 8)
}

function digest(text: string, length: number): string {
  return createHash('sha256').update(text).digest('base64url').slice(0, length)
}
