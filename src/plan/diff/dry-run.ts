import { type ApiError, type Cause, hasStatus, orApiError } from '../../clients/kube/api-error.ts'
import { parseCrd } from '../../objects/crd.ts'
import { fieldPath, formatPath } from '../../objects/fields/field-path.ts'
import { type FieldPath, FieldSet } from '../../objects/fields/field-set.ts'
import { isApplyBy, KUBECTL, ownedFields } from '../../objects/fields/managers.ts'
import {
  type Pruning,
  predictPruning,
  prunedPointers,
  willBeTakenOver,
} from '../../objects/fields/pruning.ts'
import { withoutPointers } from '../../objects/merge.ts'
import type { LiveObject } from '../../objects/object.ts'
import type { Change, Conflict } from '../model/change.ts'
import type { DryRun } from '../model/unit.ts'

export interface DryRunResult {
  result: LiveObject | ApiError
  conflicts: Conflict[]
}

// CRD fields that the server defaults again after they are pruned. Knowing them saves a second dry run of a large CRD.
const CRD_DEFAULTS = /^\/spec\/(conversion(\/strategy)?|names\/(listKind|singular))$/

/** Applies the object as its applier will, in a dry run. */
export async function dryRunServerSide({
  kube,
  resource,
  change,
  desired,
  apply,
}: DryRun<Change>): Promise<DryRunResult> {
  const attempt = (force: boolean): Promise<LiveObject | ApiError> =>
    orApiError(kube.apply(resource, apply.manifest, { manager: apply.manager, force, dryRun: true }))
  // If the applier will own every field anyway, forcing hides no conflict, and saves a request.
  const isAllTakenOver = change.before?.metadata.managedFields?.every(
    (entry) =>
      entry.subresource === 'status' ||
      isApplyBy(entry, apply.manager) ||
      willBeTakenOver(entry, apply.managersToTakeOver),
  )
  const first = await attempt(desired.unit.applier.forcesConflicts || Boolean(isAllTakenOver))
  if (!hasStatus(first, 409)) return { result: first, conflicts: [] }
  return {
    result: await attempt(true),
    conflicts: groupConflicts(first.causes, change.before, apply.managersToTakeOver),
  }
}

/**
 * Groups the conflicts of a refused apply by field manager. It leaves out the managers in `managersToTakeOver`, whose fields go
 * to the applier before the real apply.
 */
function groupConflicts(
  causes: Cause[],
  live: LiveObject | undefined,
  managersToTakeOver: string[],
): Conflict[] {
  // The server prints each path with dots, which a key may contain too. So look its segments up in managedFields.
  const owned = FieldSet.union((live?.metadata.managedFields ?? []).map(ownedFields))
  const byText = new Map(owned.paths.map((path) => [formatPath(path), path]))
  const paths = new Map<string, FieldPath[]>()
  for (const { field = '', message = '' } of causes) {
    // The server names the API version of an Update entry, and not that of an Apply entry.
    const [, manager = message, subresource, isUpdate] =
      /^conflict with "(.*?)"( with subresource "[^"]*")?( using)?/.exec(message) ?? []
    // Only Update entries are taken over, and the Apply entry of `kubectl apply --server-side`.
    if ((isUpdate || manager === KUBECTL) && !subresource && managersToTakeOver.includes(manager)) continue
    paths.set(manager, [
      ...(paths.get(manager) ?? []),
      byText.get(field) ?? fieldPath(...field.slice(1).split('.')),
    ])
  }
  return [...paths].map(([manager, paths]) => ({ manager, paths }))
}

/** Removes the fields that the real apply will prune. A dry run keeps them, since the hand-over has not happened yet. */
export function withPruning(
  { apply }: DryRun,
  object: LiveObject,
): { object: LiveObject; isValidated: boolean; pruning: Pruning } {
  const pruning = predictPruning(object.metadata.managedFields ?? [], apply)
  const hasDefaults = parseCrd(object)?.convertsByWebhook === false
  const pointers = prunedPointers(object, pruning).filter(
    (pointer) => !(hasDefaults && CRD_DEFAULTS.test(pointer)),
  )
  const isValidated = pointers.every((pointer) => pointer.startsWith('/metadata/'))
  return { object: pointers.length > 0 ? withoutPointers(object, pointers) : object, isValidated, pruning }
}
