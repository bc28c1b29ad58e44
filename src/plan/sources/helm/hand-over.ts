import {
  clientSideEntries,
  HELM_MANAGER,
  isApplyBy,
  isTemporaryOwner,
  isUpdateBy,
  KUBECTL,
} from '../../../objects/fields/managers.ts'
import { idOf, keyOf, type LiveMetadata, type LiveObject, lastAppliedOf } from '../../../objects/object.ts'
import { repairForApplier } from '../../../repair/hand-over.ts'
import type { RenderedByHelm } from '../../../repair/next-applier.ts'
import type { Repairs } from '../../../repair/results.ts'
import type { RepairCandidate } from '../../../repair/selection.ts'
import type { Session } from '../../../state/session.ts'
import { crdDowngrades } from '../../diff/crd-usage.ts'
import type { Change } from '../../model/change.ts'
import { asSent, type DesiredState, isServerSide } from '../../model/unit.ts'
import { isRelease } from './release.ts'

/**
 * Hands the client-side fields of every object that Helm is about to apply server-side over to the manager `helm`. A
 * dry run only plans that.
 */
export async function handOverToHelm(
  session: Session,
  target: DesiredState,
  changes: Change[],
): Promise<Repairs> {
  const candidates = new Map<string, RepairCandidate>()
  for (const change of changes) {
    const { id, desired, before } = change
    if (!desired?.resource || !before || !isRelease(desired.unit) || !isServerSide(desired)) continue
    const withOwnUpdates =
      hasEntry(before, isUpdateBy, HELM_MANAGER) &&
      !desired.unit.applier.takenOverManagers(change).includes(HELM_MANAGER)
    const withKubectlApplies = isCrdAppliedByKubectl(change) && crdDowngrades(change).length === 0
    if (withOwnUpdates || withKubectlApplies || hasFieldsToHandOver(before.metadata))
      candidates.set(keyOf(id), {
        resource: desired.resource,
        metadata: before.metadata,
        withOwnUpdates,
        withKubectlApplies,
      })
  }
  const sources = { rendered: async () => helmOwnedObjects(target), manager: HELM_MANAGER }
  return repairForApplier(session, target.discovery, [...candidates.values()], sources)
}

/**
 * Whether a CRD of `crds/` was applied with `kubectl apply --server-side`. That is the usual way to upgrade one, and
 * no hand edit.
 */
export function isCrdAppliedByKubectl({ desired, before }: Change): boolean {
  return desired?.origin === 'crds' && hasEntry(before, isApplyBy, KUBECTL)
}

/** Returns the objects that Helm will apply, by key, in the form that a repair needs. */
export function helmOwnedObjects(target: DesiredState): Map<string, RenderedByHelm> {
  return new Map(
    target.units.flatMap(({ name, objects, previous, previousCrds }) => {
      const onRecord = new Map(
        [...previousCrds, ...previous].map((manifest) => [keyOf(idOf(manifest)), manifest]),
      )
      return objects
        .filter(({ origin }) => origin !== 'hook')
        .map((object): [string, RenderedByHelm] => [
          keyOf(object.id),
          {
            release: { name, serverSide: isServerSide(object) },
            next: asSent(object),
            previous: onRecord.get(keyOf(object.id)),
          },
        ])
    }),
  )
}

function hasEntry(live: LiveObject | undefined, isBy: typeof isUpdateBy, manager: string): boolean {
  return live?.metadata.managedFields?.some((entry) => isBy(entry, manager)) ?? false
}

function hasFieldsToHandOver(live: LiveMetadata): boolean {
  const { managedFields = [] } = live
  const isUntracked = managedFields.length === 0 && lastAppliedOf(live) !== undefined
  return isUntracked || clientSideEntries(live).length > 0 || managedFields.some(isTemporaryOwner)
}
