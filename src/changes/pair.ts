import pLimit from 'p-limit'
import { ANNOTATIONS_PATH } from '../fields/field-path.ts'
import { fieldsOf, HELM } from '../fields/managers.ts'
import type { Resource } from '../kube/resource.ts'
import { isKeptByUninstall, isKeptByUpgrade, RESOURCE_POLICY } from '../objects/helm-marks.ts'
import type { LiveObject, Manifest, Metadata, ObjectId } from '../objects/object.ts'
import { idOf, keyOf } from '../objects/object.ts'
import type { Change, Drop } from './change.ts'
import { isDeleted, newChange } from './change.ts'
import type { DesiredObject, ReleaseTarget, Target } from './target.ts'
import { crdsOf, isServerSide, objectsOf, resourceFor } from './target.ts'

/** One change for each object that a release applies or lets go of, with its live state. Nothing is judged yet. */
export async function pairWithLive(
  target: Target,
  read: (resource: Resource, id: ObjectId) => Promise<LiveObject | undefined>,
  concurrency: number,
): Promise<Change[]> {
  const limit = pLimit(concurrency)
  const onRecord = new Map(
    target.releases.map((release) => {
      const manifests = [...release.previousCrds, ...release.previous]
      return [release, new Map(manifests.map((manifest) => [keyOf(idOf(manifest)), manifest]))]
    }),
  )
  const applied = [...crdsOf(target), ...objectsOf(target).filter(({ origin }) => origin === 'template')]
  const changes = await limit.map(applied, async (desired): Promise<Change> => {
    const { id, manifest, resource, release } = desired
    const change = newChange(id, manifest.apiVersion, resource && (await read(resource, id)))
    return { ...change, desired, previous: onRecord.get(release)?.get(keyOf(id)) }
  })

  const byKey = new Map(changes.map((change) => [keyOf(change.id), change]))
  const dropped = target.releases.flatMap((release) =>
    droppedBy(release).map((manifest) => ({ release, manifest })),
  )
  const unread = dropped.filter(({ manifest }) => !byKey.has(keyOf(idOf(manifest))))
  const leaving = await limit.map(unread, async ({ manifest }) => {
    const resource = resourceFor(target.discovery, manifest)
    const before = resource && (await read(resource, idOf(manifest)))
    return before ? [{ ...newChange(idOf(manifest), before.apiVersion, before), previous: manifest }] : []
  })
  for (const change of leaving.flat()) if (!byKey.has(keyOf(change.id))) byKey.set(keyOf(change.id), change)

  for (const { release, manifest } of dropped) {
    const change = byKey.get(keyOf(idOf(manifest)))
    if (change && !isDeleted(change)) change.drop = dropOf(target, change, release, manifest)
  }
  return [...changes, ...[...byKey.values()].filter(({ desired }) => !desired)]
}

/** Helm deletes what its record has and the new manifest lacks, even if it is now a hook, or another release's. */
function droppedBy({ objects, previous, unrendered }: ReleaseTarget): Manifest[] {
  const kept = new Set(objects.filter(({ origin }) => origin === 'template').map(({ id }) => keyOf(id)))
  return unrendered ? [] : previous.filter((manifest) => !kept.has(keyOf(idOf(manifest))))
}

function dropOf(
  { releases, discovery }: Target,
  { before, desired }: Change,
  release: ReleaseTarget,
  manifest: Manifest,
): Drop | undefined {
  const resource = resourceFor(discovery, manifest)
  if (!before || !resource) return undefined
  const isUninstalled = release.action === 'uninstall'
  const comesFirst = desired !== undefined && releases.indexOf(release) < releases.indexOf(desired.release)
  return {
    release,
    resource,
    cause: isUninstalled ? 'uninstalled' : 'dropped',
    isKept: isUninstalled
      ? isKeptByUninstall(manifest.metadata)
      : isKeptByUpgrade(liveWhenDropped(before, desired, comesFirst)),
    comesFirst,
  }
}

/** Another apply may get there first, and add the keep policy, or prune the one that Helm had set. */
function liveWhenDropped(
  { metadata }: LiveObject,
  desired: DesiredObject | undefined,
  comesFirst: boolean,
): Metadata {
  if (!desired || (comesFirst && desired.origin !== 'crds')) return metadata
  const policy = [...ANNOTATIONS_PATH, `f:${RESOURCE_POLICY}`]
  const holders = (metadata.managedFields ?? []).filter((entry) => fieldsOf(entry).has(policy))
  const isPruned =
    isServerSide(desired) && holders.length > 0 && holders.every(({ manager }) => manager === HELM)
  return isPruned || isKeptByUpgrade(desired.manifest.metadata) ? desired.manifest.metadata : metadata
}

/** Whether the object exists, and Helm has to adopt it. */
export function isNewToItsRelease({ desired, before, id }: Change): boolean {
  if (desired?.origin !== 'template' || !before) return false
  return !desired.release.previous.some(
    (manifest) => manifest.metadata.name === id.name && keyOf(idOf(manifest)) === keyOf(id),
  )
}
