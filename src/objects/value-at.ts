import { isRecord } from './object.ts'

/** Returns the value at a path in unvalidated data, or undefined if there is none. */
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
