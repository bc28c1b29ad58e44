import type { Manifest } from '../object.ts'
import { ANNOTATION_PATHS } from './entries.ts'
import { sets } from './field-path.ts'
import { ancestorsOf, type FieldPath, type FieldSet, isListItem } from './field-set.ts'

/** What to do with fields that the next apply would delete, though its manifests never had them. */
export type AtRiskPolicy = 'keep' | 'prune' | 'fail'

/** What the target will apply, and what it applied last. Either may be unknown. */
export interface Manifests {
  next?: Manifest
  previous?: Manifest
}

/**
 * The fields that the target would delete, once it owned them, though it never set them.
 * The caller still has to take out the server's defaults, which come straight back.
 */
export function unclaimed(
  fields: FieldSet,
  ownedByOthers: FieldSet,
  { next, previous }: Manifests,
): FieldSet {
  const isDropped = (path: FieldPath): boolean => sets(previous, path) && !sets(next, path)
  // A list item goes whole, whoever owns the fields in it.
  const isInDroppedItem = (path: FieldPath): boolean =>
    ancestorsOf(path).some(
      (ancestor) => isListItem(ancestor) && isDropped(ancestor) && !ownedByOthers.has(ancestor),
    )
  return fields
    .minus(ANNOTATION_PATHS)
    .minus(ownedByOthers)
    .filter((path) => !next || !(sets(next, path) || isDropped(path) || isInDroppedItem(path)))
}
