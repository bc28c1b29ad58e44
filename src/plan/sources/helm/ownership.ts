import { readHistory, recordStorage } from '../../../clients/helm/records.ts'
import { unlessForbidden } from '../../../clients/kube/api-error.ts'
import { helmOwner, isOwnedByRelease } from '../../../objects/helm-metadata.ts'
import { type Manifest, type NamespacedName, namespacedName, type ObjectId } from '../../../objects/object.ts'
import type { Session } from '../../../state/session.ts'
import type { Change } from '../../diff/change.ts'
import { isNewToItsUnit } from '../../diff/pair.ts'
import type { DesiredState } from '../../diff/unit.ts'
import { isRelease } from './release.ts'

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
  return { owner, isStillWanted: owner !== undefined && (await isWantedBy(session, target, owner, id)) }
}

/** Whether the object is a template of the release once this run is over. A record that may not be read counts as having it. */
export async function isWantedBy(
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
    (it) => namespacedName(it) === namespacedName(release) && !it.unrendered,
  )
  if (inThisRun)
    return inThisRun.objects.some(({ origin, manifest }) => origin === 'template' && isIt(manifest))
  const isOnRecord = async (): Promise<boolean> => {
    const history = await readHistory(kube, recordStorage(env), release)
    return (await history?.current.content())?.templates().some(isIt) ?? false
  }
  return (await unlessForbidden(isOnRecord())) ?? true
}
