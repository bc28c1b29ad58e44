import { isDeepStrictEqual } from 'node:util'
import { distinctBy } from '../util/lists.ts'
import { deletionsBetween } from './merge.ts'
import { isRecord } from './object.ts'
import { valueAt } from './value-at.ts'

// The patch that Helm 3 and `kubectl apply` send, so that the API server can try it out.

/** An OpenAPI schema, as far as a strategic merge patch needs it. */
export interface PatchSchema {
  property(name: string): PatchSchema
  items(): PatchSchema
  mergeKey: string | undefined
  strategies: string[]
}

/** The schema of a kind without patch strategies, whose patch is a plain JSON merge patch. */
export const PLAIN_JSON: PatchSchema = {
  property: () => PLAIN_JSON,
  items: () => PLAIN_JSON,
  mergeKey: undefined,
  strategies: [],
}

type Patch = Record<string, unknown>

/**
 * Builds a strategic merge patch that deletes what only `previous` has, and sets whatever differs between `next` and
 * the live object.
 */
export function threeWayPatch(previous: unknown, next: Patch, live: unknown, schema: PatchSchema): Patch {
  const [old, current] = [isRecord(previous) ? previous : {}, isRecord(live) ? live : {}]
  const patch = deletionsBetween(old, next)
  for (const [key, value] of Object.entries(next)) {
    Object.assign(patch, fieldPatch(key, old[key], value, current[key], schema.property(key)))
  }
  return patch
}

/** Returns the entries that one field adds to its parent's patch, which are none if it has not changed. */
function fieldPatch(
  key: string,
  previous: unknown,
  next: unknown,
  live: unknown,
  schema: PatchSchema,
): Patch {
  if (isRecord(next) && isRecord(live) && !schema.strategies.includes('replace')) {
    const nested = withRetainKeys(threeWayPatch(previous, next, live, schema), next, schema)
    return Object.keys(nested).length > 0 ? { [key]: nested } : {}
  }
  if (Array.isArray(next) && Array.isArray(live) && schema.strategies.includes('merge'))
    return listPatch(key, Array.isArray(previous) ? previous : [], next, live, schema)
  return isDeepStrictEqual(next, live ?? null) ? {} : { [key]: next }
}

/**
 * Adds `$retainKeys` for a union such as a Deployment's strategy, so that the members which the manifest lacks are
 * cleared.
 */
function withRetainKeys(patch: Patch, next: Patch, { strategies }: PatchSchema): Patch {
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
  // Items may share a merge key, as a TCP and a UDP port do. kubectl's sort reverses those, and then pairs them in order.
  const namesakes = (list: unknown[], item: unknown): unknown[] =>
    list.filter((it) => idOfItem(it) === idOfItem(item)).reverse()
  const isShrinking = (item: unknown): boolean => namesakes(next, item).length < namesakes(old, item).length
  const patchOf = (item: Patch, rank: number): Patch[] => {
    const [was, has] = [namesakes(old, item)[rank], namesakes(live, item)[rank]]
    // The directive that deletes a repeat deletes every namesake. It swallows any patch that has no deletion of its own.
    if (isShrinking(item) && Object.keys(threeWayPatch(was, item, item, schema.items())).length === 0)
      return []
    if (!isRecord(has)) return [item]
    const patch = withRetainKeys(threeWayPatch(was, item, has, schema.items()), item, schema)
    return Object.keys(patch).length > 0 ? [{ ...patch, [mergeKey]: idOfItem(item) }] : []
  }
  const changed = distinctBy(next, (it) => String(idOfItem(it))).flatMap((item) =>
    namesakes(next, item).filter(isRecord).flatMap(patchOf),
  )
  const gone = old.filter(isShrinking).map((item) => ({ $patch: 'delete', [mergeKey]: idOfItem(item) }))
  const items = [...changed, ...gone]
  if (items.length === 0 && isDeepStrictEqual(live.map(idOfItem), next.map(idOfItem))) return {}
  return {
    [`$setElementOrder/${key}`]: next.map((item) => ({ [mergeKey]: idOfItem(item) })),
    ...(items.length > 0 && { [key]: items }),
  }
}
