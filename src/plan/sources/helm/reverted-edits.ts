import { isApplication } from '../../../clients/argocd/application.ts'
import { compare, type Difference, mergeKeyHints } from '../../../objects/compare.ts'
import { parseCrd, schemaOf } from '../../../objects/crd.ts'
import { isWithin, overlaps } from '../../../objects/fields/field-path.ts'
import type { FieldPath } from '../../../objects/fields/field-set.ts'
import {
  ownedFields,
  REMEDY_MANAGER,
  SHIPSTEP_MANAGER,
  STEP_MANAGER,
} from '../../../objects/fields/managers.ts'
import { isOwnedByRelease } from '../../../objects/helm-metadata.ts'
import { mergeManifests } from '../../../objects/merge.ts'
import type { LiveObject, Manifest } from '../../../objects/object.ts'
import { lostProperties } from '../../../objects/schema.ts'
import { isVolatile } from '../../diff/volatile.ts'
import type { Change } from '../../model/change.ts'
import { isRelease } from './release.ts'

export interface RevertedEdit extends Difference {
  /**
   * The field's managers other than its applier. There are none if the edit removed the field, or if it has been
   * handed over.
   */
  managers: string[]
}

/** The fields that go back to a value which the chart has not changed, and over which the API server raises no conflict. */
export function revertedEdits(change: Change): RevertedEdit[] {
  const { before, previous, desired, action, conflicts, prediction } = change
  if (!before || !previous || !desired || action !== 'update') return []
  const hints = mergeKeyHints(before)
  const isAmong = (paths: FieldPath[], { path }: Difference): boolean =>
    paths.some((other) => overlaps(path, other))
  const explained = [
    ...compare(previous, desired.manifest, { hints }).map(({ path }) => path),
    ...conflicts.flatMap(({ paths }) => paths),
  ]
  // Argo CD leaves out empty fields whenever it writes an Application.
  const isOmitted = (it: Difference): boolean =>
    isApplication(change.id) && it.before === undefined && isZero(it.after)
  const unexplained = change.fields.filter(
    (it) => !isAmong(explained, it) && !isVolatile(change, it.path) && !isOmitted(it),
  )
  if (unexplained.length === 0) return []
  if (desired.origin === 'crds' && !losesProperties(before, desired.manifest)) return []

  const drifted = compare(before, mergeManifests(before, undefined, desired.manifest), { hints }).map(
    ({ path }) => path,
  )
  const history = isRelease(desired.unit) ? desired.unit.history : undefined
  // Outside these conditions, an unowned difference may come from another release, a failed revision, or the server's
  // normalization.
  const isAnyDriftAnEdit =
    desired.origin === 'template' &&
    isOwnedByRelease(before.metadata, desired.unit) &&
    prediction.basis === 'exact' &&
    history?.latest.status === 'deployed'
  return unexplained
    .filter((field) => isAmong(drifted, field))
    .map((field) => ({ ...field, managers: holdersOf(before, field.path, desired.unit.applier.manager) }))
    .filter(
      ({ managers }) =>
        !managers.some((manager) => [STEP_MANAGER, REMEDY_MANAGER, SHIPSTEP_MANAGER].includes(manager)),
    )
    .filter(({ managers }) => managers.length > 0 || isAnyDriftAnEdit)
}

function isZero(value: unknown): boolean {
  return typeof value === 'object' && value ? Object.values(value).every(isZero) : !value
}

/**
 * Whether the chart's copy of a CRD lacks properties of the live one. Any other difference may only mean that the live
 * CRD is older, since Helm never upgrades `crds/`.
 */
function losesProperties(live: Manifest, copy: Manifest): boolean {
  const [old, next] = [parseCrd(live), parseCrd(copy)]
  if (!old || !next) return true
  return old.versions.some(({ name }) => {
    const [had, has] = [schemaOf(old, name), schemaOf(next, name)]
    return had && has && lostProperties(had, has).length > 0
  })
}

function holdersOf(
  { metadata: { managedFields = [] } }: LiveObject,
  path: FieldPath,
  applier: string,
): string[] {
  const holders = managedFields
    .filter(({ manager, subresource }) => manager !== applier && subresource !== 'status')
    .filter((entry) => ownedFields(entry).paths.some((it) => isWithin(it, path)))
  return [...new Set(holders.map(({ manager }) => manager))]
}
