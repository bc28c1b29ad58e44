import { isDeepStrictEqual } from 'node:util'
import { withStoredData } from '../../../objects/compare.ts'
import { formatPath, locateField, overlaps, setsField } from '../../../objects/fields/field-path.ts'
import { ancestorsOf, type FieldPath, FieldSet, isListItem } from '../../../objects/fields/field-set.ts'
import {
  BEFORE_FIRST_APPLY,
  HELM_MANAGER,
  isHumanManager,
  ownedFields,
  REMEDY_MANAGER,
  STEP_MANAGER,
} from '../../../objects/fields/managers.ts'
import {
  describeObject,
  idOf,
  isRecord,
  type LiveObject,
  type Manifest,
  type ObjectId,
} from '../../../objects/object.ts'
import { isValuePath } from '../../diff/data-values.ts'
import type { Change } from '../../model/change.ts'

/** A field in which somebody has given an object another value than its manifest has. */
export interface HandEdit {
  path: FieldPath
  manager: string
  value: unknown
  /** The manifest does not set the field at all. */
  isAddition: boolean
}

// The managers whose fields are no hand edits. What the upgrade's own steps and remedies have set is the rollback's to
// take back.
const OWN = [HELM_MANAGER, STEP_MANAGER, REMEDY_MANAGER, BEFORE_FIRST_APPLY]
// Annotations that nobody would miss, and that are therefore not reported as edits.
const BOOKKEEPING =
  /^f:(kubectl\.kubernetes\.io\/(last-applied-configuration|restartedAt)|deployment\.kubernetes\.io\/revision)$/

/**
 * Lists the fields that others have set to values which the manifest lacks, even if Helm shares them since an earlier
 * rollback.
 */
export function findHandEdits(manifest: Manifest, live: LiveObject): HandEdit[] {
  const entries = (live.metadata.managedFields ?? []).filter(({ subresource }) => subresource !== 'status')
  const others = entries.filter(({ manager }) => !OWN.includes(manager))
  if (others.length === 0) return []
  const parents = new FieldSet(FieldSet.union(entries.map(ownedFields)).paths.flatMap(ancestorsOf))
  const stored = withStoredData(manifest)
  return others.flatMap((entry) =>
    ownedFields(entry)
      .paths.filter((path) => !parents.has(path) && !isListItem(path))
      .flatMap((path) => {
        const [has, wants] = [locateField(live, path), locateField(stored, path)]
        if (!has || isDeepStrictEqual(has.value, wants?.value)) return []
        return { path, manager: entry.manager, value: has.value, isAddition: !wants }
      }),
  )
}

/**
 * Writes hand edits into the old manifest, so that Helm's rollback neither conflicts with them nor overwrites them. An
 * edited key of a Secret or ConfigMap that only the `newer` manifest has is kept too.
 */
export function withHandEdits(manifest: Manifest, edits: HandEdit[], newer: Manifest | undefined): Manifest {
  const id = idOf(manifest)
  const overrides = edits.filter(
    ({ path, isAddition }) => !isAddition || (isValuePath(id, path) && setsField(newer, path)),
  )
  if (overrides.length === 0) return manifest
  const edited = structuredClone(withStoredData(manifest))
  for (const { path, value } of overrides) {
    if (isValuePath(id, path)) edited[path[0]?.slice(2) ?? ''] ??= {}
    const parent = locateField(edited, path.slice(0, -1))?.value
    if (isRecord(parent)) parent[path.at(-1)?.slice(2) ?? ''] = value
  }
  return edited
}

/** The edits that do not outlive this change. */
export function handEditsLostBy({ action, before, previous, fields, hook }: Change): HandEdit[] {
  if (!before || !previous || hook || action === 'none' || action === 'keep') return []
  const isLost = ({ path }: HandEdit): boolean =>
    action === 'delete' || fields.some((field) => overlaps(field.path, path))
  return findHandEdits(previous, before).filter(isLost)
}

/**
 * Describes the edits in one line for each manager, without their values. Fields that a controller has added are left
 * out.
 */
export function describeEdits(id: ObjectId, edits: HandEdit[]): string[] {
  const manual = edits.filter(
    ({ path, manager, isAddition }) =>
      (!isAddition || isHumanManager(manager)) && !BOOKKEEPING.test(path.at(-1) ?? ''),
  )
  const placeOf = ({ path, isAddition }: HandEdit): FieldPath =>
    isAddition && isListItem(path.slice(0, -1)) && /^f:(name|value)$/.test(path.at(-1) ?? '')
      ? path.slice(0, -1)
      : path
  return [...new Set(manual.map(({ manager }) => manager))].map((manager) => {
    const paths = manual.filter((it) => it.manager === manager).map(placeOf)
    return `${describeObject(id)}, ${[...new Set(paths.map(formatPath))].join(', ')} (by ${manager})`
  })
}
