import { isDeepStrictEqual } from 'node:util'
import { type FieldsV1, isRecord, type LiveObject, type Manifest } from '../object.ts'
import { locateField } from './field-path.ts'
import { isApplyBy } from './managers.ts'

/**
 * Whether a server-side apply of the manifest would do nothing: the manager already owns exactly these fields, and
 * they still have these values. In doubt, this returns false.
 */
export function isAlreadyApplied(live: LiveObject, manifest: Manifest, manager: string): boolean {
  const entry = live.metadata.managedFields?.find((it) => isApplyBy(it, manager))
  const {
    apiVersion,
    kind,
    metadata: { name, namespace, ...metadata },
    ...body
  } = manifest
  // The server stores `stringData` as `data`, so managedFields cannot tell whether it is still in effect.
  if (body.stringData) return false
  const hasMetadata = Object.keys(metadata).length > 0
  return (
    entry?.apiVersion === apiVersion &&
    ownsExactly(entry.fieldsV1 ?? {}, { ...body, ...(hasMetadata && { metadata }) }, live)
  )
}

function ownsExactly(owned: FieldsV1, wanted: unknown, live: unknown): boolean {
  const elements = Object.keys(owned).filter((element) => element !== '.')
  // The server drops most empty values, so an absent field matches an empty one.
  if (elements.length === 0) return live === undefined ? isEmpty(wanted) : isDeepStrictEqual(wanted, live)
  if (Array.isArray(wanted)) {
    if (!Array.isArray(live) || live.length !== wanted.length || elements.length !== wanted.length)
      return false
    return elements.every((element) => {
      const [want, have] = [locateField(wanted, [element]), locateField(live, [element])]
      // An apply also reorders list items, so each item must be at the same position.
      return (
        want && have?.pointer === want.pointer && ownsExactly(owned[element] ?? {}, want.value, have.value)
      )
    })
  }
  if (!isRecord(wanted) || elements.some((element) => !Object.hasOwn(wanted, element.slice(2)))) return false
  return Object.entries(wanted).every(([key, value]) => {
    const [fields, present] = [owned[`f:${key}`], isRecord(live) ? live[key] : undefined]
    return fields ? ownsExactly(fields, value, present) : value === null && (present ?? null) === null
  })
}

function isEmpty(value: unknown): boolean {
  return value === null || (typeof value === 'object' && Object.keys(value).length === 0) || value === ''
}
