import type { Manifest } from '../object.ts'
import { ANNOTATION_PATHS } from './entries.ts'
import { setsField } from './field-path.ts'
import { ancestorsOf, type FieldPath, type FieldSet, isListItem } from './field-set.ts'

/** What to do with fields that the next apply would delete, though its manifests never had them. */
export type AtRiskPolicy = 'keep' | 'prune' | 'fail'

/** The manifest that the new field manager will apply, and the one that it applied last. Either may be unknown. */
export interface NextAndPrevious {
  next?: Manifest
  previous?: Manifest
}

/**
 * Returns the fields that the new manager would prune once it owns them, although its manifests never set them. The
 * caller still has to remove the server's defaults, which come straight back.
 */
export function atRiskFields(
  fields: FieldSet,
  ownedByOthers: FieldSet,
  { next, previous }: NextAndPrevious,
): FieldSet {
  const isDropped = (path: FieldPath): boolean => setsField(previous, path) && !setsField(next, path)
  // The server prunes a list item as a whole, whoever owns the fields in it.
  const isInDroppedItem = (path: FieldPath): boolean =>
    ancestorsOf(path).some(
      (ancestor) => isListItem(ancestor) && isDropped(ancestor) && !ownedByOthers.has(ancestor),
    )
  return fields
    .minus(ANNOTATION_PATHS)
    .minus(ownedByOthers)
    .filter((path) => !next || !(setsField(next, path) || isDropped(path) || isInDroppedItem(path)))
}
