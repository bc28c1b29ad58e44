import { hasStatus } from '../../clients/kube/api-error.ts'
import { qualifiedName } from '../../clients/kube/resource.ts'
import type { Resource } from '../../objects/kinds.ts'
import { idOf, keyOf, type LiveObject, type Manifest, type ObjectId } from '../../objects/object.ts'
import { type Change, isDeleted, NO_IMPACT, newChange, type Removal } from '../model/change.ts'
import {
  appliedObjectsOf,
  type DesiredObject,
  type DesiredState,
  type DroppedObject,
  type Hook,
  hooksToRun,
  previousHook,
  previousManifest,
  type Unit,
} from '../model/unit.ts'
import { resourceFor } from './placement.ts'

type LiveReader = (resource: Resource, id: ObjectId) => Promise<LiveObject | undefined>

/**
 * One change for each object that a unit applies, lets go of or meets with a hook, with its live state. Nothing is
 * judged yet. All of a stage's objects are asked for at once, so `read` has to limit its requests.
 */
export async function readLivePairs(
  state: DesiredState,
  read: LiveReader,
  isWanted = (_id: ObjectId): boolean => true,
): Promise<Change[]> {
  const records = new Map(
    state.units.map((unit) => {
      const manifests = [...unit.previousCrds, ...unit.previous]
      return [unit, new Map(manifests.map((manifest) => [keyOf(idOf(manifest)), manifest]))]
    }),
  )
  const pair = async (desired: DesiredObject): Promise<Change> => {
    const { id, manifest, resource, unit } = desired
    const change = newChange(id, manifest.apiVersion, resource && (await read(resource, id)))
    return { ...change, desired, previous: records.get(unit)?.get(keyOf(id)) }
  }
  const changes = await Promise.all(
    appliedObjectsOf(state)
      .filter(({ id }) => isWanted(id))
      .map(pair),
  )

  const byKey = new Map(changes.map((change) => [keyOf(change.id), change]))
  const dropped = state.units.flatMap((unit) =>
    droppedManifests(unit).map((manifest) => ({ unit, manifest })),
  )
  const unread = dropped.filter(({ manifest }) => !byKey.has(keyOf(idOf(manifest))))
  const leaving = await Promise.all(
    unread.map(async ({ manifest }) => {
      const resource = resourceFor(state.discovery, manifest)
      const before = resource && (await read(resource, idOf(manifest)))
      return before ? [{ ...newChange(idOf(manifest), before.apiVersion, before), previous: manifest }] : []
    }),
  )
  for (const change of leaving.flat()) if (!byKey.has(keyOf(change.id))) byKey.set(keyOf(change.id), change)

  for (const { unit, manifest } of dropped) {
    const change = byKey.get(keyOf(idOf(manifest)))
    if (change && !isDeleted(change)) change.removal = dropOf(state, change, unit, manifest)
  }
  const hooks = hooksToRun(state).filter(({ id }) => isWanted(id))
  await Promise.all(
    hooks.map(async (hook) => {
      const known = byKey.get(keyOf(hook.id))
      if (known?.before) Object.assign(known, withHook(known, hook))
      else if (!known) for (const change of await readHookPair(hook, read)) byKey.set(keyOf(hook.id), change)
    }),
  )
  return [...changes, ...[...byKey.values()].filter(({ desired }) => !desired)]
}

/** Adds a hook to the change of the live object that has its name. */
function withHook(change: Change, hook: Hook): Change {
  const { unit, resource, manifest, runsLast, isDeletedBefore, isDeletedAfter } = hook
  const previous = change.previous ?? previousHook(unit, hook.id)
  if (!resource || (!isDeletedBefore && !isDeletedAfter)) return { ...change, previous, hook }

  // If a template has become a pre-hook, the applier first creates the hook, and then deletes it as the dropped
  // template.
  const leaving: DroppedObject = {
    id: hook.id,
    unit,
    cause: 'dropped',
    live: manifest.metadata,
    recorded: manifest.metadata,
  }
  const isDroppedAgain = change.removal !== undefined && !runsLast && !unit.applier.keeps(leaving)
  const isAppliedAfterwards = change.desired !== undefined && !runsLast
  const removal: Removal = {
    unit,
    resource,
    cause: 'hook',
    isKept: false,
    precedesReapply: isAppliedAfterwards || (!isDeletedAfter && !isDroppedAgain),
    isRoutine: !change.desired && !change.removal,
  }
  return { ...change, previous, hook, removal }
}

/** Reads the live object that has a hook's name. A 403 is only noted, since Helm does not need that permission either. */
async function readHookPair(hook: Hook, read: LiveReader): Promise<Change[]> {
  const { id, manifest, resource } = hook
  if (!resource) return []
  try {
    const before = await read(resource, id)
    return before ? [withHook(newChange(id, manifest.apiVersion, before), hook)] : []
  } catch (error) {
    if (!hasStatus(error, 403)) throw error
    const impact = { ...NO_IMPACT, unreadable: [qualifiedName(resource)] }
    return [{ ...newChange(id, manifest.apiVersion, undefined), impact }]
  }
}

/**
 * Lists the manifests that the unit applied last and no longer has as templates, even if one is now a hook or another
 * unit's.
 */
function droppedManifests({ objects, previous, renderFailure, applier }: Unit): Manifest[] {
  const identityOf = (manifest: Manifest): string =>
    `${keyOf(idOf(manifest))} ${applier.deletesOnApiVersionChange ? manifest.apiVersion : ''}`
  const kept = new Set(
    objects.filter(({ origin }) => origin === 'template').map(({ manifest }) => identityOf(manifest)),
  )
  return renderFailure ? [] : previous.filter((manifest) => !kept.has(identityOf(manifest)))
}

function dropOf(
  { units, discovery }: DesiredState,
  { id, before, desired }: Change,
  unit: Unit,
  manifest: Manifest,
): Removal | undefined {
  const resource = resourceFor(discovery, manifest)
  if (!before || !resource) return undefined
  const isUninstalled = unit.action === 'uninstall'
  const isStillRendered = desired?.unit === unit && desired.origin === 'template'
  const precedesReapply = desired !== undefined && units.indexOf(unit) < units.indexOf(desired.unit)
  const cause = isUninstalled ? 'uninstalled' : isStillRendered ? 'still-rendered' : 'dropped'
  const adopter = precedesReapply && desired.origin !== 'crds' ? undefined : desired
  const isKept = unit.applier.keeps({
    id,
    unit,
    cause,
    live: before.metadata,
    recorded: manifest.metadata,
    adopter,
  })
  return { unit, resource, cause, isKept, precedesReapply }
}

/** Whether the object exists, and its unit has to adopt it. */
export function isNewToItsUnit({ desired, before, id }: Change): boolean {
  if (desired?.origin !== 'template' || !before) return false
  return !previousManifest(desired.unit, id)
}
