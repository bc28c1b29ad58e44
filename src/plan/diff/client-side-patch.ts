import { isDeepStrictEqual } from 'node:util'
import { isRecord } from '../../objects/object.ts'
import { valueAt } from '../../objects/value-at.ts'
import { nullsFor } from './merge.ts'

// The patch that Helm 3 and `kubectl apply` send, so that the API server can try it out.

/** An OpenAPI schema, as far as a strategic merge patch needs it. */
export interface PatchSchema {
  property(name: string): PatchSchema
  items(): PatchSchema
  mergeKey: string | undefined
  strategies: string[]
}

/** For a kind that has no strategies. Its patch is a JSON merge patch. */
export const PLAIN_JSON: PatchSchema = {
  property: () => PLAIN_JSON,
  items: () => PLAIN_JSON,
  mergeKey: undefined,
  strategies: [],
}

type Patch = Record<string, unknown>

/** What the old manifest has and the new lacks, and where the new differs from the live object. */
export function threeWayPatch(previous: unknown, next: Patch, live: unknown, schema: PatchSchema): Patch {
  const [old, current] = [isRecord(previous) ? previous : {}, isRecord(live) ? live : {}]
  const patch = nullsFor(old, next)
  for (const [key, value] of Object.entries(next)) {
    const field = schema.property(key)
    const [had, has] = [old[key], current[key]]
    if (isRecord(value) && isRecord(has) && !field.strategies.includes('replace')) {
      const nested = retaining(threeWayPatch(had, value, has, field), value, field)
      if (Object.keys(nested).length > 0) patch[key] = nested
    } else if (Array.isArray(value) && Array.isArray(has) && field.strategies.includes('merge'))
      Object.assign(patch, listPatch(key, Array.isArray(had) ? had : [], value, has, field))
    else if (!isDeepStrictEqual(value, has ?? null)) patch[key] = value
  }
  return patch
}

/** In a union, such as a Deployment's strategy, the members that the manifest lacks are cleared. */
function retaining(patch: Patch, next: Patch, { strategies }: PatchSchema): Patch {
  const keys = Object.keys(next).filter((key) => next[key] !== null)
  const isNeeded = strategies.includes('retainKeys') && Object.keys(patch).length > 0 && keys.length > 0
  return isNeeded ? { ...patch, $retainKeys: keys.sort() } : patch
}

function listPatch(
  key: string,
  old: unknown[],
  next: unknown[],
  live: unknown[],
  schema: PatchSchema,
): Patch {
  const { mergeKey } = schema
  if (!mergeKey) {
    const gone = old.filter((item) => !next.includes(item))
    return {
      ...(next.some((item) => !live.includes(item)) && { [key]: next }),
      ...(gone.length > 0 && { [`$deleteFromPrimitiveList/${key}`]: gone }),
    }
  }
  const idOfItem = (item: unknown): unknown => valueAt(item, [mergeKey])
  const namesakes = (list: unknown[], item: unknown): unknown[] =>
    list.filter((it) => idOfItem(it) === idOfItem(item))
  const changed = next.filter(isRecord).flatMap((item) => {
    // Two ports may share their number.
    const rank = namesakes(next, item).indexOf(item)
    const has = namesakes(live, item)[rank]
    if (!isRecord(has)) return [item]
    const patch = retaining(
      threeWayPatch(namesakes(old, item)[rank], item, has, schema.items()),
      item,
      schema,
    )
    return Object.keys(patch).length > 0 ? [{ ...patch, [mergeKey]: idOfItem(item) }] : []
  })
  const gone = old
    .filter((item) => namesakes(next, item).length === 0)
    .map((item) => ({ $patch: 'delete', [mergeKey]: idOfItem(item) }))
  const items = [...changed, ...gone]
  if (items.length === 0 && isDeepStrictEqual(live.map(idOfItem), next.map(idOfItem))) return {}
  return {
    [`$setElementOrder/${key}`]: next.map((item) => ({ [mergeKey]: idOfItem(item) })),
    ...(items.length > 0 && { [key]: items }),
  }
}
