import type { ManagedFieldsEntry, Manifest } from '../object.ts'
import { formatPath, locate, sets, summarize } from './field-path.ts'
import { ancestorsOf, type FieldPath, FieldSet, isListItem } from './field-set.ts'
import { fieldsOf, isApplyBy, isHeldInTrust, isUpdateBy, KEEPER, KUBECTL } from './managers.ts'

/** An apply, and the changes of ownership that will come before it. */
export interface PendingApply {
  manager: string
  manifest: Manifest
  /** The managers whose Update entries will have become the applier's. Of kubectl, that goes for its applies too. */
  absorbed: string[]
  /** The fields of theirs that go to the keeper instead, as `summarize` gives them. */
  kept: string[]
}

/** What becomes of the fields that a manifest lacks. */
export interface Pruning {
  leaving: FieldSet
  /** By manager. */
  staying: Map<string, FieldSet>
}

export function foreseePruning(
  entries: ManagedFieldsEntry[],
  { manager, manifest, absorbed, kept }: PendingApply,
): Pruning {
  const unset = (some: ManagedFieldsEntry[]): FieldSet =>
    FieldSet.union(some.map(fieldsOf)).filter((path) => !isMetadataMap(path) && !sets(manifest, path))
  const isAppliers = (entry: ManagedFieldsEntry): boolean =>
    isApplyBy(entry, manager) || (isAbsorbed(entry, absorbed) && !isHeldInTrust(entry))
  const isKept = (path: FieldPath): boolean =>
    [...ancestorsOf(path), path].some((part) => kept.includes(formatPath(part)))

  const own = unset(entries.filter(isAppliers))
  const others = entries.filter((entry) => !isAppliers(entry) && entry.subresource !== 'status')
  const staying = new Map([[KEEPER, own.filter(isKept)]])
  for (const entry of others)
    staying.set(entry.manager, FieldSet.union([staying.get(entry.manager) ?? new FieldSet(), unset([entry])]))
  return { leaving: own.minus(FieldSet.union([...staying.values()])), staying }
}

export function isAbsorbed(entry: ManagedFieldsEntry, absorbed: string[]): boolean {
  return absorbed.some((name) => isUpdateBy(entry, name) || (name === KUBECTL && isApplyBy(entry, name)))
}

function isMetadataMap(path: FieldPath): boolean {
  return path[0] === 'f:metadata' && path.length <= 2
}

/** The JSON pointers that the apply removes from `object`, last first, so that none shifts another. */
export function prunedPointers(object: unknown, { leaving, staying }: Pruning): string[] {
  const inhabited = new FieldSet([...staying.values()].flatMap(({ paths }) => paths.flatMap(ancestorsOf)))
  // A list item goes whole, whoever owns the fields in it.
  const pruned = leaving.paths.filter((path) => isListItem(path) || !inhabited.has(path))
  const pointers = new Set(pruned.flatMap((path) => locate(object, path)?.pointer ?? []))
  return [...pointers].sort((one, other) => other.localeCompare(one, 'en', { numeric: true }))
}

/** Fields that an apply leaves to their manager, as `summarize` gives them. */
export interface Leftover {
  manager: string
  paths: string[]
}

/** Who keeps what within these fields, which are spelt as in a validation error: `spec.containers[0].probe`. */
export function leftoversIn({ staying }: Pruning, fields: string[]): Leftover[] {
  const withoutItems = (path: string): string => `${path.replace(/\[.*?\]/g, '')}.`
  const isAtFault = (path: FieldPath): boolean =>
    fields.some((field) => withoutItems(formatPath(path)).startsWith(withoutItems(`.${field}`)))
  return [...staying]
    .map(([manager, owned]) => ({ manager, paths: summarize(owned.filter(isAtFault)) }))
    .filter(({ paths }) => paths.length > 0)
}
