import type { ManagedFieldsEntry } from '../object.ts'
import { ANNOTATIONS_PATH, LAST_APPLIED_PATH } from './field-path.ts'
import { FieldSet } from './field-set.ts'
import { entryKey, ownedFields } from './managers.ts'

export function withFields(entry: ManagedFieldsEntry, fields: FieldSet): ManagedFieldsEntry {
  return { ...entry, fieldsV1: fields.toFieldsV1() }
}

export function applyEntry(manager: string, apiVersion: string, fields: FieldSet): ManagedFieldsEntry {
  return withFields({ manager, operation: 'Apply', apiVersion, fieldsType: 'FieldsV1' }, fields)
}

/** Merges managedFields entries of one identity, since the server would keep only the last, and drops empty entries. */
export function normalizeEntries(entries: ManagedFieldsEntry[]): ManagedFieldsEntry[] {
  const united = new Map<string, ManagedFieldsEntry>()
  for (const entry of entries) {
    const first = united.get(entryKey(entry))
    united.set(
      entryKey(entry),
      first ? withFields(first, FieldSet.union([first, entry].map(ownedFields))) : entry,
    )
  }
  return [...united.values()].filter(({ fieldsV1 = {} }) => Object.keys(fieldsV1).length > 0)
}

/** Moves the managedFields entries of the dropped API versions to `apiVersion`. */
export function withApiVersion(
  entries: ManagedFieldsEntry[],
  dropped: string[],
  apiVersion: string,
): ManagedFieldsEntry[] {
  return normalizeEntries(
    entries.map((entry) => (isInApiVersions(entry, dropped) ? { ...entry, apiVersion } : entry)),
  )
}

export function isInApiVersions({ apiVersion = '' }: ManagedFieldsEntry, apiVersions: string[]): boolean {
  return apiVersions.includes(apiVersion)
}

export function withoutLastApplied(entries: ManagedFieldsEntry[]): ManagedFieldsEntry[] {
  const annotation = new FieldSet([LAST_APPLIED_PATH])
  return normalizeEntries(entries.map((entry) => withFields(entry, ownedFields(entry).minus(annotation))))
}

/**
 * Whether the server stored the managedFields that it was sent, since it also answers 200 after ignoring them.
 * `.metadata.annotations` is not compared, because it disappears with the last annotation.
 */
export function wasOwnershipStored(sent: ManagedFieldsEntry[], stored: ManagedFieldsEntry[] = []): boolean {
  const fieldsIn = (entries: ManagedFieldsEntry[], identity: string): FieldSet =>
    FieldSet.union(entries.filter((entry) => entryKey(entry) === identity).map(ownedFields)).minus(
      ANNOTATION_PATHS,
    )
  return [...sent, ...stored]
    .map(entryKey)
    .every((identity) => fieldsIn(sent, identity).equals(fieldsIn(stored, identity)))
}

export const ANNOTATION_PATHS = new FieldSet([ANNOTATIONS_PATH, LAST_APPLIED_PATH])
