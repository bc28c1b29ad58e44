import { CLAIMS, CRDS, isKind, NAMESPACES, VOLUMES } from './kinds.ts'
import { idOf, type LiveObject, type Manifest, type ObjectId } from './object.ts'
import { listAt, textAt, valueAt } from './value-at.ts'

/** Whether deleting an object of this kind can delete data. */
export function isDataKind(id: Pick<ObjectId, 'group' | 'kind'>): boolean {
  return isKind(id, CRDS, CLAIMS, VOLUMES, NAMESPACES)
}

/** Returns the storage size of a PersistentVolumeClaim or a PersistentVolume. */
export function storageSizeOf(object: Manifest | undefined): string | undefined {
  return (
    textAt(object, ['spec', 'resources', 'requests', 'storage']) ??
    textAt(object, ['spec', 'capacity', 'storage'])
  )
}

/** Whether the object is a claim or a volume that was never bound, and so holds no data. */
export function wasNeverBound(object: Manifest): boolean {
  const phase = textAt(object, ['status', 'phase']) ?? 'Pending'
  return isKind(idOf(object), CLAIMS, VOLUMES) && ['Pending', 'Available'].includes(phase)
}

/** Whether a claim belongs to a generic ephemeral volume, and so is deleted with each Pod anyway. */
export function isEphemeral({
  metadata: { name, ownerReferences = [] },
}: Pick<LiveObject, 'metadata'>): boolean {
  return ownerReferences.some((it) => it.kind === 'Pod' && it.controller && name.startsWith(`${it.name}-`))
}

/** Returns the name of each of a StatefulSet's claims, without the ordinal at its end. */
export function claimPrefixesOf(set: Manifest | undefined): string[] {
  return listAt(set, ['spec', 'volumeClaimTemplates']).map(
    (template) => `${textAt(template, ['metadata', 'name'])}-${set?.metadata.name}-`,
  )
}

export function deletesClaims(set: Manifest | undefined, when: 'whenDeleted' | 'whenScaled'): boolean {
  return textAt(set, ['spec', 'persistentVolumeClaimRetentionPolicy', when]) === 'Delete'
}

/** Returns the claims that a StatefulSet's controller deletes when it scales down from Pods with these ordinals. */
export function claimsScaledAway(set: Manifest, ordinals: number[]): string[] {
  if (!deletesClaims(set, 'whenScaled')) return []
  const staying = new Set(ordinalsOf(set))
  return ordinals
    .filter((ordinal) => !staying.has(ordinal))
    .flatMap((ordinal) => claimPrefixesOf(set).map((prefix) => `${prefix}${ordinal}`))
}

export function ordinalsOf(set: Manifest): number[] {
  const start = Number(valueAt(set, ['spec', 'ordinals', 'start']) ?? 0)
  return Array.from({ length: Number(valueAt(set, ['spec', 'replicas']) ?? 1) }, (_, index) => start + index)
}
