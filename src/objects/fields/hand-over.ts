import type { ManagedFieldsEntry } from '../object.ts'
import { normalize, withFields, withoutLastApplied } from './entries.ts'
import { FieldSet } from './field-set.ts'
import { fieldsOf, isApplyBy, KEEPER } from './managers.ts'

export interface HandOver {
  entries: ManagedFieldsEntry[]
  /** Sources in another API version than the target's entry. Their paths may mean something else there. */
  stranded: ManagedFieldsEntry[]
}

/**
 * Moves the fields of `sources` into the Apply entry of `target`, except `kept`, which go to the keeper.
 * With nothing kept this is client-go's csaupgrade, but for the stranded entries, which that deletes.
 */
export function handOver(
  entries: ManagedFieldsEntry[],
  sources: ManagedFieldsEntry[],
  target: string,
  kept: FieldSet = new FieldSet(),
): HandOver {
  const destination = destinationOf(entries, sources, target)
  if (!destination) return { entries, stranded: [] }
  const stranded = sources.filter(({ apiVersion }) => apiVersion !== destination.apiVersion)

  const split = (entry: ManagedFieldsEntry): ManagedFieldsEntry[] => {
    if (!sources.includes(entry) || stranded.includes(entry)) return [entry]
    const fields = fieldsOf(entry)
    return [
      withFields({ ...destination, manager: target, operation: 'Apply' }, fields.minus(kept)),
      // An Update entry, because an empty apply under the keeper's name would delete an Apply entry's fields.
      withFields(
        { ...entry, manager: KEEPER, operation: 'Update' },
        fields.filter((path) => kept.has(path)),
      ),
    ]
  }
  return { entries: normalize(entries.flatMap(split)), stranded }
}

/** The entry whose API version the target's will have. One that owns only last-applied is about to vanish. */
export function destinationOf(
  entries: ManagedFieldsEntry[],
  sources: ManagedFieldsEntry[],
  target: string,
): ManagedFieldsEntry | undefined {
  const isLasting = (source: ManagedFieldsEntry): boolean => withoutLastApplied([source]).length > 0
  return entries.find((entry) => isApplyBy(entry, target)) ?? sources.find(isLasting) ?? sources[0]
}
