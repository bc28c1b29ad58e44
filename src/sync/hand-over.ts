import { clientSideEntries, HELM, isHeldInTrust, isUpdateBy } from '../fields/managers.ts'
import { keyOf, type LiveMetadata, lastAppliedOf } from '../objects/object.ts'
import type { Repairs } from '../repair/fix.ts'
import { handOver } from '../repair/hand-over.ts'
import type { Candidate } from '../repair/selection.ts'
import type { Session } from '../session/session.ts'
import type { InspectedObject, Inspection } from './survey.ts'

/** Whether Helm 4 will itself take over what Helm wrote client-side. It does that once, as a release changes over. */
export async function helmAbsorbsItsUpdates({ origin, live, history }: InspectedObject): Promise<boolean> {
  if (origin === 'crds' || !hasHelmUpdate(live)) return false
  return !(await history?.current())?.serverSide
}

/** Gives `helm` the client-side fields of all that the sync applies server-side, whatever its size. */
export async function handOverToHelm(session: Session, inspection: Inspection): Promise<Repairs> {
  const candidates = new Map<string, Candidate>()
  for (const object of inspection.objects) {
    const { id, resource, live, serverSide } = object
    if (!serverSide || !resource || !live) continue
    const withOwnUpdates = hasHelmUpdate(live) && !(await helmAbsorbsItsUpdates(object))
    if (withOwnUpdates || hasFieldsToGive(live))
      candidates.set(keyOf(id), { resource, metadata: live, withOwnUpdates })
  }
  const sources = { survey: async () => inspection, manager: HELM }
  return handOver(session, inspection.discovery, [...candidates.values()], sources)
}

function hasHelmUpdate(live: LiveMetadata | undefined): boolean {
  return live?.managedFields?.some((entry) => isUpdateBy(entry, HELM)) ?? false
}

function hasFieldsToGive(live: LiveMetadata): boolean {
  const { managedFields = [] } = live
  const isUntracked = managedFields.length === 0 && lastAppliedOf(live) !== undefined
  return isUntracked || clientSideEntries(live).length > 0 || managedFields.some(isHeldInTrust)
}
