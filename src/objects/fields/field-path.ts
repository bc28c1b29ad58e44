import { isDeepStrictEqual } from 'node:util'
import { isRecord, LAST_APPLIED } from '../object.ts'
import { ancestorsOf, type FieldPath, FieldSet, isListItem } from './field-set.ts'

export const ANNOTATIONS_PATH: FieldPath = ['f:metadata', 'f:annotations']
export const LAST_APPLIED_PATH: FieldPath = [...ANNOTATIONS_PATH, `f:${LAST_APPLIED}`]

/** Follows a managedFields path into an object. Gives the value there and its JSON pointer. */
export function locateField(
  object: unknown,
  path: FieldPath,
): { value: unknown; pointer: string } | undefined {
  let value = object
  let pointer = ''
  for (const element of path) {
    const key = resolvePathElement(value, element)
    if (key === undefined) return undefined
    value = (value as Record<string | number, unknown>)[key]
    pointer += `/${String(key).replaceAll('~', '~0').replaceAll('/', '~1')}`
  }
  return value === null || value === undefined ? undefined : { value, pointer }
}

export function parseJsonPointer(pointer: string): string[] {
  return pointer
    .split('/')
    .slice(1)
    .map((step) => step.replaceAll('~1', '/').replaceAll('~0', '~'))
}

/** Whether a manifest sets the field. A Secret's `stringData` is stored, and owned, as `data`. */
export function setsField(manifest: unknown, path: FieldPath): boolean {
  if (locateField(manifest, path)) return true
  const isSecretData = isRecord(manifest) && manifest.kind === 'Secret' && path[0] === 'f:data'
  return isSecretData && locateField(manifest, ['f:stringData', ...path.slice(1)]) !== undefined
}

function resolvePathElement(container: unknown, element: string): string | number | undefined {
  const selector = element.slice(2)
  if (element.startsWith('f:'))
    return isRecord(container) && Object.hasOwn(container, selector) ? selector : undefined
  if (!Array.isArray(container)) return undefined
  const wanted: unknown = JSON.parse(selector)
  const index = container.findIndex((item, position) => {
    if (element.startsWith('k:')) return hasKeys(item, wanted as Record<string, unknown>)
    return element.startsWith('v:') ? isDeepStrictEqual(item, wanted) : position === wanted
  })
  return index < 0 ? undefined : index
}

/**
 * Whether a list item has these merge keys. A manifest may leave out a key that the server defaults, such as a port's
 * protocol.
 */
function hasKeys(item: unknown, keys: Record<string, unknown>): boolean {
  if (!isRecord(item)) return false
  return Object.entries(keys).every(
    ([key, value]) => (item[key] ?? (key === 'protocol' ? 'TCP' : value)) === value,
  )
}

/** Formats a path as the API server does in a conflict: `.spec.containers[name="app"].image`. */
export function formatPath(path: FieldPath): string {
  const format = (element: string): string => {
    const selector = element.slice(2)
    if (element.startsWith('f:')) return `.${selector}`
    if (!element.startsWith('k:')) return element.startsWith('v:') ? `[=${selector}]` : `[${selector}]`
    const keys = Object.entries(JSON.parse(selector) as Record<string, unknown>)
    return `[${keys.map(([key, value]) => `${key}=${JSON.stringify(value)}`).join(',')}]`
  }
  return path.map(format).join('')
}

/** Formats a field set for a message. A map is shown by its keys, and a list item stands for all that is in it. */
export function formatFieldSet(fields: FieldSet): string[] {
  const parents = new FieldSet(fields.paths.flatMap(ancestorsOf))
  return fields.paths
    .filter((path) => isListItem(path) || !parents.has(path))
    .filter((path) => !ancestorsOf(path).some((ancestor) => isListItem(ancestor) && fields.has(ancestor)))
    .map(formatPath)
    .sort()
}

/** Builds the managedFields path of nested map keys. */
export function fieldPath(...keys: string[]): FieldPath {
  return keys.map((key) => `f:${key}`)
}

/** Whether the path is `outer`, or lies within it. */
export function isWithin(path: FieldPath, outer: FieldPath): boolean {
  return outer.every((element, index) => element === path[index])
}

export function overlaps(one: FieldPath, other: FieldPath): boolean {
  return isWithin(one, other) || isWithin(other, one)
}
