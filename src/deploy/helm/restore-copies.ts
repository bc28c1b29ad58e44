import { withErrorSubject } from '../../clients/kube/api-error.ts'
import type { KubeClient } from '../../clients/kube/client.ts'
import { collectionPath } from '../../clients/kube/resource.ts'
import { applyEntry, normalizeEntries, withFields } from '../../objects/fields/entries.ts'
import { fieldPath } from '../../objects/fields/field-path.ts'
import { FieldSet } from '../../objects/fields/field-set.ts'
import { HELM_MANAGER, ownedFields, REMEDY_MANAGER } from '../../objects/fields/managers.ts'
import { isHelmHook } from '../../objects/helm-metadata.ts'
import type { Resource } from '../../objects/kinds.ts'
import { describeObject, type ManagedFieldsEntry } from '../../objects/object.ts'
import { valuesResourceOf } from '../../plan/diff/data-values.ts'
import {
  type Restoration,
  readRestorations,
  restorationChange,
} from '../../plan/sources/helm/rollback/restoration.ts'
import { editManagedFields } from '../../repair/patches.ts'
import type { RollbackPoint } from '../../state/ledger/rollback-point.ts'
import type { RunContext } from '../run.ts'

/** Gives the copied values back to their Secrets and ConfigMaps. Helm's rollback then keeps them, as it does any edit. */
export async function restoreCopies(run: RunContext, point: RollbackPoint): Promise<void> {
  const { restorations, stays } = await readRestorations(run.session, point)
  run.report.stays.push(...stays)
  await restoreAll(run, restorations)
}

/**
 * Finishes the restore after Helm's rollback, which may have recreated a hook, and has brought owners back under new
 * uids.
 */
export async function finishCopies(run: RunContext, point: RollbackPoint): Promise<void> {
  const { kube, access } = run.session
  if (access.mode !== 'write' || point.copies.length === 0) return
  const { restorations } = await readRestorations(run.session, point)
  await restoreAll(
    run,
    restorations.filter(({ live }) => live && isHelmHook(live)),
  )
  for (const restoration of restorations)
    await withErrorSubject(describeObject(restoration.id), restoreOwnerReferences(kube, restoration))
}

async function restoreAll({ session, report }: RunContext, restorations: Restoration[]): Promise<void> {
  for (const restoration of restorations.filter(({ patches }) => patches.size > 0)) {
    if (session.access.mode === 'write')
      await withErrorSubject(describeObject(restoration.id), restore(session.kube, restoration))
    report.addChanges([restorationChange(restoration)])
  }
}

/** Restores an object's owner references, since some operators ignore an object that they do not own. */
async function restoreOwnerReferences(kube: KubeClient, { id, live, owners }: Restoration): Promise<void> {
  if (!owners || !live || live.metadata.ownerReferences) return
  const discovery = await kube.discover()
  const ownerReferences = []
  for (const owner of owners) {
    const resource = discovery.find(owner)
    const now = resource && (await kube.getMetadata(resource, { namespace: id.namespace, name: owner.name }))
    if (now) ownerReferences.push({ ...owner, uid: now.uid })
  }
  if (ownerReferences.length > 0)
    await kube.patch(valuesResourceOf(id), id, { metadata: { ownerReferences } }, REMEDY_MANAGER)
}

async function restore(kube: KubeClient, restoration: Restoration): Promise<void> {
  const { id, live, patches } = restoration
  const resource = valuesResourceOf(id)
  if (!live) return create(kube, resource, restoration)
  // Send the resourceVersion that was read, so that an edit made since fails the write.
  let { resourceVersion } = live.metadata
  for (const [manager, patch] of patches)
    ({ resourceVersion } = (
      await kube.patch(resource, id, { ...patch, metadata: { resourceVersion } }, manager)
    ).metadata)
}

/**
 * Creates the object with all its keys at once, as some types of Secret require, and then gives each key to its
 * editor.
 */
async function create(kube: KubeClient, resource: Resource, restoration: Restoration): Promise<void> {
  const path = collectionPath(resource, restoration.id.namespace)
  const body = restorationChange(restoration).after
  const { metadata } = await kube.request({
    method: 'POST',
    path,
    query: { fieldManager: HELM_MANAGER },
    body,
  })
  const editors = [...restoration.patches].filter(([manager]) => manager !== HELM_MANAGER)
  if (editors.length === 0) return
  const edits = editors.map(([manager, patch]): ManagedFieldsEntry => {
    const paths = Object.entries(patch).flatMap(([map, values]) =>
      Object.keys(values).map((key) => fieldPath(map, key)),
    )
    return { ...applyEntry(manager, 'v1', new FieldSet(paths)), operation: 'Update' }
  })
  const edited = FieldSet.union(edits.map(ownedFields))
  await editManagedFields(kube, resource, metadata, (entries) =>
    normalizeEntries([
      ...entries.map((entry) =>
        withFields(
          entry,
          ownedFields(entry).filter((it) => !edited.has(it)),
        ),
      ),
      ...edits,
    ]),
  )
}
