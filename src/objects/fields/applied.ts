import { isDeepStrictEqual } from 'node:util'
import { type FieldsV1, isRecord, type LiveObject, type Manifest } from '../object.ts'
import { locate } from './field-path.ts'
import { isApplyBy } from './managers.ts'

/**
 * Whether the manager's last apply had just these fields, all of which still have these values. To apply the manifest
 * again then sets nothing, prunes nothing and conflicts with nobody. In doubt it is false.
 */
export function isAlreadyApplied(live: LiveObject, manifest: Manifest, manager: string): boolean {
  const entry = live.metadata.managedFields?.find((it) => isApplyBy(it, manager))
  const {
    apiVersion,
    kind,
    metadata: { name, namespace, ...metadata },
    ...body
  } = manifest
  // The server keeps it as `data`, where somebody may have set another value.
  if (body.stringData) return false
  const hasMetadata = Object.keys(metadata).length > 0
  return (
    entry?.apiVersion === apiVersion &&
    matches(entry.fieldsV1 ?? {}, { ...body, ...(hasMetadata && { metadata }) }, live)
  )
}

function matches(owned: FieldsV1, wanted: unknown, live: unknown): boolean {
  const elements = Object.keys(owned).filter((element) => element !== '.')
  // The server stores no empty value of most fields.
  if (elements.length === 0) return live === undefined ? isEmpty(wanted) : isDeepStrictEqual(wanted, live)
  if (Array.isArray(wanted)) {
    if (!Array.isArray(live) || live.length !== wanted.length || elements.length !== wanted.length)
      return false
    return elements.every((element) => {
      const [want, have] = [locate(wanted, [element]), locate(live, [element])]
      // An apply also puts the items in its order.
      return want && have?.pointer === want.pointer && matches(owned[element] ?? {}, want.value, have.value)
    })
  }
  if (!isRecord(wanted) || elements.some((element) => !Object.hasOwn(wanted, element.slice(2)))) return false
  return Object.entries(wanted).every(([key, value]) => {
    const [fields, present] = [owned[`f:${key}`], isRecord(live) ? live[key] : undefined]
    return fields ? matches(fields, value, present) : value === null && (present ?? null) === null
  })
}

function isEmpty(value: unknown): boolean {
  return value === null || (typeof value === 'object' && Object.keys(value).length === 0) || value === ''
}
