import pLimit from 'p-limit'
import { isPolicyHeldBy } from '../fields/keep-policy.ts'
import { HELM, REMEDY } from '../fields/managers.ts'
import { hasStatus } from '../kube/api-error.ts'
import type { Resource } from '../kube/resource.ts'
import { qualifiedName } from '../kube/resource.ts'
import { isKeptByUninstall, isKeptByUpgrade, markedOwner } from '../objects/helm-marks.ts'
import type { LiveObject, Manifest, Metadata, ObjectId } from '../objects/object.ts'
import { idOf, keyOf, labelOf } from '../objects/object.ts'
import type { Change, Drop } from './change.ts'
import { isDeleted, newChange } from './change.ts'
import { hooksToRun, withHook } from './hooks.ts'
import type { DesiredObject, DesiredState, Release } from './unit.ts'
import { crdsOf, isServerSide, objectsOf, onRecord, resourceFor } from './unit.ts'

type Reader = (resource: Resource, id: ObjectId) => Promise<LiveObject | undefined>

/** One change for each object that a release applies, lets go of or meets with a hook, with its live state. Nothing is judged yet. */
export async function pairWithLive(
  target: DesiredState,
  read: Reader,
  concurrency: number,
): Promise<Change[]> {
  const limit = pLimit(concurrency)
  const records = new Map(
    target.releases.map((release) => {
      const manifests = [...release.previousCrds, ...release.previous]
      return [release, new Map(manifests.map((manifest) => [keyOf(idOf(manifest)), manifest]))]
    }),
  )
  const applied = [...crdsOf(target), ...objectsOf(target).filter(({ origin }) => origin === 'template')]
  const changes = await limit.map(applied, async (desired): Promise<Change> => {
    const { id, manifest, resource, release } = desired
    const change = newChange(id, manifest.apiVersion, resource && (await read(resource, id)))
    return { ...change, desired, previous: records.get(release)?.get(keyOf(id)) }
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
  await limit.map(hooksToRun(target), async (hook) => {
    const known = byKey.get(keyOf(hook.id))
    if (known?.before) Object.assign(known, withHook(known, hook))
    else if (!known) for (const change of await pairHook(hook, read)) byKey.set(keyOf(hook.id), change)
  })
  return [...changes, ...[...byKey.values()].filter(({ desired }) => !desired)]
}

/** Helm needs no permission to read a hook, so neither does the plan. */
async function pairHook(hook: DesiredObject, read: Reader): Promise<Change[]> {
  const { id, manifest, resource } = hook
  if (!resource) return []
  try {
    const before = await read(resource, id)
    return before ? [withHook(newChange(id, manifest.apiVersion, before), hook)] : []
  } catch (error) {
    if (!hasStatus(error, 403)) throw error
    const stakes = {
      dependents: [],
      scaledAway: [],
      uniqueKeys: [],
      isUnused: false,
      unreadable: [qualifiedName(resource)],
    }
    return [{ ...newChange(id, manifest.apiVersion, undefined), stakes }]
  }
}

/** Helm deletes what its record has and the new manifest lacks, even if it is now a hook, or another release's. */
function droppedBy({ objects, previous, unrendered, settings }: Release): Manifest[] {
  const identityOf = (manifest: Manifest): string =>
    `${keyOf(idOf(manifest))} ${settings.dropsOldApiVersions ? manifest.apiVersion : ''}`
  const kept = new Set(
    objects.filter(({ origin }) => origin === 'template').map(({ manifest }) => identityOf(manifest)),
  )
  return unrendered ? [] : previous.filter((manifest) => !kept.has(identityOf(manifest)))
}

function dropOf(
  { releases, discovery }: DesiredState,
  { before, desired }: Change,
  release: Release,
  manifest: Manifest,
): Drop | undefined {
  const resource = resourceFor(discovery, manifest)
  if (!before || !resource) return undefined
  const isUninstalled = release.action === 'uninstall'
  const isStillRendered = desired?.release === release && desired.origin === 'template'
  const comesFirst = desired !== undefined && releases.indexOf(release) < releases.indexOf(desired.release)
  return {
    release,
    resource,
    cause: isUninstalled ? 'uninstalled' : isStillRendered ? 'still-rendered' : 'dropped',
    isKept: isUninstalled
      ? isKeptByUninstall(manifest.metadata) || hasMovedOn(before, release)
      : isKeptByUpgrade(liveWhenDropped(before, desired, comesFirst)),
    comesFirst,
  }
}

/** An earlier run has given it to another release, with the remedy `adopt`. */
function hasMovedOn({ metadata }: LiveObject, release: Release): boolean {
  return isPolicyHeldBy(metadata, REMEDY) && labelOf(markedOwner(metadata) ?? release) !== labelOf(release)
}

/** Another apply may get there first, and add the keep policy, or prune the one that Helm had set. */
function liveWhenDropped(
  { metadata }: LiveObject,
  desired: DesiredObject | undefined,
  comesFirst: boolean,
): Metadata {
  if (!desired || (comesFirst && desired.origin !== 'crds')) return metadata
  const isPruned = isServerSide(desired) && isPolicyHeldBy(metadata, HELM)
  return isPruned || isKeptByUpgrade(desired.manifest.metadata) ? desired.manifest.metadata : metadata
}

/** Whether the object exists, and Helm has to adopt it. */
export function isNewToItsRelease({ desired, before, id }: Change): boolean {
  if (desired?.origin !== 'template' || !before) return false
  return !onRecord(desired.release, id)
}
