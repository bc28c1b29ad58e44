import type { ManagedFieldsEntry } from '../object.ts'
import { ANNOTATIONS_PATH, LAST_APPLIED_PATH } from './field-path.ts'
import { FieldSet } from './field-set.ts'
import { fieldsOf, identityOf } from './managers.ts'

export function withFields(entry: ManagedFieldsEntry, fields: FieldSet): ManagedFieldsEntry {
  return { ...entry, fieldsV1: fields.toFieldsV1() }
}

export function applyEntry(manager: string, apiVersion: string, fields: FieldSet): ManagedFieldsEntry {
  return withFields({ manager, operation: 'Apply', apiVersion, fieldsType: 'FieldsV1' }, fields)
}

/** Unites entries of one identity, of which the server would keep only the last, and drops empty ones. */
export function normalize(entries: ManagedFieldsEntry[]): ManagedFieldsEntry[] {
  const united = new Map<string, ManagedFieldsEntry>()
  for (const entry of entries) {
    const first = united.get(identityOf(entry))
    united.set(
      identityOf(entry),
      first ? withFields(first, FieldSet.union([first, entry].map(fieldsOf))) : entry,
    )
  }
  return [...united.values()].filter(({ fieldsV1 = {} }) => Object.keys(fieldsV1).length > 0)
}

/** The same owners of the same fields, with `apiVersion` in the place of the dropped ones. */
export function inApiVersion(
  entries: ManagedFieldsEntry[],
  dropped: string[],
  apiVersion: string,
): ManagedFieldsEntry[] {
  return normalize(entries.map((entry) => (isInAny(entry, dropped) ? { ...entry, apiVersion } : entry)))
}

export function isInAny({ apiVersion = '' }: ManagedFieldsEntry, apiVersions: string[]): boolean {
  return apiVersions.includes(apiVersion)
}

export function withoutLastApplied(entries: ManagedFieldsEntry[]): ManagedFieldsEntry[] {
  const annotation = new FieldSet([LAST_APPLIED_PATH])
  return normalize(entries.map((entry) => withFields(entry, fieldsOf(entry).minus(annotation))))
}

/**
 * Whether the server stored the ownership that it was sent. It answers 200 to managedFields that it has
 * ignored or wiped. Only the last annotation's removal may take `.metadata.annotations` along.
 */
export function isStored(sent: ManagedFieldsEntry[], stored: ManagedFieldsEntry[] = []): boolean {
  const fieldsIn = (entries: ManagedFieldsEntry[], identity: string): FieldSet =>
    FieldSet.union(entries.filter((entry) => identityOf(entry) === identity).map(fieldsOf)).minus(
      ANNOTATION_PATHS,
    )
  return [...sent, ...stored]
    .map(identityOf)
    .every((identity) => fieldsIn(sent, identity).equals(fieldsIn(stored, identity)))
}

export const ANNOTATION_PATHS = new FieldSet([ANNOTATIONS_PATH, LAST_APPLIED_PATH])
