import { createHash } from 'node:crypto'
import { isRecord, keyOf, type LiveObject, type ObjectId } from '../objects/object.ts'
import { HEALTH_STATUSES, type HealthStatus, isUnhealthy } from '../objects/status.ts'
import type { Baseline } from '../state/ledger/baselines.ts'

/** An object's health before the run, with a hash of its spec to tell whether the run has changed it. */
export interface BaselineHealth {
  status: HealthStatus
  fingerprint: string
  isServing?: boolean
}

export type BaselineLookup = (id: ObjectId) => BaselineHealth | undefined

export function decodeBaselines(baselines: Baseline[]): BaselineLookup {
  const known = new Map<string | undefined, BaselineHealth>()
  // If an object has moved between releases, its older baseline wins.
  for (const word of baselines.toReversed().flatMap(({ objects }) => objects.split(' '))) {
    const [identity, initial, fingerprint = '', serving] = word.split(':')
    const status = HEALTH_STATUSES.find((it) => it[0] === initial)
    if (status) known.set(identity, { status, fingerprint, isServing: serving !== undefined })
  }
  return (id) => known.get(idHash(id))
}

/** Encodes objects for a stored baseline. The unhealthy ones come first, since the ledger may cut the list short. */
export function encodeBaseline(objects: (BaselineHealth & { id: ObjectId })[]): string {
  return objects
    .toSorted((one, other) => Number(isUnhealthy(other.status)) - Number(isUnhealthy(one.status)))
    .map(
      ({ id, status, fingerprint, isServing }) =>
        `${idHash(id)}:${status[0]}:${fingerprint}${isServing ? ':s' : ''}`,
    )
    .join(' ')
}

/**
 * Hashes an object's uid and spec. The replicas that an autoscaler sets are left out, since they are not the run's
 * change.
 */
export function specHash({ metadata, spec }: LiveObject): string {
  const isScaled = metadata.managedFields?.some(({ subresource }) => subresource === 'scale')
  return digest(
    JSON.stringify([metadata.uid, isScaled && isRecord(spec) ? { ...spec, replicas: 0 } : spec]),
    5,
  )
}

function idHash(id: ObjectId): string {
  return digest(keyOf(id), 8)
}

function digest(text: string, length: number): string {
  return createHash('sha256').update(text).digest('base64url').slice(0, length)
}
