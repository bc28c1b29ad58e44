/** Returns the items that are not among the `unwanted` ones. */
export function without<T>(items: T[], unwanted: Iterable<T>): T[] {
  const excluded = new Set(unwanted)
  return items.filter((it) => !excluded.has(it))
}

/** Joins lists, and keeps the first of each item. */
export function union<T>(...lists: T[][]): T[] {
  return [...new Set(lists.flat())]
}

/** Keeps one item for each key: the last, in the place of the first. */
export function distinctBy<T>(items: T[], keyOf: (item: T) => string): T[] {
  return [...new Map(items.map((it) => [keyOf(it), it])).values()]
}

/** Keeps the items in their order, but moves each in front of the first that needs it. A cycle is cut where it is met. */
export function withPrerequisitesFirst<T>(items: T[], needs: (item: T, other: T) => boolean): T[] {
  const [visited, ordered] = [new Set<T>(), new Set<T>()]
  const visit = (item: T): void => {
    if (visited.has(item)) return
    visited.add(item)
    for (const other of items) if (needs(item, other)) visit(other)
    ordered.add(item)
  }
  for (const item of items) visit(item)
  return [...ordered]
}
