import { isHumanManager, ownedFields } from '../../objects/fields/managers.ts'
import type { Manifest } from '../../objects/object.ts'
import { valueAt } from '../../objects/value-at.ts'
import { type Change, unitOf } from './change.ts'
import { withStoredData } from './compare.ts'
import { holdsValues, lostKeys } from './data-values.ts'

export interface EditedKeys {
  manager: string
  keys: string[]
  isByHand: boolean
}

/** The keys of a Secret or ConfigMap that somebody other than its applier has set, and that no manifest would bring back. */
export function editedKeys(change: Change): EditedKeys[] {
  const { id, before, previous, desired, hook } = change
  if (!before || !holdsValues(id)) return []
  const manifests = [previous, desired?.manifest, hook?.manifest].filter(
    (it): it is Manifest => it !== undefined,
  )
  const isInNoManifest = (path: string[]): boolean =>
    manifests.every((manifest) => valueAt(withStoredData(manifest), path) !== valueAt(before, path))
  return (before.metadata.managedFields ?? [])
    .filter(({ manager }) => manager !== unitOf(change)?.applier.manager)
    .map((entry) => ({
      manager: entry.manager,
      keys: ownedFields(entry)
        .paths.map((path) => path.map((element) => element.slice(2)))
        .map(([map = '', ...rest]) => [map === 'stringData' ? 'data' : map, ...rest])
        .filter(([map, key]) => (map === 'data' || map === 'binaryData') && key !== undefined)
        .filter(isInNoManifest)
        .map(([, key = '']) => key),
      isByHand: isHumanManager(entry.manager),
    }))
    .filter(({ keys }) => keys.length > 0)
}

/** Those of them that an update overwrites or removes. */
export function overwrittenKeys(change: Change): EditedKeys[] {
  const lost = change.action === 'update' ? lostKeys(change) : []
  return (lost.length > 0 ? editedKeys(change) : [])
    .map((edit) => ({ ...edit, keys: edit.keys.filter((key) => lost.includes(key)) }))
    .filter(({ keys }) => keys.length > 0)
}
