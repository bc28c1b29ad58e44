import { hasStatus } from '../clients/kube/api-error.ts'
import type { KubeClient } from '../clients/kube/client.ts'
import { wasOwnershipStored, withoutLastApplied } from '../objects/fields/entries.ts'
import type { MetadataEdit } from '../objects/fields/undo.ts'
import type { Resource } from '../objects/kinds.ts'
import {
  describeObject,
  LAST_APPLIED,
  type LiveMetadata,
  lastAppliedOf,
  type ManagedFieldsEntry,
} from '../objects/object.ts'
import { ShipstepError } from '../util/errors.ts'
import { sleep } from '../util/time.ts'
import type { RepairCandidate } from './selection.ts'

const MAX_CONFLICTS = 20

/** Removes last-applied and hands the fields over in one patch, so that neither happens without the other. */
export async function sendRepair(
  kube: KubeClient,
  { resource, metadata }: RepairCandidate,
  change: MetadataEdit,
): Promise<void> {
  const annotations = { [LAST_APPLIED]: null }
  const stored = await kube.patchMetadata(resource, metadata, { annotations, managedFields: change.after })
  if (lastAppliedOf(stored) === undefined && wasOwnershipStored(change.after, stored.managedFields)) return

  await restoreMetadata(kube, { resource, metadata: stored }, lastAppliedOf(metadata), change.before)
  throw new ShipstepError(
    'The API server accepted the patch but stored something else, so the object was put back as it was',
    'Look for an admission webhook that rewrites its metadata.',
  )
}

/**
 * Restores last-applied and managedFields. That takes two patches, because whoever writes the annotation becomes its
 * owner, whatever managedFields it sends along.
 */
export async function restoreMetadata(
  kube: KubeClient,
  { resource, metadata }: RepairCandidate,
  lastApplied: string | undefined,
  entries: ManagedFieldsEntry[],
): Promise<void> {
  const annotated: LiveMetadata =
    lastApplied === lastAppliedOf(metadata)
      ? metadata
      : await kube.patchMetadata(resource, metadata, { annotations: { [LAST_APPLIED]: lastApplied } })
  const managedFields = lastApplied === undefined ? withoutLastApplied(entries) : entries
  const stored = await kube.patchMetadata(resource, annotated, { managedFields })
  if (!wasOwnershipStored(managedFields, stored.managedFields)) {
    throw new ShipstepError(
      'The API server did not store the original managedFields',
      'Inspect them with `kubectl get --show-managed-fields -o yaml` before the next apply.',
    )
  }
}

/**
 * Stores what `edit` makes of an object's managedFields, and retries after a conflict. Returns false if `edit` had no
 * change.
 */
export async function editManagedFields(
  kube: KubeClient,
  resource: Resource,
  seen: LiveMetadata | undefined,
  edit: (entries: ManagedFieldsEntry[]) => ManagedFieldsEntry[] | undefined,
): Promise<boolean> {
  for (let metadata = seen, conflicts = 0; metadata; conflicts++) {
    const managedFields = edit(metadata.managedFields ?? [])
    if (!managedFields) break
    try {
      const stored = await kube.patchMetadata(resource, metadata, { managedFields })
      if (wasOwnershipStored(managedFields, stored.managedFields)) return true
      throw new ShipstepError(
        `The API server accepted new managedFields for ${describeObject({ ...resource, namespace: metadata.namespace ?? '', name: metadata.name })}, but stored others`,
        'Look for an admission webhook that rewrites its metadata, and see `kubectl get --show-managed-fields -o yaml`.',
      )
    } catch (error) {
      if (!hasStatus(error, 409)) throw error
    }
    await backOffAfterConflict(kube, conflicts)
    metadata = await kube.getMetadata(resource, metadata)
  }
  return false
}

/** Waits a little after a 409, or throws if the object has changed under too many attempts. */
export async function backOffAfterConflict(kube: KubeClient, conflicts: number): Promise<void> {
  if (conflicts >= MAX_CONFLICTS) {
    throw new ShipstepError(
      `It changed under ${conflicts} attempts in a row`,
      'Pause whatever keeps writing to it, and run this again.',
    )
  }
  await sleep(Math.random() * 20 * conflicts, kube.signal)
}
