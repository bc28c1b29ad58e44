import type { ManagedFieldsEntry } from '../object.ts'
import { normalizeEntries, withFields, withoutLastApplied } from './entries.ts'
import { FieldSet } from './field-set.ts'
import { isApplyBy, KEPT_MANAGER, ownedFields } from './managers.ts'

export interface HandedOverEntries {
  entries: ManagedFieldsEntry[]
  /**
   * The source entries that were not moved, because they are in another API version, where a path may mean something
   * else.
   */
  stranded: ManagedFieldsEntry[]
}

/**
 * Moves the fields of `sources` into the Apply entry of `target`, except `kept`, which go to the manager
 * `shipstep-kept`. This is client-go's csaupgrade, except that entries in other API versions are left instead of
 * deleted.
 */
export function handOver(
  entries: ManagedFieldsEntry[],
  sources: ManagedFieldsEntry[],
  target: string,
  kept: FieldSet = new FieldSet(),
): HandedOverEntries {
  const destination = pickTargetEntry(entries, sources, target)
  if (!destination) return { entries, stranded: [] }
  const stranded = sources.filter(({ apiVersion }) => apiVersion !== destination.apiVersion)

  const split = (entry: ManagedFieldsEntry): ManagedFieldsEntry[] => {
    if (!sources.includes(entry) || stranded.includes(entry)) return [entry]
    const fields = ownedFields(entry)
    return [
      withFields({ ...destination, manager: target, operation: 'Apply' }, fields.minus(kept)),
      // Kept fields go into an Update entry, because an empty apply by that manager would delete an Apply entry's
      // fields.
      withFields(
        { ...entry, manager: KEPT_MANAGER, operation: 'Update' },
        fields.filter((path) => kept.has(path)),
      ),
    ]
  }
  return { entries: normalizeEntries(entries.flatMap(split)), stranded }
}

/**
 * Picks the entry whose API version the target's Apply entry will have. An entry that owns only last-applied comes
 * last, since it is about to disappear.
 */
export function pickTargetEntry(
  entries: ManagedFieldsEntry[],
  sources: ManagedFieldsEntry[],
  target: string,
): ManagedFieldsEntry | undefined {
  const isLasting = (source: ManagedFieldsEntry): boolean => withoutLastApplied([source]).length > 0
  return entries.find((entry) => isApplyBy(entry, target)) ?? sources.find(isLasting) ?? sources[0]
}
