import { type LiveMetadata, lastAppliedOf, type ManagedFieldsEntry } from '../object.ts'
import { ANNOTATION_PATHS, normalize, withFields } from './entries.ts'
import { FieldSet } from './field-set.ts'
import {
  BEFORE_FIRST_APPLY,
  fieldsOf,
  identityOf,
  isApplier,
  isUpdateBy,
  KEEPER,
  SHIPSTEP,
} from './managers.ts'

/** All that a repair changes on one object. */
export interface MetadataEdit {
  uid: string
  lastApplied?: string
  /** There was an annotation, but it was a Secret's, of which no copy is kept. */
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
  const isCompared = concernOf(change, managedFields)
  const appliers = managedFields.filter(isCompared)
  const editors = managedFields.filter((entry) => !isCompared(entry))
  const edited = FieldSet.union(editors.map(fieldsOf))
  const matches = (expected: ManagedFieldsEntry[]): boolean =>
    isUnapplied(expected.filter(isCompared), appliers, edited)

  const lastApplied = lastAppliedOf(live)
  const isHalfRestored = appliers.some((entry) => isUpdateBy(entry, SHIPSTEP))
  const hasOriginalAnnotation = change.withheld || lastApplied === change.lastApplied
  if (hasOriginalAnnotation && !isHalfRestored && matches(change.before)) return { state: 'original' }
  if ((lastApplied !== undefined && !isHalfRestored) || !matches(change.after)) {
    return { state: 'moved-on', reason: 'it has been applied, or has lost fields, since the repair' }
  }
  if (change.before.length === 0) return { state: 'repaired', entries: [] }

  const taken = edited.minus(FieldSet.union(appliers.map(fieldsOf))).minus(ANNOTATION_PATHS)
  const originals = change.before
    .filter(isCompared)
    .map((entry) => withFields(entry, fieldsOf(entry).minus(taken)))
  // With the last annotation, the server took the map itself from whoever owned it.
  const emptied = change.before.map((entry) =>
    withFields(
      entry,
      fieldsOf(entry).filter((path) => ANNOTATION_PATHS.has(path)),
    ),
  )
  return { state: 'repaired', entries: normalize([...originals, ...editors, ...emptied]) }
}

/** Whether one backup serves both changes, which then differ only in what others have edited. */
export function isSameEdit(one: MetadataEdit, other: MetadataEdit): boolean {
  const essence = (change: MetadataEdit): string => {
    const isCompared = concernOf(change)
    return JSON.stringify([change.uid, change.before.filter(isCompared), change.after.filter(isCompared)])
  }
  return one.lastApplied === other.lastApplied && essence(one) === essence(other)
}

/** Whether the patch went through, for when its reply was lost. */
export function hasLanded({ uid, before, after }: MetadataEdit, live: LiveMetadata): boolean {
  const present = new Set(live.managedFields?.map(identityOf))
  const planned = new Set(after.map(identityOf))
  const isRemoved = (entry: ManagedFieldsEntry): boolean => !planned.has(identityOf(entry))
  const leftOver = before.filter(isRemoved).some((entry) => present.has(identityOf(entry)))
  const keeperFields = (entries: ManagedFieldsEntry[] = []): FieldSet =>
    FieldSet.union(entries.filter((entry) => isUpdateBy(entry, KEEPER)).map(fieldsOf))
  const overKept = keeperFields(live.managedFields).minus(keeperFields(after))
  return live.uid === uid && lastAppliedOf(live) === undefined && !leftOver && overKept.isEmpty
}

/** Tells the entries that the repair has changed, and those of appliers, from those of mere editors. */
function concernOf(
  { before, after }: MetadataEdit,
  live: ManagedFieldsEntry[] = [],
): (entry: ManagedFieldsEntry) => boolean {
  const remaining = new Map(after.map((entry) => [identityOf(entry), fieldsOf(entry)]))
  const changed = before.filter((entry) => !remaining.get(identityOf(entry))?.equals(fieldsOf(entry)))
  const identities = new Set(
    [...changed, ...[...before, ...after, ...live].filter(isOfRepair)].map(identityOf),
  )
  return (entry) => identities.has(identityOf(entry))
}

function isOfRepair(entry: ManagedFieldsEntry): boolean {
  return isApplier(entry) || isUpdateBy(entry, KEEPER) || isUpdateBy(entry, BEFORE_FIRST_APPLY)
}

/** Whether the entries are as expected, but for fields that an edit has taken from them. */
function isUnapplied(
  expected: ManagedFieldsEntry[],
  actual: ManagedFieldsEntry[],
  edited: FieldSet,
): boolean {
  return [...expected, ...actual].map(identityOf).every((identity) => {
    const [then, now] = [expected, actual].map((entries) =>
      entries.find((entry) => identityOf(entry) === identity),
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
