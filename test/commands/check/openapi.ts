import type { KeyedLists } from '../../../src/objects/keyed-lists.ts'

export interface Schema {
  $ref?: string
  allOf?: Schema[]
  items?: Schema
  properties?: Record<string, Schema>
  type?: string
  'x-kubernetes-group-version-kind'?: { group: string; kind: string }[]
  'x-kubernetes-list-map-keys'?: string[]
  'x-kubernetes-list-type'?: string
}

export type Schemas = Record<string, Schema>

function resolve(schema: Schema, schemas: Schemas): Schema {
  const reference = (schema.allOf?.[0] ?? schema).$ref
  return schemas[reference?.split('/').at(-1) ?? ''] ?? schema
}

/** The keyed lists that the server declares, in the notation of the table. Manifests do not write a status. */
export function declaredLists(schema: Schema, schemas: Schemas, path: string[] = []): KeyedLists {
  const { items, properties = {}, ...own } = resolve(schema, schemas)
  const isKeyed = ['map', 'set'].includes(own['x-kubernetes-list-type'] ?? '')
  const children = items
    ? [['*', items] as const]
    : Object.entries(properties).filter(([name]) => name !== 'status')
  return Object.assign(
    isKeyed ? { [path.join('.')]: own['x-kubernetes-list-map-keys'] ?? [] } : {},
    ...children.map(([step, child]) => declaredLists(child, schemas, [...path, step])),
  )
}

/** An object whose only content is one list, in which an item is repeated. */
export function withRepeat(schema: Schema, schemas: Schemas, [step, ...rest]: string[]): unknown {
  const { items, properties = {}, ...own } = resolve(schema, schemas)
  if (!items) return { [step ?? '']: withRepeat(properties[step ?? ''] ?? {}, schemas, rest) }
  const item = resolve(items, schemas)
  const sample = ({ type }: Schema = {}) => (type === 'integer' ? 1 : 'a')
  const keys = own['x-kubernetes-list-map-keys']
  const identity = Object.fromEntries((keys ?? []).map((key) => [key, sample(item.properties?.[key])]))
  if (step === undefined) return Array(2).fill(keys ? identity : sample(item))
  return [{ ...identity, ...(withRepeat(item, schemas, rest) as object) }]
}
