import { isCrd } from './crd.ts'
import { idOf, kindKeyOf, type LiveObject, type Manifest, type ObjectId } from './object.ts'
import { listAt, textAt, valueAt } from './value-at.ts'

const CLAIM = '/PersistentVolumeClaim'
const VOLUME = '/PersistentVolume'

/** Whether data goes with an object of this kind. */
export function isDataKind(id: Pick<ObjectId, 'group' | 'kind'>): boolean {
  return isCrd(id) || [CLAIM, VOLUME, '/Namespace'].includes(kindKeyOf(id))
}

export function isStatefulSet(id: Pick<ObjectId, 'group' | 'kind'>): boolean {
  return kindKeyOf(id) === 'apps/StatefulSet'
}

/** Of a claim or a volume. */
export function storageSizeOf(object: Manifest | undefined): string | undefined {
  return (
    textAt(object, ['spec', 'resources', 'requests', 'storage']) ??
    textAt(object, ['spec', 'capacity', 'storage'])
  )
}

/** A claim or a volume that has never had its counterpart, and so has never been written to. */
export function wasNeverBound(object: Manifest): boolean {
  const phase = textAt(object, ['status', 'phase']) ?? 'Pending'
  return [CLAIM, VOLUME].includes(kindKeyOf(idOf(object))) && ['Pending', 'Available'].includes(phase)
}

/** The claim of a generic ephemeral volume, which goes at each restart of its Pod. */
export function isEphemeral({
  metadata: { name, ownerReferences = [] },
}: Pick<LiveObject, 'metadata'>): boolean {
  return ownerReferences.some((it) => it.kind === 'Pod' && it.controller && name.startsWith(`${it.name}-`))
}

/** The names of a StatefulSet's claims, up to the ordinal. */
export function claimPrefixesOf(set: Manifest | undefined): string[] {
  return listAt(set, ['spec', 'volumeClaimTemplates']).map(
    (template) => `${textAt(template, ['metadata', 'name'])}-${set?.metadata.name}-`,
  )
}

export function deletesClaims(set: Manifest | undefined, when: 'whenDeleted' | 'whenScaled'): boolean {
  return textAt(set, ['spec', 'persistentVolumeClaimRetentionPolicy', when]) === 'Delete'
}

/** The claims that a StatefulSet's controller deletes, where it finds Pods with these ordinals. */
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
