import type { FieldsV1 } from '../object.ts'

/** Elements as managedFields spells them: `f:name`, `k:{"port":80}`, `v:"value"` or `i:0`. */
export type FieldPath = readonly string[]

/**
 * The paths that a manager owns. FieldsV1 cannot be merged as JSON: an owned path is `{}` while it is a
 * leaf, and needs a `.` marker once it has children.
 */
export class FieldSet {
  readonly #paths: Map<string, FieldPath>

  constructor(paths: Iterable<FieldPath> = []) {
    this.#paths = new Map([...paths].map((path) => [JSON.stringify(path), path]))
  }

  static parse(fields: FieldsV1 = {}): FieldSet {
    return new FieldSet(ownedPaths(fields, []))
  }

  static union(sets: FieldSet[]): FieldSet {
    return new FieldSet(sets.flatMap((set) => set.paths))
  }

  get paths(): FieldPath[] {
    return [...this.#paths.values()]
  }

  get isEmpty(): boolean {
    return this.#paths.size === 0
  }

  has(path: FieldPath): boolean {
    return this.#paths.has(JSON.stringify(path))
  }

  filter(isKept: (path: FieldPath) => boolean): FieldSet {
    return new FieldSet(this.paths.filter(isKept))
  }

  minus(other: FieldSet): FieldSet {
    return this.filter((path) => !other.has(path))
  }

  equals(other: FieldSet): boolean {
    return this.#paths.size === other.#paths.size && this.minus(other).isEmpty
  }

  toFieldsV1(): FieldsV1 {
    const root: FieldsV1 = {}
    for (const path of this.#paths.values()) {
      let node = root
      for (const [depth, element] of path.entries()) {
        if (depth > 0 && this.has(path.slice(0, depth))) node['.'] = {}
        node[element] ??= {}
        node = node[element]
      }
    }
    return root
  }
}

function* ownedPaths(fields: FieldsV1, parent: FieldPath): Generator<FieldPath> {
  for (const [element, children] of Object.entries(fields)) {
    if (element === '.') yield parent
    else if (Object.keys(children).length === 0) yield [...parent, element]
    else yield* ownedPaths(children, [...parent, element])
  }
}

/** The proper prefixes of a path, shortest first. */
export function ancestorsOf(path: FieldPath): FieldPath[] {
  return path.slice(1).map((_, index) => path.slice(0, index + 1))
}

export function isListItem(path: FieldPath): boolean {
  return !path.at(-1)?.startsWith('f:')
}
