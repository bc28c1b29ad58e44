import pLimit from 'p-limit'
import { unlessAbsent, withErrorSubject } from '../../clients/kube/api-error.ts'
import { type KubeClient, PATCH_TYPES } from '../../clients/kube/client.ts'
import { listPages } from '../../clients/kube/pages.ts'
import { objectPath, resourceOf } from '../../clients/kube/resource.ts'
import {
  type CrdSpec,
  droppedApiVersions,
  hasVersion,
  migrationVersion,
  parseCrd,
  storageVersion,
} from '../../objects/crd.ts'
import { isInApiVersions, withApiVersion } from '../../objects/fields/entries.ts'
import { fieldPath } from '../../objects/fields/field-path.ts'
import { STEP_MANAGER } from '../../objects/fields/managers.ts'
import { CRDS, type Resource } from '../../objects/kinds.ts'
import { describeObject, type LiveMetadata, type ObjectId } from '../../objects/object.ts'
import { editManagedFields } from '../../repair/patches.ts'
import type { Session } from '../../state/session.ts'
import { ShipstepError } from '../../util/errors.ts'
import { sleep } from '../../util/time.ts'
import { readableVersion } from '../diff/crd-usage.ts'
import { estimated } from '../model/change.ts'
import { giveToHelm } from './overwrite.ts'
import { beforeItsApply, type RemedyAction, type RemedySubject, updatingChange } from './remedy.ts'

// The server rebuilds a CRD's storage a moment after the CRD has changed. Until then it writes the old version.
const STORAGE_SWITCH_MS = 5000

export const migrateStorage: RemedyAction = {
  describe: (subject) =>
    `its objects are rewritten in ${versionsOf(subject).version}, and status.storedVersions is trimmed`,
  predict: updatingChange((change) => ({
    ...change,
    usage: change.usage && { ...change.usage, ownedInDropped: undefined },
    refusal: undefined,
    prediction: estimated('its storage is migrated first'),
  })),
  requiredAccess(subject) {
    const { old, version } = versionsOf(subject)
    return [
      { verbs: ['list', 'get', 'patch'], resource: resourceOf(old, version) },
      { verbs: ['patch'], resource: CRDS, subresource: 'status', name: subject.id.name },
    ]
  },
  runsBefore: beforeItsApply,
  async carryOut(subject, { session }) {
    const { kube, log, concurrency } = session
    const { id } = subject
    const { old, next, version } = versionsOf(subject)
    const dropped = droppedApiVersions(old, next)
    const live = await switchStorageVersion(session, id, version, next)
    const resource = resourceOf(live, readableVersion(live) ?? version)
    let count = 0
    for await (const items of listPages(kube, resource, { metadataOnly: true })) {
      await pLimit(concurrency).map(items, ({ metadata }) =>
        withErrorSubject(
          `${live.kind} ${metadata.name}`,
          unlessAbsent(rewrite(kube, resource, metadata, dropped, `${live.group}/${version}`)),
        ),
      )
      count += items.length
      log.progress(`Rewritten ${count} objects of ${id.name}`)
    }
    const body = { status: { storedVersions: [version] } }
    await kube.request({
      method: 'PATCH',
      path: `${objectPath(CRDS, id)}/status`,
      body,
      contentType: PATCH_TYPES.merge,
    })
  },
}

/**
 * Rewrites one resource in the storage version, and relabels its managedFields. The server would refuse every apply
 * while they name a dropped version.
 */
async function rewrite(
  kube: KubeClient,
  resource: Resource,
  listed: LiveMetadata,
  dropped: string[],
  apiVersion: string,
): Promise<void> {
  const isWritten = await editManagedFields(kube, resource, listed, (entries) =>
    entries.some((entry) => isInApiVersions(entry, dropped))
      ? withApiVersion(entries, dropped, apiVersion)
      : undefined,
  )
  // An empty patch changes no field, and the server writes the object if it would now be stored otherwise.
  if (!isWritten) await kube.patch(resource, listed, {})
}

function versionsOf({ id, change }: RemedySubject): { old: CrdSpec; next: CrdSpec; version: string } {
  const [old, next] = [parseCrd(change?.before), parseCrd(change?.desired?.manifest)]
  const version = old && next && migrationVersion(old, next)
  if (old && next && version) return { old, next, version }
  throw new ShipstepError(`${describeObject(id)} has no version to migrate to`, 'Plan again.')
}

/** Makes `version` the one that the live CRD stores, and adds it from the new CRD if need be. */
async function switchStorageVersion(
  { kube, signal }: Session,
  id: ObjectId,
  version: string,
  next: CrdSpec,
): Promise<CrdSpec> {
  const live = parseCrd(await kube.get(CRDS, id))
  if (!live) throw new ShipstepError(`${describeObject(id)} has been deleted`, 'Plan again.')
  const added = next.versions.filter(({ name }) => name === version && !hasVersion(live, name))
  const versions = [...live.versions, ...added].map((it) => ({ ...it, storage: it.name === version }))
  if (storageVersion(live) !== version) {
    await kube.patch(CRDS, id, { spec: { versions } }, STEP_MANAGER)
    await giveToHelm(kube, CRDS, id, [fieldPath('spec', 'versions')])
  }
  // Wait even if the version was already switched, since an earlier run may have been cut off right after doing that.
  await sleep(STORAGE_SWITCH_MS, signal())
  return { ...live, versions }
}
