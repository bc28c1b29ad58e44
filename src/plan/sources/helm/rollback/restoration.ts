import pLimit from 'p-limit'
import {
  type Revision,
  readHistory,
  readRecordedStates,
  recordStorage,
} from '../../../../clients/helm/records.ts'
import { HELM_MANAGER } from '../../../../objects/fields/managers.ts'
import { isHelmHook } from '../../../../objects/helm-metadata.ts'
import { isSecret } from '../../../../objects/kinds.ts'
import { applyMergePatch } from '../../../../objects/merge.ts'
import {
  describeObject,
  idFromKey,
  keyOf,
  type LiveObject,
  type Manifest,
  type NamespacedName,
  namespacedName,
  type ObjectId,
} from '../../../../objects/object.ts'
import { type CopyOrigin, parseCopyOrigin, readCopy } from '../../../../state/copies.ts'
import type { Deploy, DeployedRelease } from '../../../../state/ledger/deploy.ts'
import type { Session } from '../../../../state/session.ts'
import { type DataValues, dataValuesOf, isRecorded, valuesResourceOf } from '../../../diff/data-values.ts'
import { type Change, changeBetween, newChange } from '../../../model/change.ts'

/** A copy of values, as it is stored. */
export interface StoredCopy extends NamespacedName {
  origin: CopyOrigin
  values: DataValues
}

/** What a rollback writes to one Secret or ConfigMap, before Helm takes its release back. */
export interface Restoration {
  id: ObjectId
  live: LiveObject | undefined
  /** The empty object to create first, if the original has been deleted. */
  blank?: Manifest
  /** A merge patch for each field manager, so that a restored hand edit is still recognised as one. */
  patches: Map<string, DataPatch>
  /** The deleted original's owner references, if the object now has exactly its old values. */
  owners?: CopyOrigin['owners']
  /** A sentence for each value that is not restored. */
  stays: string[]
}

interface ObjectHistory {
  live: LiveObject | undefined
  /** The object in the revisions that the deploy has made, and the server's time of the first of those. */
  deployed: Manifest[]
  deployedAt: string | undefined
  /** The revision before the deploy has the object. */
  isOld: boolean
}

/** A merge patch of `data` and `binaryData`. */
type DataPatch = Record<string, Record<string, string>>

/**
 * Reads the copies of a deploy, and works out what to restore from each. `stays` also names the copies that
 * somebody has removed.
 */
export async function readRestorations(
  session: Session,
  deploy: Deploy,
): Promise<{ restorations: Restoration[]; stays: string[] }> {
  const { kube, readConcurrency } = session
  const limit = pLimit(readConcurrency)
  const stays: string[] = []
  const byObject = new Map<string, StoredCopy[]>()
  for (const [index, secret] of (await limit.map(deploy.copies, (it) => readCopy(kube, it))).entries()) {
    const origin = secret && parseCopyOrigin(secret.metadata)
    const { namespace = '', name = '' } = deploy.copies[index] ?? {}
    if (!origin) {
      stays.push(`The copy in Secret ${namespace}/${name} has been removed, so its values do not come back.`)
      continue
    }
    const key = keyOf({ group: '', kind: origin.kind, namespace, name: origin.name })
    byObject.set(key, [
      ...(byObject.get(key) ?? []),
      { namespace, name, origin, values: dataValuesOf(secret) },
    ])
  }
  const all = await limit.map(byObject, async ([key, copies]) => {
    const id = idFromKey(key)
    return planRestoration(id, copies, await readObjectHistory(session, deploy, id, copies))
  })
  return {
    restorations: all,
    stays: [...stays, ...all.flatMap((it) => it.stays)],
  }
}

async function readObjectHistory(
  { kube, env }: Session,
  deploy: Deploy,
  id: ObjectId,
  copies: StoredCopy[],
): Promise<ObjectHistory> {
  const releases = deploy.releases.filter((it) =>
    copies.some(({ origin }) => origin.release === namespacedName(it)),
  )
  const split = async (release: DeployedRelease): Promise<Record<'old' | 'since', Revision[]>> => {
    const { revisions = [] } = (await readHistory(kube, recordStorage(env), release)) ?? {}
    const at = revisions.findIndex(({ record }) => record.uid === release.before?.uid)
    return at < 0
      ? { old: [], since: revisions }
      : { old: revisions.slice(at, at + 1), since: revisions.slice(0, at) }
  }
  const histories = await Promise.all(releases.map(split))
  const since = histories.flatMap((it) => it.since)
  return {
    live: await kube.get(valuesResourceOf(id), id),
    deployed: await readRecordedStates(since, id),
    deployedAt: since.map(({ record }) => record.creationTimestamp).sort()[0],
    isOld:
      (
        await readRecordedStates(
          histories.flatMap((it) => it.old),
          id,
        )
      ).length > 0,
  }
}

/**
 * Works out what to restore to one object from its copies, which come oldest first. Helm's rollback restores the old
 * revision's values, except for a hook or an uninstalled release, so this mostly adds hand edits, of which the last
 * wins.
 */
export function planRestoration(
  id: ObjectId,
  copies: StoredCopy[],
  { live, deployed, deployedAt, isOld }: ObjectHistory,
): Restoration {
  // Ignore the copies of an object that the deploy itself created, since the rollback deletes it.
  const old = copies.filter(({ origin }) => isOld || !deployedAt || origin.createdAt < deployedAt)
  const { deleted, owners } = old.find(({ origin }) => origin.deleted)?.origin ?? {}
  const restoration: Restoration = { id, live, patches: new Map(), stays: [] }
  if (!live && !deleted) return restoration

  const present = dataValuesOf(live)
  if ([...present].every(([key, value]) => old.some(({ values }) => values.get(key) === value)))
    restoration.owners = owners
  for (const [key, { copy, manager }] of keysToRestore(old, live)) {
    if ((copy.values.get(key) ?? '') === present.get(key)) continue
    const obstacle = whyNotRestored(key, live, deployed)
    if (obstacle) {
      restoration.stays.push(
        `The key ${key} of ${describeObject(id)} ${obstacle}, so its old value stays in Secret ${namespacedName(copy)}.`,
      )
    } else {
      const patch = applyMergePatch(restoration.patches.get(manager), keyPatch(id, copy, key))
      restoration.patches.set(manager, patch as DataPatch)
    }
  }
  if (live || !deleted) return restoration
  const { type, immutable, ...marks } = deleted
  const metadata = { namespace: id.namespace, name: id.name, ...marks }
  return { ...restoration, blank: { apiVersion: 'v1', kind: id.kind, metadata, type, immutable } }
}

/** Chooses the copy and the field manager of each key to restore. Helm's own keys count only if Helm will not restore them. */
function keysToRestore(
  copies: StoredCopy[],
  live: LiveObject | undefined,
): Map<string, { copy: StoredCopy; manager: string }> {
  const wanted = new Map<string, { copy: StoredCopy; manager: string }>()
  if (!live || isHelmHook(live)) {
    for (const copy of copies.toReversed())
      for (const key of copy.values.keys()) wanted.set(key, { copy, manager: HELM_MANAGER })
  }
  for (const copy of copies)
    for (const [key, manager] of Object.entries(copy.origin.editors)) wanted.set(key, { copy, manager })
  return wanted
}

function whyNotRestored(key: string, live: LiveObject | undefined, deployed: Manifest[]): string | undefined {
  if (!live) return undefined
  const value = dataValuesOf(live).get(key)
  // A missing key counts as edited unless one of the deploy's revisions lacks it too.
  if ((value !== undefined || deployed.length > 0) && !isRecorded(deployed, key, value))
    return 'has been edited since'
  return live.immutable ? 'is immutable' : undefined
}

function keyPatch(id: ObjectId, { values, origin }: StoredCopy, key: string): DataPatch {
  const base64 = values.get(key) ?? ''
  if (origin.binaryKeys.includes(key)) return { binaryData: { [key]: base64 } }
  return { data: { [key]: isSecret(id) ? base64 : Buffer.from(base64, 'base64').toString() } }
}

export function restorationChange({ id, live, blank, patches }: Restoration): Change {
  const after = [...patches.values()].reduce<unknown>(
    (object, patch) => applyMergePatch(object, patch),
    live ?? blank,
  ) as Manifest
  return { ...newChange(id, 'v1', live), ...changeBetween(live, after) }
}
