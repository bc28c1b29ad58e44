import { compare, type Difference, mergeKeyHints } from '../../objects/compare.ts'
import { isWithin, overlaps } from '../../objects/fields/field-path.ts'
import { ownedFields } from '../../objects/fields/managers.ts'
import { isRecord, type LiveObject } from '../../objects/object.ts'
import { parseQuantity } from '../../util/units.ts'
import type { Change, Conflict } from '../model/change.ts'
import type { DesiredObject } from '../model/unit.ts'

/**
 * Drops the differences that come only from the server's normalization, such as defaults, empty values, and `500m` for
 * `0.5`. A field stays if the manifest or somebody else has changed it.
 */
export function withoutNormalization(
  fields: Difference[],
  { before, previous, desired }: Change,
): Difference[] {
  if (fields.length === 0 || !before || !previous || !desired) return fields
  const byChart = compare(previous, desired.manifest, { hints: mergeKeyHints(before) })
  const byOthers = fieldsOfOtherManagers(before, desired).flatMap(({ paths }) => paths)
  return fields.filter(
    ({ path, before, after }) =>
      after === undefined ||
      !isStoredAs(after, before) ||
      byChart.some((it) => overlaps(it.path, path)) ||
      byOthers.some((it) => isWithin(it, path)),
  )
}

/** The fields of the managers other than the object's applier. */
export function fieldsOfOtherManagers(live: LiveObject, { unit }: DesiredObject): Conflict[] {
  return (live.metadata.managedFields ?? [])
    .filter(({ manager, subresource }) => manager !== unit.applier.manager && subresource !== 'status')
    .map((entry) => ({ manager: entry.manager, paths: ownedFields(entry).paths }))
}

function isStoredAs(sent: unknown, live: unknown): boolean {
  // An empty value matches any live one, since the server treats it as unset and may default it. Only `false` against
  // `true` differs.
  if (!sent) return live !== true || sent !== false
  if (Array.isArray(sent)) {
    const items = live ?? []
    return (
      Array.isArray(items) &&
      items.length === sent.length &&
      sent.every((item, index) => isStoredAs(item, items[index]))
    )
  }
  if (isRecord(sent)) {
    const fields = live ?? {}
    return isRecord(fields) && Object.entries(sent).every(([key, value]) => isStoredAs(value, fields[key]))
  }
  return (
    sent === live || (typeof live === 'string' && Math.abs(parseQuantity(sent) - parseQuantity(live)) < 1e-9)
  )
}
