import { overlaps } from '../fields/field-path.ts'
import { isRecord } from '../objects/object.ts'
import { amountOf } from '../objects/quantity.ts'
import type { Difference } from './compare.ts'

/**
 * The API server stores a manifest in its own spelling: with defaults, without empty values, and `0.5` as `500m`.
 * Where the manifest is as it was, such a difference from the live object is no change.
 */
export function withoutRespellings(fields: Difference[], betweenManifests: Difference[]): Difference[] {
  return fields.filter(
    ({ path, before, after }) =>
      after === undefined ||
      !isStoredAs(after, before) ||
      betweenManifests.some((it) => overlaps(it.path, path)),
  )
}

function isStoredAs(sent: unknown, live: unknown): boolean {
  if (sent === null || sent === undefined) return true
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
  if (live === undefined || live === null) return !sent
  return sent === live || (typeof live === 'string' && Math.abs(amountOf(sent) / amountOf(live) - 1) < 1e-12)
}
