import { type ApiError, type Cause, hasStatus, orApiError } from '../../clients/kube/api-error.ts'
import type { KubeClient } from '../../clients/kube/client.ts'
import { parseCrd } from '../../objects/crd.ts'
import { fieldPath, formatPath } from '../../objects/fields/field-path.ts'
import { type FieldPath, FieldSet } from '../../objects/fields/field-set.ts'
import { isApplyBy, KUBECTL, ownedFields } from '../../objects/fields/managers.ts'
import {
  isAbsorbed,
  type PendingApply,
  type Pruning,
  predictPruning,
  prunedPointers,
} from '../../objects/fields/pruning.ts'
import type { Resource } from '../../objects/kinds.ts'
import type { LiveObject } from '../../objects/object.ts'
import type { Change, Conflict } from './change.ts'
import { without } from './merge.ts'
import type { DesiredObject } from './unit.ts'

/** An object, and the write that it is about to get. */
export interface Trial {
  kube: KubeClient
  resource: Resource
  change: Change
  desired: DesiredObject
  apply: PendingApply
}

export interface TrialResult {
  result: LiveObject | ApiError
  conflicts: Conflict[]
}

// The server fills these in again, so that a large CRD needs no second dry run to show it.
const CRD_DEFAULTS = /^\/spec\/(conversion(\/strategy)?|names\/(listKind|singular))$/

/** Applies the object as its applier will, in a dry run. */
export async function tryServerSide({ kube, resource, change, desired, apply }: Trial): Promise<TrialResult> {
  const attempt = (force: boolean): Promise<LiveObject | ApiError> =>
    orApiError(kube.apply(resource, apply.manifest, { manager: apply.manager, force, dryRun: true }))
  // Where every owner is about to become the applier, forcing hides no conflict, and saves a request.
  const isAllAbsorbed = change.before?.metadata.managedFields?.every(
    (entry) =>
      entry.subresource === 'status' || isApplyBy(entry, apply.manager) || isAbsorbed(entry, apply.absorbed),
  )
  const first = await attempt(desired.unit.applier.forcesConflicts || Boolean(isAllAbsorbed))
  if (!hasStatus(first, 409)) return { result: first, conflicts: [] }
  return { result: await attempt(true), conflicts: conflictsIn(first.causes, change.before, apply.absorbed) }
}

/** The conflicts that are left once these managers' entries have gone to the applier, by owner. */
function conflictsIn(causes: Cause[], live: LiveObject | undefined, absorbed: string[]): Conflict[] {
  // The server prints a path, in which a dot may be part of a key. The managedFields have its segments.
  const owned = FieldSet.union((live?.metadata.managedFields ?? []).map(ownedFields))
  const byText = new Map(owned.paths.map((path) => [formatPath(path), path]))
  const paths = new Map<string, FieldPath[]>()
  for (const { field = '', message = '' } of causes) {
    // The server names the API version of an Update entry, and not that of an Apply entry.
    const [, manager = message, subresource, isUpdate] =
      /^conflict with "(.*?)"( with subresource "[^"]*")?( using)?/.exec(message) ?? []
    if ((isUpdate || manager === KUBECTL) && !subresource && absorbed.includes(manager)) continue
    paths.set(manager, [
      ...(paths.get(manager) ?? []),
      byText.get(field) ?? fieldPath(...field.slice(1).split('.')),
    ])
  }
  return [...paths].map(([manager, paths]) => ({ manager, paths }))
}

/** Until the applier owns them, a dry run keeps fields that the real apply will prune. This takes them out. */
export function pruned(
  { apply }: Trial,
  object: LiveObject,
): { object: LiveObject; isValidated: boolean; pruning: Pruning } {
  const pruning = predictPruning(object.metadata.managedFields ?? [], apply)
  const hasDefaults = parseCrd(object)?.convertsByWebhook === false
  const pointers = prunedPointers(object, pruning).filter(
    (pointer) => !(hasDefaults && CRD_DEFAULTS.test(pointer)),
  )
  const isValidated = pointers.every((pointer) => pointer.startsWith('/metadata/'))
  return { object: pointers.length > 0 ? without(object, pointers) : object, isValidated, pruning }
}
