import { isRecord } from './object.ts'

/** A field of a manifest that nobody has validated, or undefined. */
export function valueAt(root: unknown, path: readonly string[]): unknown {
  return path.reduce((value, key) => (isRecord(value) ? value[key] : undefined), root)
}

export function textAt(root: unknown, path: readonly string[]): string | undefined {
  const value = valueAt(root, path)
  return typeof value === 'string' && value !== '' ? value : undefined
}

export function listAt(root: unknown, path: readonly string[]): unknown[] {
  const value = valueAt(root, path)
  return Array.isArray(value) ? value : []
}
