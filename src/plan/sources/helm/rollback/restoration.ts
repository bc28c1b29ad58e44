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
import type { RollbackPoint, TouchedRelease } from '../../../../state/ledger/rollback-point.ts'
import type { Session } from '../../../../state/session.ts'
import { type Change, changeBetween, newChange } from '../../../diff/change.ts'
import { type DataValues, dataValuesOf, isRecorded, valuesResourceOf } from '../../../diff/data-values.ts'
import { mergePatched } from '../../../diff/merge.ts'

/** A copy of values, as it is stored. */
export interface StoredCopy extends NamespacedName {
  origin: CopyOrigin
  values: DataValues
}

/** What a rollback writes to one Secret or ConfigMap, before Helm takes its release back. */
export interface Restoration {
  id: ObjectId
  live: LiveObject | undefined
  /** What to create first, if the object has gone. */
  blank?: Manifest
  /** A merge patch for each field manager, so that a person's edit is known for one afterwards too. */
  patches: Map<string, Record<string, Record<string, string>>>
  /** Those that it had before it was deleted, if it now has just what it had then. */
  owners?: CopyOrigin['owners']
  /** What does not come back, in words. */
  stays: string[]
}

interface Standing {
  live: LiveObject | undefined
  /** The object in the revisions that the deploy has made, and the server's time of the first of those. */
  deployed: Manifest[]
  deployedAt: string | undefined
  /** The revision before the deploy has it. */
  isOld: boolean
}

/** Also names the copies that somebody has removed. */
export async function readRestorations(
  session: Session,
  point: RollbackPoint,
): Promise<{ restorations: Restoration[]; stays: string[] }> {
  const { kube, concurrency } = session
  const limit = pLimit(concurrency)
  const stays: string[] = []
  const byObject = new Map<string, StoredCopy[]>()
  for (const [index, secret] of (await limit.map(point.copies, (it) => readCopy(kube, it))).entries()) {
    const origin = secret && parseCopyOrigin(secret.metadata)
    const { namespace = '', name = '' } = point.copies[index] ?? {}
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
    return restorationOf(id, copies, await readStanding(session, point, id, copies))
  })
  return {
    restorations: all,
    stays: [...stays, ...all.flatMap((it) => it.stays)],
  }
}

async function readStanding(
  { kube, env }: Session,
  point: RollbackPoint,
  id: ObjectId,
  copies: StoredCopy[],
): Promise<Standing> {
  const releases = point.releases.filter((it) =>
    copies.some(({ origin }) => origin.release === namespacedName(it)),
  )
  const split = async (release: TouchedRelease): Promise<Record<'old' | 'since', Revision[]>> => {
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
 * Helm's own rollback brings back what the old revision has, but for a hook or an uninstalled release. What it cannot
 * know are the edits, of which the last counts. `copies` come oldest first.
 */
export function restorationOf(
  id: ObjectId,
  copies: StoredCopy[],
  { live, deployed, deployedAt, isOld }: Standing,
): Restoration {
  // An object that the deploy has made goes with it.
  const old = copies.filter(({ origin }) => isOld || !deployedAt || origin.createdAt < deployedAt)
  const { deleted, owners } = old.find(({ origin }) => origin.deleted)?.origin ?? {}
  const restoration: Restoration = { id, live, patches: new Map(), stays: [] }
  if (!live && !deleted) return restoration

  const wanted = new Map<string, { copy: StoredCopy; manager: string }>()
  for (const copy of !live || isHelmHook(live) ? old.toReversed() : [])
    for (const key of copy.values.keys()) wanted.set(key, { copy, manager: HELM_MANAGER })
  for (const copy of old)
    for (const [key, manager] of Object.entries(copy.origin.editors)) wanted.set(key, { copy, manager })

  const present = dataValuesOf(live)
  if ([...present].every(([key, value]) => old.some(({ values }) => values.get(key) === value)))
    restoration.owners = owners
  for (const [key, { copy, manager }] of wanted) {
    const [value = '', now] = [copy.values.get(key), present.get(key)]
    if (value === now) continue
    // With no value, that is whether a revision lacks the key too.
    const isEdited = live && (now !== undefined || deployed.length > 0) && !isRecorded(deployed, key, now)
    if (isEdited || live?.immutable) {
      const why = isEdited ? 'has been edited since' : 'is immutable'
      restoration.stays.push(
        `The key ${key} of ${describeObject(id)} ${why}, so its old value stays in Secret ${namespacedName(copy)}.`,
      )
      continue
    }
    const isBinary = copy.origin.binaryKeys.includes(key)
    const stored = isSecret(id) || isBinary ? value : Buffer.from(value, 'base64').toString()
    const map = isBinary ? 'binaryData' : 'data'
    const patch = restoration.patches.get(manager) ?? {}
    restoration.patches.set(manager, { ...patch, [map]: { ...patch[map], [key]: stored } })
  }
  if (live || !deleted) return restoration
  const { type, immutable, ...marks } = deleted
  const metadata = { namespace: id.namespace, name: id.name, ...marks }
  return { ...restoration, blank: { apiVersion: 'v1', kind: id.kind, metadata, type, immutable } }
}

export function changeOf({ id, live, blank, patches }: Restoration): Change {
  const after = [...patches.values()].reduce<unknown>(
    (object, patch) => mergePatched(object, patch),
    live ?? blank,
  ) as Manifest
  return { ...newChange(id, 'v1', live), ...changeBetween(live, after) }
}
