import { type LiveMetadata, lastAppliedOf, type ManagedFieldsEntry } from '../object.ts'
import { ANNOTATION_PATHS, normalizeEntries, withFields } from './entries.ts'
import { FieldSet } from './field-set.ts'
import {
  BEFORE_FIRST_APPLY,
  entryKey,
  isApplier,
  isUpdateBy,
  KEPT_MANAGER,
  ownedFields,
  SHIPSTEP_MANAGER,
} from './managers.ts'

/** All that a repair changes on one object. */
export interface MetadataEdit {
  uid: string
  lastApplied?: string
  /** The object had a last-applied annotation, but is a Secret, so the backup has no copy of it. */
  withheld?: boolean
  before: ManagedFieldsEntry[]
  after: ManagedFieldsEntry[]
}

export type Undo =
  | { state: 'original' }
  | { state: 'repaired'; entries: ManagedFieldsEntry[] }
  | { state: 'moved-on'; reason: string }

/**
 * Works out the managedFields that undo a repair. Edits since then, such as a label or a status, keep
 * their owners. An apply since then rules it out: the old record would no longer describe the object.
 */
export function planUndo(change: MetadataEdit, live: LiveMetadata): Undo {
  if (live.uid !== change.uid) return { state: 'moved-on', reason: 'it has been deleted and created again' }
  const { managedFields = [] } = live
  const isCompared = relevantEntryTest(change, managedFields)
  const appliers = managedFields.filter(isCompared)
  const editors = managedFields.filter((entry) => !isCompared(entry))
  const edited = FieldSet.union(editors.map(ownedFields))
  const matches = (expected: ManagedFieldsEntry[]): boolean =>
    isUnchangedExceptEdits(expected.filter(isCompared), appliers, edited)

  const lastApplied = lastAppliedOf(live)
  const isHalfRestored = appliers.some((entry) => isUpdateBy(entry, SHIPSTEP_MANAGER))
  const hasOriginalAnnotation = change.withheld || lastApplied === change.lastApplied
  if (hasOriginalAnnotation && !isHalfRestored && matches(change.before)) return { state: 'original' }
  if ((lastApplied !== undefined && !isHalfRestored) || !matches(change.after)) {
    return { state: 'moved-on', reason: 'it has been applied, or has lost fields, since the repair' }
  }
  if (change.before.length === 0) return { state: 'repaired', entries: [] }

  const taken = edited.minus(FieldSet.union(appliers.map(ownedFields))).minus(ANNOTATION_PATHS)
  const originals = change.before
    .filter(isCompared)
    .map((entry) => withFields(entry, ownedFields(entry).minus(taken)))
  // When the last annotation was removed, the server also took the annotations map from its owners. Give it back.
  const emptied = change.before.map((entry) =>
    withFields(
      entry,
      ownedFields(entry).filter((path) => ANNOTATION_PATHS.has(path)),
    ),
  )
  return { state: 'repaired', entries: normalizeEntries([...originals, ...editors, ...emptied]) }
}

/** Whether one backup can undo both edits, because they differ only in entries that the repair does not touch. */
export function isSameEdit(one: MetadataEdit, other: MetadataEdit): boolean {
  const essence = (change: MetadataEdit): string => {
    const isCompared = relevantEntryTest(change)
    return JSON.stringify([change.uid, change.before.filter(isCompared), change.after.filter(isCompared)])
  }
  return one.lastApplied === other.lastApplied && essence(one) === essence(other)
}

/** Whether the repair's patch was stored. This is for a patch whose reply was lost. */
export function wasEditStored({ uid, before, after }: MetadataEdit, live: LiveMetadata): boolean {
  const present = new Set(live.managedFields?.map(entryKey))
  const planned = new Set(after.map(entryKey))
  const isRemoved = (entry: ManagedFieldsEntry): boolean => !planned.has(entryKey(entry))
  const leftOver = before.filter(isRemoved).some((entry) => present.has(entryKey(entry)))
  const keeperFields = (entries: ManagedFieldsEntry[] = []): FieldSet =>
    FieldSet.union(entries.filter((entry) => isUpdateBy(entry, KEPT_MANAGER)).map(ownedFields))
  const overKept = keeperFields(live.managedFields).minus(keeperFields(after))
  return live.uid === uid && lastAppliedOf(live) === undefined && !leftOver && overKept.isEmpty
}

/** Returns a test for the entries that an undo must compare: those that the repair changed, and those of appliers. */
function relevantEntryTest(
  { before, after }: MetadataEdit,
  live: ManagedFieldsEntry[] = [],
): (entry: ManagedFieldsEntry) => boolean {
  const remaining = new Map(after.map((entry) => [entryKey(entry), ownedFields(entry)]))
  const changed = before.filter((entry) => !remaining.get(entryKey(entry))?.equals(ownedFields(entry)))
  const identities = new Set(
    [...changed, ...[...before, ...after, ...live].filter(isRepairRelated)].map(entryKey),
  )
  return (entry) => identities.has(entryKey(entry))
}

function isRepairRelated(entry: ManagedFieldsEntry): boolean {
  return isApplier(entry) || isUpdateBy(entry, KEPT_MANAGER) || isUpdateBy(entry, BEFORE_FIRST_APPLY)
}

/** Whether nobody has applied the object since: the entries are as expected, except for fields that an edit took over. */
function isUnchangedExceptEdits(
  expected: ManagedFieldsEntry[],
  actual: ManagedFieldsEntry[],
  edited: FieldSet,
): boolean {
  return [...expected, ...actual].map(entryKey).every((identity) => {
    const [then, now] = [expected, actual].map((entries) =>
      entries.find((entry) => entryKey(entry) === identity),
    )
    const had = FieldSet.parse(then?.fieldsV1).minus(ANNOTATION_PATHS)
    const has = FieldSet.parse(now?.fieldsV1).minus(ANNOTATION_PATHS)
    return (
      has.minus(had).isEmpty &&
      had.minus(has).minus(edited).isEmpty &&
      (!then || !now || then.time === now.time)
    )
  })
}
