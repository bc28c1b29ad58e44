import type { ManagedFieldsEntry, Manifest } from '../object.ts'
import { formatFieldSet, formatPath, locateField, setsField } from './field-path.ts'
import { ancestorsOf, type FieldPath, FieldSet, isListItem } from './field-set.ts'
import { isApplyBy, isTemporaryOwner, isUpdateBy, KEPT_MANAGER, KUBECTL, ownedFields } from './managers.ts'

/** A server-side apply that has not happened yet, with the changes of field ownership that will come before it. */
export interface PendingApply {
  manager: string
  manifest: Manifest
  /**
   * The managers whose Update entries will have been handed over to `manager`. For kubectl, its Apply entry is
   * included.
   */
  managersToTakeOver: string[]
  /** The fields of those managers that go to `shipstep-kept` instead, as `formatFieldSet` gives them. */
  kept: string[]
}

/** What a server-side apply does with the live fields that its manifest lacks. */
export interface Pruning {
  pruned: FieldSet
  /** The fields that survive, by the manager that owns them. */
  retained: Map<string, FieldSet>
}

export function predictPruning(
  entries: ManagedFieldsEntry[],
  { manager, manifest, managersToTakeOver, kept }: PendingApply,
): Pruning {
  const unset = (some: ManagedFieldsEntry[]): FieldSet =>
    FieldSet.union(some.map(ownedFields)).filter((path) => !isMetadataMap(path) && !setsField(manifest, path))
  const belongsToApplier = (entry: ManagedFieldsEntry): boolean =>
    isApplyBy(entry, manager) || (willBeTakenOver(entry, managersToTakeOver) && !isTemporaryOwner(entry))
  const isKept = (path: FieldPath): boolean =>
    [...ancestorsOf(path), path].some((part) => kept.includes(formatPath(part)))

  const own = unset(entries.filter(belongsToApplier))
  const others = entries.filter((entry) => !belongsToApplier(entry) && entry.subresource !== 'status')
  const retained = new Map([[KEPT_MANAGER, own.filter(isKept)]])
  for (const entry of others)
    retained.set(
      entry.manager,
      FieldSet.union([retained.get(entry.manager) ?? new FieldSet(), unset([entry])]),
    )
  return { pruned: own.minus(FieldSet.union([...retained.values()])), retained }
}

/**
 * Whether the applier gets this entry's fields. That holds for these managers' Updates, and for the Apply of `kubectl
 * apply --server-side`, which is how people install large CRDs by hand.
 */
export function willBeTakenOver(entry: ManagedFieldsEntry, managersToTakeOver: string[]): boolean {
  return managersToTakeOver.some(
    (name) => isUpdateBy(entry, name) || (name === KUBECTL && isApplyBy(entry, name)),
  )
}

function isMetadataMap(path: FieldPath): boolean {
  return path[0] === 'f:metadata' && path.length <= 2
}

/**
 * Returns the JSON pointers that the apply removes from `object`. The last comes first, so that no removal shifts
 * another.
 */
export function prunedPointers(object: unknown, { pruned, retained }: Pruning): string[] {
  const retainedAncestors = new FieldSet(
    [...retained.values()].flatMap(({ paths }) => paths.flatMap(ancestorsOf)),
  )
  // The server prunes a list item as a whole, whoever owns the fields in it.
  const paths = pruned.paths.filter((path) => isListItem(path) || !retainedAncestors.has(path))
  const pointers = new Set(paths.flatMap((path) => locateField(object, path)?.pointer ?? []))
  return [...pointers].sort((one, other) => other.localeCompare(one, 'en', { numeric: true }))
}

/** Fields that survive an apply because another manager owns them, as `formatFieldSet` gives them. */
export interface RetainedFields {
  manager: string
  paths: string[]
}

/**
 * Finds the surviving fields below the given ones, which are spelt as in a validation error:
 * `spec.containers[0].probe`.
 */
export function retainedFieldsBelow({ retained }: Pruning, fields: string[]): RetainedFields[] {
  const withoutItems = (path: string): string => `${path.replace(/\[.*?\]/g, '')}.`
  const isInvalidField = (path: FieldPath): boolean =>
    fields.some((field) => withoutItems(formatPath(path)).startsWith(withoutItems(`.${field}`)))
  return [...retained]
    .map(([manager, owned]) => ({ manager, paths: formatFieldSet(owned.filter(isInvalidField)) }))
    .filter(({ paths }) => paths.length > 0)
}
