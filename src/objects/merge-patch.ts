import { isDeepStrictEqual } from 'node:util'
import { isRecord } from './object.ts'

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
