import { isDeepStrictEqual } from 'node:util'
import {
  diffableContent,
  hintsBelow,
  type MergeKeyHints,
  mergeKeyHints,
  splitChildren,
  withStoredData,
} from './compare.ts'
import { parseJsonPointer } from './fields/field-path.ts'
import { isRecord, type LiveMetadata, type Manifest } from './object.ts'

/**
 * What the live object becomes when its manifest goes from `previous` to `next`, worked out without a server: it
 * gets what `next` sets, and loses what only `previous` set. New defaults are missing. A server-side apply replaces an
 * atomic map whole, such as a Service's selector.
 */
export function mergeManifests(
  live: Manifest,
  previous: Manifest | undefined,
  next: Manifest,
  { isServerSide = false } = {},
): Manifest {
  const [old, fresh] = [previous && withStoredData(previous), withStoredData(next)]
  return merge(live, old, fresh, mergeKeyHints(live), isServerSide) as Manifest
}

function merge(
  live: unknown,
  previous: unknown,
  next: unknown,
  hints: MergeKeyHints,
  isServerSide: boolean,
): unknown {
  const isUnset = next === undefined || next === null
  if (isUnset && (previous === undefined || previous === null)) return live
  if (isServerSide && isAtomic(hints)) return next ?? undefined
  const [has, had, gets] = splitChildren([live, previous, next], hints) ?? []
  if (!has || !had || !gets) return next ?? undefined

  const isList = [live, previous, next].some(Array.isArray)
  const parts = [...new Set([...gets.keys(), ...has.keys()])]
    // A list item that the manifest drops is removed whole, whatever others have added to it.
    .filter((element) => !isList || gets.has(element) || !had.has(element))
    .map(
      (element) =>
        [
          element.slice(2),
          merge(
            has.get(element),
            had.get(element),
            gets.get(element),
            hintsBelow(hints, element),
            isServerSide,
          ),
        ] as const,
    )
    .filter(([, value]) => value !== undefined)
  if (isUnset && parts.length === 0) return undefined
  return isList ? parts.map(([, value]) => value) : Object.fromEntries(parts)
}

/** Whether managedFields know a value only as a whole. */
function isAtomic(hints: MergeKeyHints): boolean {
  return hints.length > 0 && hints.every((fields) => Object.keys(fields).length === 0)
}

/** A copy without the fields at these JSON pointers, which come last first. */
export function withoutPointers<T>(object: T, pointers: string[]): T {
  const copy = structuredClone(object)
  for (const pointer of pointers) {
    const steps = parseJsonPointer(pointer)
    const last = steps.pop() ?? ''
    const parent = steps.reduce<unknown>(
      (value, step) => (value as Record<string, unknown> | undefined)?.[step],
      copy,
    )
    if (Array.isArray(parent)) parent.splice(Number(last), 1)
    else if (isRecord(parent)) delete parent[last]
  }
  return copy
}

/** A JSON patch that gives the live object this one's content. */
export function replacingPatch(live: Manifest, content: Manifest): object[] {
  const { metadata, ...body } = diffableContent(content)
  const { labels = {}, annotations = {}, finalizers = [] } = content.metadata as LiveMetadata
  const dropped = Object.keys(diffableContent(live)).filter(
    (field) => field !== 'metadata' && !(field in body),
  )
  return [
    ...Object.entries(body).map(([field, value]) => ({ op: 'add', path: `/${field}`, value })),
    ...dropped.map((field) => ({ op: 'remove', path: `/${field}` })),
    ...Object.entries({ labels, annotations, finalizers }).map(([field, value]) => ({
      op: 'add',
      path: `/metadata/${field}`,
      value,
    })),
  ]
}

/** Applies a JSON merge patch. */
export function applyMergePatch(object: unknown, patch: unknown): unknown {
  if (!isRecord(patch)) return patch
  const base = isRecord(object) ? object : {}
  const patched = Object.entries(patch).map(([key, value]) => [key, applyMergePatch(base[key], value)])
  return Object.fromEntries(
    Object.entries({ ...base, ...Object.fromEntries(patched) }).filter(([, value]) => value !== null),
  )
}

/** Builds a JSON merge patch from the old manifest to the new one. It leaves drift alone where the two do not differ. */
export function twoWayPatch(previous: unknown, next: Record<string, unknown>): Record<string, unknown> {
  const old = isRecord(previous) ? previous : {}
  const changed = Object.entries(next)
    .filter(([key, value]) => !isDeepStrictEqual(old[key], value))
    .map(([key, value]) => [
      key,
      isRecord(value) && isRecord(old[key]) ? twoWayPatch(old[key], value) : value,
    ])
  return { ...deletionsBetween(old, next), ...Object.fromEntries(changed) }
}

export function deletionsBetween(
  old: Record<string, unknown>,
  next: Record<string, unknown>,
): Record<string, unknown> {
  return Object.fromEntries(
    Object.keys(old)
      .filter((key) => !(key in next))
      .map((key) => [key, null]),
  )
}
