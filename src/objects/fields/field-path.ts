import { isDeepStrictEqual } from 'node:util'
import { isRecord, LAST_APPLIED } from '../object.ts'
import { ancestorsOf, type FieldPath, FieldSet, isListItem } from './field-set.ts'

export const ANNOTATIONS_PATH: FieldPath = ['f:metadata', 'f:annotations']
export const LAST_APPLIED_PATH: FieldPath = [...ANNOTATIONS_PATH, `f:${LAST_APPLIED}`]

/** Follows a managedFields path into an object. Gives the value there and its JSON pointer. */
export function locate(object: unknown, path: FieldPath): { value: unknown; pointer: string } | undefined {
  let value = object
  let pointer = ''
  for (const element of path) {
    const key = keyIn(value, element)
    if (key === undefined) return undefined
    value = (value as Record<string | number, unknown>)[key]
    pointer += `/${String(key).replaceAll('~', '~0').replaceAll('/', '~1')}`
  }
  return value === null || value === undefined ? undefined : { value, pointer }
}

/** Whether a manifest sets the field. A Secret's `stringData` is stored, and owned, as `data`. */
export function sets(manifest: unknown, path: FieldPath): boolean {
  if (locate(manifest, path)) return true
  const isSecretData = isRecord(manifest) && manifest.kind === 'Secret' && path[0] === 'f:data'
  return isSecretData && locate(manifest, ['f:stringData', ...path.slice(1)]) !== undefined
}

function keyIn(container: unknown, element: string): string | number | undefined {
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

/** A manifest may leave out a key that the server fills in, as most do with a port's protocol. */
function hasKeys(item: unknown, keys: Record<string, unknown>): boolean {
  if (!isRecord(item)) return false
  return Object.entries(keys).every(
    ([key, value]) => (item[key] ?? (key === 'protocol' ? 'TCP' : value)) === value,
  )
}

/** As the API server prints paths in a conflict: `.spec.containers[name="app"].image`. */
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

/** A set for people: a map is shown by its keys, and a list item stands for all that is in it. */
export function summarize(fields: FieldSet): string[] {
  const parents = new FieldSet(fields.paths.flatMap(ancestorsOf))
  return fields.paths
    .filter((path) => isListItem(path) || !parents.has(path))
    .filter((path) => !ancestorsOf(path).some((ancestor) => isListItem(ancestor) && fields.has(ancestor)))
    .map(formatPath)
    .sort()
}

/** The path through these keys of maps. */
export function pathOf(...keys: string[]): FieldPath {
  return keys.map((key) => `f:${key}`)
}

/** Whether the path is `outer`, or lies within it. */
export function isWithin(path: FieldPath, outer: FieldPath): boolean {
  return outer.every((element, index) => element === path[index])
}

export function overlaps(one: FieldPath, other: FieldPath): boolean {
  return isWithin(one, other) || isWithin(other, one)
}
