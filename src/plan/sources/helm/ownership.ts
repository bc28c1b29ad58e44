import { isDeepStrictEqual } from 'node:util'
import pLimit from 'p-limit'
import { readHistory, recordStorage } from '../../../clients/helm/records.ts'
import { unlessForbidden } from '../../../clients/kube/api-error.ts'
import { helmOwner, isOwnedByRelease } from '../../../objects/helm-metadata.ts'
import {
  keyOf,
  type Manifest,
  type NamespacedName,
  namespacedName,
  type ObjectId,
} from '../../../objects/object.ts'
import type { Session } from '../../../state/session.ts'
import { isUnchangedCrd } from '../../diff/known-outcome.ts'
import { isNewToItsUnit } from '../../diff/pair.ts'
import type { Change } from '../../model/change.ts'
import { type DesiredObject, type DesiredState, objectsOf } from '../../model/unit.ts'
import { isRelease, releasesIn } from './release.ts'

/**
 * Removes the copies in `crds/` whose CRD is another release's template. Applying one would overwrite that CRD, and
 * prune Helm's labels.
 */
export async function dropForeignCrds(
  session: Session,
  target: DesiredState,
  changes: Change[],
): Promise<Change[]> {
  const owned = await pLimit(session.readConcurrency).map(changes, (change) =>
    readOwningRelease(session, target, change),
  )
  const owners = new Map(
    changes.flatMap((change, index) => (owned[index] ? [[keyOf(change.id), owned[index]]] : [])),
  )
  for (const release of releasesIn(target)) {
    const copies = release.objects.filter(({ origin, id }) => origin === 'crds' && owners.has(keyOf(id)))
    release.objects = release.objects.filter((object) => !copies.includes(object))
    const foreign = copies.flatMap((copy) => {
      const found = owners.get(keyOf(copy.id))
      return found ? [{ copy, owner: found.owner, differs: !found.isSameAs(copy) }] : []
    })
    release.foreignCrds = [...(release.foreignCrds ?? []), ...foreign]
  }
  return changes.filter((_, index) => !owned[index])
}

async function readOwningRelease(
  session: Session,
  target: DesiredState,
  change: Change,
): Promise<{ owner: NamespacedName; isSameAs: (copy: DesiredObject) => boolean } | undefined> {
  const { id, desired, before } = change
  if (desired?.origin !== 'crds') return undefined
  const template = objectsOf(target).find(
    (it) => it.origin === 'template' && it.id.name === id.name && keyOf(it.id) === keyOf(id),
  )
  const { units } = target
  // On a new cluster the copy is still applied if its release comes first, since that may need the kind.
  if (template && (before || units.indexOf(template.unit) < units.indexOf(desired.unit)))
    return {
      owner: template.unit,
      isSameAs: (copy) => isDeepStrictEqual(copy.manifest.spec, template.manifest.spec),
    }
  const owner = before && helmOwner(before.metadata)
  if (
    !owner ||
    namespacedName(owner) === namespacedName(desired.unit) ||
    !(await readIsTemplateOf(session, target, owner, id))
  )
    return undefined
  return {
    owner,
    isSameAs: (copy) =>
      isUnchangedCrd({
        ...change,
        desired: { ...copy, manifest: { ...copy.manifest, metadata: before.metadata } },
      }),
  }
}

export async function readForeignOwner(
  session: Session,
  target: DesiredState,
  change: Change,
): Promise<Change['foreignOwner']> {
  const { id, desired, before } = change
  if (!isRelease(desired?.unit) || !before || isOwnedByRelease(before.metadata, desired.unit))
    return undefined
  const owner = helmOwner(before.metadata)
  const isTakenSince =
    desired.unit.action === 'rollback' &&
    owner &&
    !target.units.some((it) => namespacedName(it) === namespacedName(owner))
  if (!isNewToItsUnit(change) && !isTakenSince) return undefined
  return { owner, isStillWanted: owner !== undefined && (await readIsTemplateOf(session, target, owner, id)) }
}

/** Whether the object is a template of the release once this run is over. A record that may not be read counts as having it. */
export async function readIsTemplateOf(
  { kube, env }: Session,
  target: DesiredState,
  release: NamespacedName,
  id: ObjectId,
): Promise<boolean> {
  const isIt = ({ kind, metadata }: Manifest): boolean =>
    kind === id.kind &&
    metadata.name === id.name &&
    (!id.namespace || (metadata.namespace ?? release.namespace) === id.namespace)
  const inThisRun = target.units.findLast(
    (it) => namespacedName(it) === namespacedName(release) && !it.renderFailure,
  )
  if (inThisRun)
    return inThisRun.objects.some(({ origin, manifest }) => origin === 'template' && isIt(manifest))
  const isOnRecord = async (): Promise<boolean> => {
    const history = await readHistory(kube, recordStorage(env), release)
    return (await history?.current.content())?.templates().some(isIt) ?? false
  }
  return (await unlessForbidden(isOnRecord())) ?? true
}
