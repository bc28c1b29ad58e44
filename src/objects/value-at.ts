import { isRecord } from './object.ts'

/** A map in unvalidated data. */
export type Node = Record<string, unknown>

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

/** Returns the values at a path with dots, going through every list on the way. */
function valuesAt(root: unknown, path: string): unknown[] {
  return path
    .split('.')
    .filter(Boolean)
    .reduce<unknown[]>((nodes, key) => nodes.flatMap((node) => valueAt(node, [key]) ?? []), [root])
}

/** Returns the maps at a path with dots. */
export function nodesAt(root: unknown, path: string): Node[] {
  return valuesAt(root, path).filter(isRecord)
}

/** Returns the values at a path with dots, as text. */
export function textsAt(root: unknown, path: string): string[] {
  return valuesAt(root, path).map(String).filter(Boolean)
}
