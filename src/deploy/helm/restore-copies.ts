import { withErrorSubject } from '../../clients/kube/api-error.ts'
import type { KubeClient } from '../../clients/kube/client.ts'
import { collectionPath } from '../../clients/kube/resource.ts'
import { applyEntry, normalizeEntries, withFields } from '../../objects/fields/entries.ts'
import { fieldPath } from '../../objects/fields/field-path.ts'
import { FieldSet } from '../../objects/fields/field-set.ts'
import { HELM_MANAGER, ownedFields, REMEDY_MANAGER } from '../../objects/fields/managers.ts'
import { isHelmHook } from '../../objects/helm-metadata.ts'
import type { Resource } from '../../objects/kinds.ts'
import { describeObject, type ManagedFieldsEntry, namespacedName } from '../../objects/object.ts'
import { valuesResourceOf } from '../../plan/diff/data-values.ts'
import {
  type Restoration,
  readRestorations,
  restorationChange,
} from '../../plan/sources/helm/rollback/restoration.ts'
import type { TaskOf } from '../../plan/tasks/task.ts'
import { editManagedFields } from '../../repair/patches.ts'
import type { Deploy } from '../../state/ledger/deploy.ts'
import type { RunContext } from '../context.ts'

/**
 * Gives the copied values back to their Secrets and ConfigMaps. Helm's rollback then keeps them, as it does any edit.
 * Afterwards it is the turn of what Helm has made anew, a hook or a release that was uninstalled, and of the owners,
 * which have new uids.
 */
export async function restoreCopies(
  run: RunContext,
  { deploy, isAfterHelm }: TaskOf<'copies'>,
): Promise<undefined> {
  const { session, journal } = run
  const reinstalled = deploy.releases.filter(({ savedRecord }) => savedRecord).map(namespacedName)
  const part = (isReinstalled: boolean): Deploy => ({
    ...deploy,
    copies: deploy.copies.filter(({ release }) => reinstalled.includes(release) === isReinstalled),
  })
  if (isAfterHelm && session.access.mode !== 'write') return
  const { restorations, stays } = await readRestorations(session, part(isAfterHelm))
  journal.note({ type: 'not-undone', lost: stays })
  await restoreAll(run, restorations)
  if (!isAfterHelm) return
  for (const restoration of (await readRestorations(session, deploy)).restorations) {
    if (restoration.live && isHelmHook(restoration.live)) await restoreAll(run, [restoration])
    await withErrorSubject(describeObject(restoration.id), restoreOwnerReferences(session.kube, restoration))
  }
}

async function restoreAll({ session, journal }: RunContext, restorations: Restoration[]): Promise<void> {
  for (const restoration of restorations.filter(({ patches }) => patches.size > 0)) {
    if (session.access.mode === 'write')
      await withErrorSubject(describeObject(restoration.id), restore(session.kube, restoration))
    journal.note({ type: 'changed', changes: [restorationChange(restoration)] })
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
