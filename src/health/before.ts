import { createHash } from 'node:crypto'
import { isRecord, keyOf, type LiveObject, type ObjectId } from '../objects/object.ts'
import { HEALTH_STATUSES, type HealthStatus, isUnhealthy } from '../objects/status.ts'
import type { Baseline } from '../state/baselines.ts'

/** How an object stood, and by what its spec is known again. */
export interface Standing {
  status: HealthStatus
  fingerprint: string
  isServing?: boolean
}

export type Before = (id: ObjectId) => Standing | undefined

export function beforeIn(baselines: Baseline[]): Before {
  const known = new Map<string | undefined, Standing>()
  // Of an object that moves between releases, the older note counts.
  for (const word of baselines.toReversed().flatMap(({ objects }) => objects.split(' '))) {
    const [identity, initial, fingerprint = '', serving] = word.split(':')
    const status = HEALTH_STATUSES.find((it) => it[0] === initial)
    if (status) known.set(identity, { status, fingerprint, isServing: serving !== undefined })
  }
  return (id) => known.get(identityOf(id))
}

/** For a baseline. The unhealthy come first, since the last may find no room. */
export function wordsFor(objects: (Standing & { id: ObjectId })[]): string {
  return objects
    .toSorted((one, other) => Number(isUnhealthy(other.status)) - Number(isUnhealthy(one.status)))
    .map(
      ({ id, status, fingerprint, isServing }) =>
        `${identityOf(id)}:${status[0]}:${fingerprint}${isServing ? ':s' : ''}`,
    )
    .join(' ')
}

/** New labels are no change, and nor are the replicas that an autoscaler sets. */
export function fingerprintOf({ metadata, spec }: LiveObject): string {
  const isScaled = metadata.managedFields?.some(({ subresource }) => subresource === 'scale')
  return digest(
    JSON.stringify([metadata.uid, isScaled && isRecord(spec) ? { ...spec, replicas: 0 } : spec]),
    5,
  )
}

function identityOf(id: ObjectId): string {
  return digest(keyOf(id), 8)
}

function digest(text: string, length: number): string {
  return createHash('sha256').update(text).digest('base64url').slice(0, length)
}
