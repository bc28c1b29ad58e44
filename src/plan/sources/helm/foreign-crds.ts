import { isDeepStrictEqual } from 'node:util'
import pLimit from 'p-limit'
import { helmOwner } from '../../../objects/helm-metadata.ts'
import { keyOf, type NamespacedName, namespacedName } from '../../../objects/object.ts'
import type { Session } from '../../../state/session.ts'
import type { Change } from '../../diff/change.ts'
import { isUnchangedCrd } from '../../diff/known-outcome.ts'
import { type DesiredObject, type DesiredState, objectsOf } from '../../diff/unit.ts'
import { isWantedBy } from './ownership.ts'
import { releasesIn } from './release.ts'

/** A copy in `crds/` that is not applied, since the object is a template of another release. */
export interface ForeignCrd {
  copy: DesiredObject
  owner: NamespacedName
  differs: boolean
}

/** Takes such copies out of the target and its changes. An apply would overwrite the owner's CRD, and prune Helm's marks. */
export async function withoutForeignCrds(
  session: Session,
  target: DesiredState,
  changes: Change[],
): Promise<Change[]> {
  const owned = await pLimit(session.concurrency).map(changes, (change) =>
    releaseThatHas(session, target, change),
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

async function releaseThatHas(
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
  // Where the copy's release comes first on a new cluster, it may need the kind before the template brings it.
  if (template && (before || units.indexOf(template.unit) < units.indexOf(desired.unit)))
    return {
      owner: template.unit,
      isSameAs: (copy) => isDeepStrictEqual(copy.manifest.spec, template.manifest.spec),
    }
  const owner = before && helmOwner(before.metadata)
  if (
    !owner ||
    namespacedName(owner) === namespacedName(desired.unit) ||
    !(await isWantedBy(session, target, owner, id))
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
