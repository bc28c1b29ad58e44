import { asCascadingApplication } from '../../../clients/argocd/cascade.ts'
import { parseCrd } from '../../../objects/crd.ts'
import { describeObject, kindKeyOf, type Manifest } from '../../../objects/object.ts'
import { claimPrefixesOf, deletesClaims, storageSizeOf } from '../../../objects/storage.ts'
import { listOf } from '../../../util/text.ts'
import type { Change, Dependent } from '../../diff/change.ts'
import { type EditedKeys, editedKeys } from '../../diff/data-values.ts'
import { tallyOf } from '../wording.ts'

// What a deletion costs, worded to follow "deletes". Undefined if it costs nothing.

export function certainLoss(change: Change, isOffline: boolean): string | undefined {
  return (
    (change.stakes?.isUnused ? undefined : ownData(change, isOffline)) ??
    dependentData(change) ??
    editedData(editedKeys(change).filter(({ isByHand }) => isByHand))
  )
}

/** What may well be missed, though nobody can know. */
export function possibleLoss(change: Change): string | undefined {
  const keys = change.stakes?.uniqueKeys ?? []
  return (
    editedData(editedKeys(change)) ??
    (keys.length > 0 ? `it, and no Secret will then have the value of ${listOf(keys)}` : undefined)
  )
}

export function casualtyList(casualties: Dependent[]): string {
  return listOf(casualties.map(({ id, live }) => `${describeObject(id)}${sizeNote(live)}`))
}

function ownData(
  { id, before, usage, drop, casualties = [] }: Change,
  isOffline: boolean,
): string | undefined {
  const definition = parseCrd(before)
  if (definition) {
    if (!usage?.objects)
      return `it and every ${definition.kind}${isOffline ? '' : ', which this user may not list'}`
    if (usage.objects.count > 0) return `it and ${tallyOf(usage.objects, definition.kind)}`
    return drop?.cause === 'reinstalled' ? 'this CRD' : undefined
  }
  switch (kindKeyOf(id)) {
    case '/PersistentVolumeClaim':
      return `this volume claim${sizeNote(before)}, and with it the volume's data`
    case '/PersistentVolume':
      return `this volume${sizeNote(before)}`
    case '/Namespace':
      return 'this namespace and all that is in it'
    case 'apps/StatefulSet': {
      const claims =
        casualties.length > 0
          ? casualties.map(({ id }) => id.name)
          : claimPrefixesOf(before).map((it) => `${it}*`)
      return deletesClaims(before, 'whenDeleted') && claims.length > 0
        ? `it and, by its retention policy, the volume claims ${listOf(claims)}`
        : undefined
    }
    default:
      return undefined
  }
}

function dependentData({ before, casualties = [] }: Change): string | undefined {
  if (casualties.length === 0) return undefined
  return before && asCascadingApplication(before)
    ? `it, and its finalizer has Argo CD delete ${casualtyList(casualties)}`
    : `it, and with it what it owns: ${casualtyList(casualties)}`
}

function editedData(edits: EditedKeys[]): string | undefined {
  const parts = edits.map(({ manager, keys }) => `what "${manager}" has put in ${listOf(keys)}`)
  return parts.length > 0 ? `it, and with it ${parts.join(' and ')}` : undefined
}

function sizeNote(object: Manifest | undefined): string {
  const size = storageSizeOf(object)
  return size ? ` (${size})` : ''
}
