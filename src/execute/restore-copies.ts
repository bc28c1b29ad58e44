import { applyEntry, normalize, withFields } from '../fields/entries.ts'
import { pathOf } from '../fields/field-path.ts'
import { FieldSet } from '../fields/field-set.ts'
import { fieldsOf, HELM } from '../fields/managers.ts'
import { about } from '../kube/api-error.ts'
import type { KubeClient } from '../kube/client.ts'
import type { Resource } from '../kube/resource.ts'
import { CONFIG_MAPS, collectionPath, SECRETS } from '../kube/resource.ts'
import type { ManagedFieldsEntry } from '../objects/object.ts'
import { isSecret, nameOf } from '../objects/object.ts'
import { editManagedFields } from '../repair/patches.ts'
import type { Restoration } from '../sources/revisions/restoration.ts'
import { changeOf } from '../sources/revisions/restoration.ts'
import type { RunContext } from './run.ts'

/** Gives the copied values back to their Secrets and ConfigMaps. Helm's rollback then keeps them, as it does any edit. */
export async function restoreCopies(
  { session, report }: RunContext,
  restorations: Restoration[],
): Promise<void> {
  for (const restoration of restorations) {
    if (session.access.mode === 'write')
      await about(nameOf(restoration.id), restore(session.kube, restoration))
    report.addChanges([changeOf(restoration)])
  }
}

async function restore(kube: KubeClient, restoration: Restoration): Promise<void> {
  const { id, live, patches } = restoration
  const resource = isSecret(id) ? SECRETS : CONFIG_MAPS
  if (!live) return create(kube, resource, restoration)
  // With the version that was judged, so that an edit made since fails the write.
  let { resourceVersion } = live.metadata
  for (const [manager, patch] of patches)
    ({ resourceVersion } = (
      await kube.patch(resource, id, { ...patch, metadata: { resourceVersion } }, manager)
    ).metadata)
}

/** Some types of Secret need all their keys at once, so each editor gets its keys only afterwards. */
async function create(kube: KubeClient, resource: Resource, restoration: Restoration): Promise<void> {
  const path = collectionPath(resource, restoration.id.namespace)
  const body = changeOf(restoration).after
  const { metadata } = await kube.request({ method: 'POST', path, query: { fieldManager: HELM }, body })
  const editors = [...restoration.patches].filter(([manager]) => manager !== HELM)
  if (editors.length === 0) return
  const edits = editors.map(([manager, patch]): ManagedFieldsEntry => {
    const paths = Object.entries(patch).flatMap(([map, values]) =>
      Object.keys(values).map((key) => pathOf(map, key)),
    )
    return { ...applyEntry(manager, 'v1', new FieldSet(paths)), operation: 'Update' }
  })
  const edited = FieldSet.union(edits.map(fieldsOf))
  await editManagedFields(kube, resource, metadata, (entries) =>
    normalize([
      ...entries.map((entry) =>
        withFields(
          entry,
          fieldsOf(entry).filter((it) => !edited.has(it)),
        ),
      ),
      ...edits,
    ]),
  )
}
