import pLimit from 'p-limit'
import { unlessForbidden, withErrorSubject } from '../../../clients/kube/api-error.ts'
import { helmOwner, isKeptByUpgrade } from '../../../objects/helm-metadata.ts'
import { describeObject, keyOf, namespacedName } from '../../../objects/object.ts'
import type { SparedObject } from '../../../state/ledger/format.ts'
import { LedgerStore } from '../../../state/ledger/store.ts'
import type { Session } from '../../../state/session.ts'
import { type Change, newChange } from '../../model/change.ts'
import { type DesiredState, objectsOf } from '../../model/unit.ts'
import { readIsTemplateOf } from './ownership.ts'
import { untouchedRelease } from './release.ts'

export async function readSpared({ kube, stateNamespace }: Session): Promise<SparedObject[]> {
  return (await unlessForbidden(LedgerStore.read(kube, stateNamespace)))?.ledger.spared ?? []
}

/**
 * Adds the deletions that the gate stopped in earlier runs. Helm believes that it made them, so only the ledger knows.
 * One is settled once its object is rendered again, kept or gone.
 */
export async function readSparedObjects(
  session: Session,
  target: DesiredState,
  paired: Change[],
  spared: SparedObject[],
): Promise<Change[]> {
  const { kube, readConcurrency } = session
  const known = new Set([...paired, ...objectsOf(target)].map(({ id }) => keyOf(id)))

  const reopen = async ({ release: name, uid, ...id }: SparedObject): Promise<Change[]> => {
    const [resource] = target.discovery.versionsOf(id)
    const before = resource && (await withErrorSubject(describeObject(id), kube.get(resource, id)))
    if (!resource || !before) return []
    const { metadata } = before
    if ((uid && metadata.uid !== uid) || metadata.deletionTimestamp || isKeptByUpgrade(metadata)) return []
    if (await readIsTemplateOf(session, target, helmOwner(metadata) ?? name, id)) return []
    const unit =
      target.units.find((it) => namespacedName(it) === namespacedName(name)) ?? untouchedRelease(name)
    const removal = { unit, resource, cause: 'spared' as const, isKept: false, precedesReapply: false }
    return [{ ...newChange(id, before.apiVersion, before), removal }]
  }
  const open = spared.filter((it) => !known.has(keyOf(it)))
  const keys = new Set(spared.map(keyOf))
  return [
    ...paired.map((change) => (keys.has(keyOf(change.id)) ? { ...change, wasSpared: true } : change)),
    ...(await pLimit(readConcurrency).map(open, reopen)).flat(),
  ]
}
