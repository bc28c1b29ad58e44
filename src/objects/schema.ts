import { isDeepStrictEqual } from 'node:util'
import { RE2JS } from 're2js'
import type { Schema } from './crd.ts'
import { isRecord } from './object.ts'
import { listAt } from './value-at.ts'

// What the API server does with a custom resource under a CRD's schema. No dry run can show it for a new schema.

const OWN_FIELDS = ['apiVersion', 'kind', 'metadata']

type Visitor = (value: unknown, schema: Schema, path: string) => void

/** Returns the object as the server would store it: with unknown fields pruned, and defaults filled in. */
export function pruneAndDefault(value: unknown, schema: Schema, isResource = true): unknown {
  if (Array.isArray(value))
    return value.map((item) => (schema.items ? pruneAndDefault(item, schema.items, false) : item))
  if (!isRecord(value)) return value
  const defaults = Object.entries(schema.properties ?? {}).filter(
    ([key, child]) => child.default !== undefined && !(key in value),
  )
  const entries = [...Object.entries(value), ...defaults.map(([key, child]) => [key, child.default] as const)]
  return Object.fromEntries(
    entries.flatMap(([key, child]) => {
      const fate = schemaForKey(key, schema, isResource)
      return fate === 'pruned'
        ? []
        : [[key, fate === 'untouched' ? child : pruneAndDefault(child, fate, false)]]
    }),
  )
}

function schemaForKey(key: string, schema: Schema, isResource: boolean): Schema | 'untouched' | 'pruned' {
  if ((isResource || schema['x-kubernetes-embedded-resource']) && OWN_FIELDS.includes(key)) return 'untouched'
  const { properties = {}, additionalProperties: others } = schema
  if (Object.hasOwn(properties, key)) return properties[key] ?? {}
  if (isRecord(others)) return others
  return others || schema['x-kubernetes-preserve-unknown-fields'] ? 'untouched' : 'pruned'
}

function visit(
  value: unknown,
  schema: Schema,
  path: string,
  onValue: Visitor,
  onPruned?: (path: string) => void,
): void {
  onValue(value, schema, path)
  const { items } = schema
  if (Array.isArray(value) && items)
    for (const item of value) visit(item, items, `${path}[]`, onValue, onPruned)
  if (!isRecord(value)) return
  for (const [key, child] of Object.entries(value)) {
    const fate = schemaForKey(key, schema, path === '')
    if (fate === 'pruned') onPruned?.(`${path}.${key}`)
    else if (fate !== 'untouched') visit(child, fate, `${path}.${key}`, onValue, onPruned)
  }
}

/**
 * Lists the object's fields that the schema `next` prunes. A field that holds the old schema's default is no loss, and
 * is left out.
 */
export function prunedFields(object: unknown, old: Schema, next: Schema): string[] {
  const pruned = new Set<string>()
  visit(
    object,
    next,
    '',
    () => {},
    (path) => pruned.add(path),
  )
  if (pruned.size === 0) return []
  const defaulted = new Map<string, boolean>()
  visit(object, old, '', (value, schema, path) => {
    if (!pruned.has(path)) return
    const isDefault =
      schema.default !== undefined && isDeepStrictEqual(value, pruneAndDefault(schema.default, schema, false))
    defaulted.set(path, isDefault && defaulted.get(path) !== false)
  })
  return [...pruned].filter((path) => !defaulted.get(path))
}

/** Lists how the object violates the schema, without quoting its values. CEL rules and formats are not evaluated. */
export function violations(object: unknown, root: Schema): string[] {
  const found = new Set<string>()
  visit(pruneAndDefault(object, root), root, '', (value, schema, path) => {
    for (const fault of value === null ? [] : valueViolations(value, schema)) found.add(`${path}${fault}`)
  })
  return [...found]
}

function valueViolations(value: unknown, schema: Schema): string[] {
  const { type, enum: allowed, pattern } = schema
  const actual = Array.isArray(value) ? 'array' : Number.isInteger(value) ? 'integer' : typeof value
  if (type && type !== actual && !(type === 'number' && actual === 'integer'))
    return [` must be of type ${type}`]
  const missing = isRecord(value) ? listAt(schema, ['required']).filter((key) => !(String(key) in value)) : []
  return [
    ...missing.map((key) => `.${key} is required`),
    ...(Array.isArray(allowed) && !allowed.some((it) => isDeepStrictEqual(it, value))
      ? [' has a value that is not allowed']
      : []),
    ...(typeof value === 'string' && typeof pattern === 'string' && !matchesPattern(value, pattern)
      ? [' does not match its pattern']
      : []),
    ...boundViolations(value, schema),
  ]
}

function boundViolations(value: unknown, schema: Schema): string[] {
  const bounded = (amount: number, low: string, high: string): string[] =>
    [
      ...(amount < Number(schema[low]) || (schema.exclusiveMinimum && amount === schema[low]) ? [low] : []),
      ...(amount > Number(schema[high]) || (schema.exclusiveMaximum && amount === schema[high])
        ? [high]
        : []),
    ].map((bound) => ` breaks ${bound} ${schema[bound]}`)
  if (typeof value === 'number') return bounded(value, 'minimum', 'maximum')
  if (typeof value === 'string') return bounded([...value].length, 'minLength', 'maxLength')
  if (Array.isArray(value)) return bounded(value.length, 'minItems', 'maxItems')
  return isRecord(value) ? bounded(Object.keys(value).length, 'minProperties', 'maxProperties') : []
}

const patterns = new Map<string, RE2JS | undefined>()

/** Matches with RE2, as the API server does. A pattern that does not compile counts as matching. */
function matchesPattern(text: string, pattern: string): boolean {
  if (!patterns.has(pattern)) {
    try {
      patterns.set(pattern, RE2JS.compile(pattern))
    } catch {
      patterns.set(pattern, undefined)
    }
  }
  return patterns.get(pattern)?.test(text) ?? true
}

/** Lists the properties of the schema `old` that `next` would prune, without their descendants. */
export function lostProperties(old: Schema, next: Schema, path = ''): string[] {
  const narrowed =
    old['x-kubernetes-preserve-unknown-fields'] || old.additionalProperties
      ? schemaForKey('*', next, false)
      : undefined
  return [
    ...(narrowed === 'pruned' ? [`${path}.*`] : []),
    ...(isRecord(narrowed) && isRecord(old.additionalProperties)
      ? lostProperties(old.additionalProperties, narrowed, `${path}.*`)
      : []),
    ...(old.items && next.items ? lostProperties(old.items, next.items, `${path}[]`) : []),
    ...Object.entries(old.properties ?? {}).flatMap(([key, child]) => {
      const fate = schemaForKey(key, next, path === '')
      if (fate === 'untouched') return []
      return fate === 'pruned' ? [`${path}.${key}`] : lostProperties(child, fate, `${path}.${key}`)
    }),
  ]
}
