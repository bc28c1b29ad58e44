import { isDeepStrictEqual } from 'node:util'
import { gunzipSync, gzipSync } from 'node:zlib'
import { hasStatus, unlessAbsent } from '../../clients/kube/api-error.ts'
import type { KubeClient } from '../../clients/kube/client.ts'
import { listAll } from '../../clients/kube/pages.ts'
import type { Address } from '../../clients/kube/resource.ts'
import { compare } from '../../objects/compare.ts'
import { REMEDY_MANAGER } from '../../objects/fields/managers.ts'
import { isBuiltIn, isSecret, PODS, REPLICA_SETS, type Resource, SECRETS } from '../../objects/kinds.ts'
import { formatSelector, type LabelSelector } from '../../objects/labels.ts'
import {
  describeObject,
  idOf,
  type LiveObject,
  type ManagedFieldsEntry,
  type Manifest,
  type ObjectId,
} from '../../objects/object.ts'
import { textAt, valueAt } from '../../objects/value-at.ts'
import { readCopy, saveCopy } from '../../state/copies.ts'
import type { Session } from '../../state/session.ts'
import { ShipstepError, TimedOutError } from '../../util/errors.ts'
import { poll } from '../../util/time.ts'
import { formatDuration } from '../../util/units.ts'
import { DependentFinder } from '../diff/dependents.ts'
import { dryRunAsNew } from '../diff/refusal.ts'
import { type Change, estimated, unitOf } from '../model/change.ts'
import { asSent, isServerSide } from '../model/unit.ts'
import { ValueCopier } from '../sources/helm/copy-values.ts'
import { isRelease } from '../sources/helm/release.ts'
import {
  accessToSubject,
  beforeItsApply,
  type RemedyAction,
  type RemedyRun,
  resourceOfSubject,
  updatingChange,
} from './remedy.ts'
import {
  adoptionLabels,
  isWorkload,
  pausedUntilHelmApplies,
  recreatedObject,
  replacementsFor,
} from './replacement.ts'

const DELETION_LIMIT_MS = 5 * 60_000

/** All that it takes to finish, should the run be killed once the old object has been deleted. */
interface Recreation {
  resource: Resource
  uid: string
  replacement: Manifest
  managedFields: ManagedFieldsEntry[]
  /** The ReplicaSets or Pods of a workload. */
  children: string[]
}

export const recreate: RemedyAction = {
  describe({ id, change }) {
    if (!change?.desired) return 'is deleted, so that its hook can create it again'
    const spared = isWorkload(id)
      ? '; its Pods and volume claims stay'
      : isSecret(id)
        ? ', with its data'
        : ''
    return `is deleted and created again${spared}`
  },
  predict: updatingChange((change) => {
    const { before, desired, hook } = change
    if (before && hook && !desired) {
      const prediction = estimated('Helm creates it as a hook')
      return { ...change, action: 'recreate', after: hook.manifest, prediction, leftover: undefined }
    }
    if (!before || !desired) return change
    const after = recreatedObject(change, before, asSent(desired))
    const prediction = estimated('the API server cannot create it while the old one exists')
    return {
      ...change,
      action: 'recreate',
      after,
      fields: compare(before, after),
      prediction,
      refusal: undefined,
    }
  }),
  requiredAccess: (subject, { stateNamespace }) => [
    accessToSubject(subject, 'create', 'delete', 'patch'),
    {
      verbs: ['create', 'get', 'delete'],
      resource: SECRETS,
      namespace: subject.id.namespace || stateNamespace,
    },
    ...(isWorkload(subject.id)
      ? [{ verbs: ['list', 'patch'], resource: childKindOf(subject.id), namespace: subject.id.namespace }]
      : []),
  ],
  runsBefore: beforeItsApply,
  async carryOut(subject, run) {
    const { id, change } = subject
    const { kube, stateNamespace } = run.session
    const resource = resourceOfSubject(subject)
    const live = await kube.get(resource, id)
    if (!change || !live || live.metadata.uid !== change.before?.metadata.uid) return
    if (!change.desired) {
      await copyValues(run, change, live, change.hook?.manifest)
      return deleteAndWait(run.session, resource, live)
    }
    const sent = asSent(change.desired)
    const refusal = await dryRunAsNew(kube, resource, sent)
    if (refusal)
      throw new ShipstepError(
        `${describeObject(id)} was left as it is, since the new one would be refused: ${refusal.message}`,
        'Fix the cause, and run this again.',
      )
    const { uid, managedFields = [] } = live.metadata
    const replacement = await dryRunFirstValid(kube, resource, replacementsFor(change, live, sent))
    await copyValues(run, change, live, replacement)
    if (!replacement) return deleteAndWait(run.session, resource, live)

    const content = isServerSide(change.desired)
      ? pausedUntilHelmApplies(replacement, managedFields)
      : { replacement, managedFields }
    const recreation: Recreation = {
      resource,
      uid,
      ...content,
      children: await listWorkloadChildren(kube, id, live),
    }
    const copy = { namespace: id.namespace || stateNamespace, name: `shipstep-copy-${uid}` }
    // Write the ledger before the copy, so that the next run knows where to look if this one is killed.
    await run.journal.record({ type: 'recreation', copy, isUnderWay: true })
    await saveCopy(kube, copy, { recreation: gzipSync(JSON.stringify(recreation)).toString('base64') })
    await deleteAndWait(run.session, resource, live)
    await finishRecreation(run, copy)
  },
}

/** Copies the values that the recreation loses. The gate cannot, since it sees only what Helm does to the replacement. */
async function copyValues(
  { session, journal }: RemedyRun,
  change: Change,
  before: LiveObject,
  after: Manifest | undefined,
): Promise<void> {
  const release = unitOf(change)
  if (!isRelease(release)) return
  await new ValueCopier(session, journal, release).copy({ ...change, before, after }, change.before)
}

/** Puts the replacement in place if the old object has gone, and then deletes the copy. */
export async function finishRecreation(
  { session: { kube }, journal }: RemedyRun,
  copy: Required<Address>,
): Promise<void> {
  const saved = textAt(await readCopy(kube, copy), ['data', 'recreation'])
  const recreation = saved && (JSON.parse(gunzipSync(Buffer.from(saved, 'base64')).toString()) as Recreation)
  const isSafe = !recreation || (await createReplacement(kube, recreation))
  if (isSafe) await kube.delete(SECRETS, copy)
  await journal.record({ type: 'recreation', copy, isUnderWay: false })
  if (isSafe) return
  throw new ShipstepError(
    `Somebody else has created ${describeObject(idOf(recreation.replacement))} while it was being recreated, with other data`,
    `Its old data stays in Secret ${copy.namespace}/${copy.name}, as gzipped JSON under the key recreation. Put back what is needed, delete that copy, and run this again.`,
  )
}

/**
 * Creates the replacement once the old object has gone. Returns false if somebody else has created one without the
 * data.
 */
async function createReplacement(
  kube: KubeClient,
  { resource, uid, replacement, managedFields, children }: Recreation,
): Promise<boolean> {
  const id = idOf(replacement)
  const old = await kube.getMetadata(resource, id)
  if (old?.uid === uid && !old.deletionTimestamp) return true
  await awaitGone(kube, resource, id, uid)
  // Relabel the old workload's children, so that the new one adopts them and replaces them in an ordinary rollout.
  for (const name of children) {
    const metadata = { labels: adoptionLabels(replacement) }
    await unlessAbsent(
      kube.patch(childKindOf(id), { namespace: id.namespace, name }, { metadata }, REMEDY_MANAGER),
    )
  }
  await kube.create(resource, replacement).catch((error: unknown) => {
    // A conflict may be the replacement itself, from an attempt that was cut off.
    if (!hasStatus(error, 409)) throw error
  })
  if (!hasDataOf(await kube.get(resource, id), replacement)) return false
  // Whoever creates an object owns all its fields, so give them back to their old owners.
  await kube.patch(resource, id, {
    metadata: { managedFields: managedFields.length > 0 ? managedFields : [{}] },
  })
  return true
}

function hasDataOf(live: Manifest | undefined, replacement: Manifest): boolean {
  return ['data', 'binaryData'].every((map) =>
    Object.entries(replacement[map] ?? {}).every(([key, value]) =>
      isDeepStrictEqual(valueAt(live, [map, key]), value),
    ),
  )
}

async function dryRunFirstValid(
  kube: KubeClient,
  resource: Resource,
  candidates: Manifest[],
): Promise<Manifest | undefined> {
  for (const candidate of candidates) if (!(await dryRunAsNew(kube, resource, candidate))) return candidate
  return undefined
}

async function deleteAndWait(session: Session, resource: Resource, live: LiveObject): Promise<void> {
  const { kube } = session
  const [id, { uid }] = [idOf(live), live.metadata]
  const ownsData = async (): Promise<boolean> => {
    const finder = new DependentFinder(session, await kube.discover())
    return (await Promise.all([finder.readDependents(live), finder.readOwnedValues(live)])).flat().length > 0
  }
  await kube.delete(resource, id, {
    uid,
    orphan: isWorkload(id) || !isBuiltIn(id.group) || (await ownsData()),
  })
  await awaitGone(kube, resource, id, uid)
}

async function awaitGone(kube: KubeClient, resource: Resource, id: ObjectId, uid: string): Promise<void> {
  const isGone = async (): Promise<boolean> => (await kube.getMetadata(resource, id))?.uid !== uid
  if (await poll(isGone, { timeoutMs: DELETION_LIMIT_MS, signal: kube.signal })) return
  throw new TimedOutError(
    `${describeObject(id)} is still being deleted after ${formatDuration(DELETION_LIMIT_MS)}`,
    'Look at its finalizers, and run this again.',
  )
}

function childKindOf({ kind }: ObjectId): Resource {
  return kind === 'Deployment' ? REPLICA_SETS : PODS
}

async function listWorkloadChildren(kube: KubeClient, id: ObjectId, live: LiveObject): Promise<string[]> {
  if (!isWorkload(id)) return []
  const labelSelector = formatSelector(valueAt(live, ['spec', 'selector']) as LabelSelector)
  const selected = await listAll(kube, childKindOf(id), {
    namespace: id.namespace,
    labelSelector,
    metadataOnly: true,
  })
  return selected
    .filter(({ metadata }) => metadata.ownerReferences?.some(({ uid }) => uid === live.metadata.uid))
    .map(({ metadata }) => metadata.name)
}
