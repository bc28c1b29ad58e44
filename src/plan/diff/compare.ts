import { isDeepStrictEqual } from 'node:util'
import { type FieldPath, isListItem } from '../../objects/fields/field-set.ts'
import { isCrd, isSecret } from '../../objects/kinds.ts'
import {
  type FieldsV1,
  idOf,
  isRecord,
  LAST_APPLIED,
  type LiveMetadata,
  type Manifest,
} from '../../objects/object.ts'

/** One field that differs. A side on which it is absent is undefined. */
export interface Difference {
  path: FieldPath
  before: unknown
  after: unknown
}

/** The managedFields of some objects, at one place. They say which lists have keys. */
export type Shape = FieldsV1[]

// Written by kubectl and by the Deployment controller, and not by any chart.
const BOOKKEEPING = [LAST_APPLIED, 'deployment.kubernetes.io/revision']
const CRD_SHAPE: Shape = [{ 'f:spec': { 'f:versions': {} } }]

export function shapeOf(...objects: (Manifest | undefined)[]): Shape {
  return objects.flatMap((object) => {
    if (object && isCrd(idOf(object))) return CRD_SHAPE
    const { managedFields = [] } = (object?.metadata ?? {}) as Partial<LiveMetadata>
    return managedFields.map(({ fieldsV1 = {} }) => fieldsV1)
  })
}

/** What people mean by an object: no status and no bookkeeping, and a Secret's data as it is stored. */
export function contentOf(object: Manifest): Record<string, unknown> {
  const { apiVersion, kind, metadata, status, ...body } = withStoredData(object)
  const { labels, annotations = {}, finalizers, ownerReferences } = metadata as LiveMetadata
  const own = Object.entries(annotations).filter(([key]) => !BOOKKEEPING.includes(key))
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
 * The fields in which two states of an object differ. A list without keys is one field, and so is a list item that
 * comes or goes. `exhaustive` goes into those too.
 */
export function compare(
  before: Manifest,
  after: Manifest,
  { shape = shapeOf(before, after), exhaustive = false } = {},
): Difference[] {
  return walk(contentOf(before), contentOf(after), [], shape, exhaustive ? 'all' : 'none')
}

/** All that a manifest sets. It does not depend on what a server says, so two plans spell it alike. */
export function fieldsSetBy(manifest: Manifest): Difference[] {
  const nothing = { metadata: { labels: {}, annotations: {} } }
  return walk(nothing, contentOf(manifest), [], isCrd(idOf(manifest)) ? CRD_SHAPE : [], 'keyed')
}

function walk(
  old: unknown,
  next: unknown,
  path: FieldPath,
  shape: Shape,
  opens: 'none' | 'keyed' | 'all',
): Difference[] {
  const [before, after] = [old ?? undefined, next ?? undefined]
  if (isDeepStrictEqual(before, after)) return []
  const whole = (at: FieldPath, before: unknown, after: unknown): Difference[] => [
    { path: at, before, after },
  ]
  const [one, other] = childrenOf([before, after], shape, opens === 'all') ?? []
  if (!one || !other) return whole(path, before, after)

  const found = [...new Set([...one.keys(), ...other.keys()])].flatMap((element) => {
    const at = [...path, element]
    const comesOrGoes = isListItem(at) && !(one.has(element) && other.has(element))
    return comesOrGoes && opens === 'none'
      ? whole(at, one.get(element), other.get(element))
      : walk(one.get(element), other.get(element), at, below(shape, element), opens)
  })
  const order = (items: typeof one, others: typeof one): string[] =>
    [...items.keys()].filter((key) => others.has(key))
  const isReordered = Array.isArray(before) && !isDeepStrictEqual(order(one, other), order(other, one))
  // An empty map may mean something, as in `emptyDir: {}`.
  const isEmptyOnOneSide = found.length === 0 && (before === undefined || after === undefined)
  return isReordered || isEmptyOnOneSide ? whole(path, before, after) : found
}

export function below(shape: Shape, element: string): Shape {
  return shape.flatMap((fields) => (Object.hasOwn(fields, element) ? (fields[element] ?? []) : []))
}

/** The parts of each value, by their managedFields element. Undefined unless all are maps, or all lists with keys. */
export function childrenOf(
  values: unknown[],
  shape: Shape,
  byIndex = false,
): Map<string, unknown>[] | undefined {
  const present = values.filter((value) => value !== undefined && value !== null)
  if (present.every(isRecord))
    return values.map(
      (value) => new Map(Object.entries(value ?? {}).map(([key, child]) => [`f:${key}`, child])),
    )
  if (!present.every(Array.isArray)) return undefined
  const lists = values.map((value) => (value ?? []) as unknown[])
  const keys = keysOf(shape)
  const keyed = lists.map((list) => new Map(list.map((item) => [keys && elementOf(item, keys), item])))
  if (keyed.every((items, index) => !items.has(undefined) && items.size === lists[index]?.length))
    return keyed as Map<string, unknown>[]
  return byIndex ? lists.map((list) => new Map(list.map((item, index) => [`i:${index}`, item]))) : undefined
}

/** Where no managedFields tell, a list whose items all have a name is taken to be keyed by it. */
function keysOf(shape: Shape): string[] | undefined {
  if (shape.length === 0) return ['name']
  const element = shape.flatMap(Object.keys).find((key) => key.startsWith('k:'))
  return element === undefined ? undefined : Object.keys(JSON.parse(element.slice(2)))
}

function elementOf(item: unknown, keys: string[]): string | undefined {
  if (!isRecord(item)) return undefined
  const values = keys.map((key) => [key, item[key] ?? (key === 'protocol' ? 'TCP' : undefined)])
  return values.some(([, value]) => value === undefined)
    ? undefined
    : `k:${JSON.stringify(Object.fromEntries(values))}`
}
