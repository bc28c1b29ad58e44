import { isDeepStrictEqual } from 'node:util'
import { type FieldPath, isListItem } from './fields/field-set.ts'
import { isCrd, isSecret } from './kinds.ts'
import { type FieldsV1, idOf, isRecord, LAST_APPLIED, type LiveMetadata, type Manifest } from './object.ts'

/** One field that differs. A side on which it is absent is undefined. */
export interface Difference {
  path: FieldPath
  before: unknown
  after: unknown
}

/** The managedFields of some objects at one path, which show the merge keys of their lists. */
export type MergeKeyHints = FieldsV1[]

// Annotations that kubectl and the Deployment controller write, and that no chart does.
const GENERATED_ANNOTATIONS = [LAST_APPLIED, 'deployment.kubernetes.io/revision']
const CRD_SHAPE: MergeKeyHints = [{ 'f:spec': { 'f:versions': {} } }]

export function mergeKeyHints(...objects: (Manifest | undefined)[]): MergeKeyHints {
  return objects.flatMap((object) => {
    if (object && isCrd(idOf(object))) return CRD_SHAPE
    const { managedFields = [] } = (object?.metadata ?? {}) as Partial<LiveMetadata>
    return managedFields.map(({ fieldsV1 = {} }) => fieldsV1)
  })
}

/**
 * Returns the part of an object that a diff shows: no status and no server metadata, with a Secret's `stringData`
 * folded into `data`.
 */
export function diffableContent(object: Manifest): Record<string, unknown> {
  const { apiVersion, kind, metadata, status, ...body } = withStoredData(object)
  const { labels, annotations = {}, finalizers, ownerReferences } = metadata as LiveMetadata
  const own = Object.entries(annotations).filter(([key]) => !GENERATED_ANNOTATIONS.includes(key))
  return {
    metadata: { labels: labels ?? {}, annotations: Object.fromEntries(own), finalizers, ownerReferences },
    ...body,
  }
}

export function withStoredData(object: Manifest): Manifest {
  const { stringData, ...rest } = object
  if (!isSecret(idOf(object)) || !isRecord(stringData)) return object
  const encoded = Object.entries(stringData).map(([key, text]) => [
    key,
    Buffer.from(String(text ?? '')).toString('base64'),
  ])
  return { ...rest, data: { ...(isRecord(object.data) && object.data), ...Object.fromEntries(encoded) } }
}

/**
 * Lists the fields in which two states of an object differ. A list without merge keys counts as one field, and so does
 * an added or removed list item, unless `exhaustive` is set.
 */
export function compare(
  before: Manifest,
  after: Manifest,
  { hints = mergeKeyHints(before, after), exhaustive = false } = {},
): Difference[] {
  return diffValues(diffableContent(before), diffableContent(after), [], hints, exhaustive ? 'all' : 'none')
}

/**
 * Lists every field that a manifest sets. The paths do not depend on the server, so two plans always spell them alike.
 */
export function fieldsSetBy(manifest: Manifest): Difference[] {
  const nothing = { metadata: { labels: {}, annotations: {} } }
  return diffValues(nothing, diffableContent(manifest), [], isCrd(idOf(manifest)) ? CRD_SHAPE : [], 'keyed')
}

function diffValues(
  old: unknown,
  next: unknown,
  path: FieldPath,
  hints: MergeKeyHints,
  expandsLists: 'none' | 'keyed' | 'all',
): Difference[] {
  const [before, after] = [old ?? undefined, next ?? undefined]
  if (isDeepStrictEqual(before, after)) return []
  const whole = (at: FieldPath, before: unknown, after: unknown): Difference[] => [
    { path: at, before, after },
  ]
  const [one, other] = splitChildren([before, after], hints, expandsLists === 'all') ?? []
  if (!one || !other) return whole(path, before, after)

  const found = [...new Set([...one.keys(), ...other.keys()])].flatMap((element) => {
    const at = [...path, element]
    const comesOrGoes = isListItem(at) && !(one.has(element) && other.has(element))
    return comesOrGoes && expandsLists === 'none'
      ? whole(at, one.get(element), other.get(element))
      : diffValues(one.get(element), other.get(element), at, hintsBelow(hints, element), expandsLists)
  })
  const order = (items: typeof one, others: typeof one): string[] =>
    [...items.keys()].filter((key) => others.has(key))
  const isReordered = Array.isArray(before) && !isDeepStrictEqual(order(one, other), order(other, one))
  // An empty map may mean something, as in `emptyDir: {}`.
  const isEmptyOnOneSide = found.length === 0 && (before === undefined || after === undefined)
  return isReordered || isEmptyOnOneSide ? whole(path, before, after) : found
}

export function hintsBelow(hints: MergeKeyHints, element: string): MergeKeyHints {
  return hints.flatMap((fields) => (Object.hasOwn(fields, element) ? (fields[element] ?? []) : []))
}

/**
 * Splits each value into its children, keyed by managedFields path element. Returns undefined unless all are maps, or
 * all are lists with merge keys.
 */
export function splitChildren(
  values: unknown[],
  hints: MergeKeyHints,
  byIndex = false,
): Map<string, unknown>[] | undefined {
  const present = values.filter((value) => value !== undefined && value !== null)
  if (present.every(isRecord))
    return values.map(
      (value) => new Map(Object.entries(value ?? {}).map(([key, child]) => [`f:${key}`, child])),
    )
  if (!present.every(Array.isArray)) return undefined
  const lists = values.map((value) => (value ?? []) as unknown[])
  const keys = mergeKeysOf(hints)
  const keyed = lists.map((list) => new Map(list.map((item) => [keys && listItemElement(item, keys), item])))
  if (keyed.every((items, index) => !items.has(undefined) && items.size === lists[index]?.length))
    return keyed as Map<string, unknown>[]
  return byIndex ? lists.map((list) => new Map(list.map((item, index) => [`i:${index}`, item]))) : undefined
}

/** Returns a list's merge keys from managedFields. Without any, `name` is assumed. */
function mergeKeysOf(hints: MergeKeyHints): string[] | undefined {
  if (hints.length === 0) return ['name']
  const element = hints.flatMap(Object.keys).find((key) => key.startsWith('k:'))
  return element === undefined ? undefined : Object.keys(JSON.parse(element.slice(2)))
}

function listItemElement(item: unknown, keys: string[]): string | undefined {
  if (!isRecord(item)) return undefined
  const values = keys.map((key) => [key, item[key] ?? (key === 'protocol' ? 'TCP' : undefined)])
  return values.some(([, value]) => value === undefined)
    ? undefined
    : `k:${JSON.stringify(Object.fromEntries(values))}`
}
