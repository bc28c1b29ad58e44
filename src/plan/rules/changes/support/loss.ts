import { asCascadingApplication } from '../../../../clients/argocd/cascade.ts'
import { parseCrd } from '../../../../objects/crd.ts'
import { CLAIMS, isKind, isStatefulSet, NAMESPACES, VOLUMES } from '../../../../objects/kinds.ts'
import { describeObject, type Manifest } from '../../../../objects/object.ts'
import { claimPrefixesOf, deletesClaims, storageSizeOf } from '../../../../objects/storage.ts'
import { listOf } from '../../../../util/text.ts'
import { type EditedKeys, editedKeys } from '../../../diff/data-values.ts'
import type { Change, Dependent } from '../../../model/change.ts'
import { formatTally } from '../../wording.ts'

/** Describes the data that a deletion certainly loses, to complete "Helm deletes …". It is undefined if there is none. */
export function certainLoss(change: Change, isOffline: boolean): string | undefined {
  return (
    (change.impact?.isUnused ? undefined : ownData(change, isOffline)) ??
    dependentData(change) ??
    editedData(editedKeys(change).filter(({ isByHand }) => isByHand))
  )
}

/** Describes the values that a deletion loses and that somebody may need, worded to follow "deletes". */
export function possibleLoss(change: Change): string | undefined {
  const keys = change.impact?.uniqueKeys ?? []
  return (
    editedData(editedKeys(change)) ??
    (keys.length > 0 ? `it, and no Secret will then have the value of ${listOf(keys)}` : undefined)
  )
}

export function describeCascade(cascade: Dependent[]): string {
  return listOf(cascade.map(({ id, live }) => `${describeObject(id)}${sizeNote(live)}`))
}

function ownData(change: Change, isOffline: boolean): string | undefined {
  const { id, before } = change
  const definition = parseCrd(before)
  if (definition) return crdLoss(definition.kind, change, isOffline)
  if (isKind(id, CLAIMS)) return `this volume claim${sizeNote(before)}, and with it the volume's data`
  if (isKind(id, VOLUMES)) return `this volume${sizeNote(before)}`
  if (isKind(id, NAMESPACES)) return 'this namespace and all that is in it'
  return isStatefulSet(id) ? statefulSetLoss(change) : undefined
}

function crdLoss(kind: string, { usage, removal }: Change, isOffline: boolean): string | undefined {
  if (!usage?.objects) return `it and every ${kind}${isOffline ? '' : ', which this user may not list'}`
  if (usage.objects.count > 0) return `it and ${formatTally(usage.objects, kind)}`
  return removal?.cause === 'reinstalled' ? 'this CRD' : undefined
}

function statefulSetLoss({ before, cascade = [] }: Change): string | undefined {
  const claims =
    cascade.length > 0 ? cascade.map(({ id }) => id.name) : claimPrefixesOf(before).map((it) => `${it}*`)
  if (!deletesClaims(before, 'whenDeleted') || claims.length === 0) return undefined
  return `it and, by its retention policy, the volume claims ${listOf(claims)}`
}

function dependentData({ before, cascade = [] }: Change): string | undefined {
  if (cascade.length === 0) return undefined
  return before && asCascadingApplication(before)
    ? `it, and its finalizer has Argo CD delete ${describeCascade(cascade)}`
    : `it, and with it what it owns: ${describeCascade(cascade)}`
}

function editedData(edits: EditedKeys[]): string | undefined {
  const parts = edits.map(({ manager, keys }) => `what "${manager}" has put in ${listOf(keys)}`)
  return parts.length > 0 ? `it, and with it ${parts.join(' and ')}` : undefined
}

function sizeNote(object: Manifest | undefined): string {
  const size = storageSizeOf(object)
  return size ? ` (${size})` : ''
}
