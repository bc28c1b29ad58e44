import { createHash } from 'node:crypto'
import { CONFIG_MAPS, type Resource, SECRETS } from '../../objects/kinds.ts'
import { parseValidManifests } from '../../objects/manifests/parse.ts'
import type { LiveMetadata, LiveObject, Manifest, NamespacedName, ObjectId } from '../../objects/object.ts'
import { textAt } from '../../objects/value-at.ts'
import { ShipstepError } from '../../util/errors.ts'
import { lazy } from '../../util/lazy.ts'
import { hasStatus } from '../kube/api-error.ts'
import type { KubeClient } from '../kube/client.ts'
import { listAll, listFlatMap } from '../kube/pages.ts'
import { type Address, collectionPath, objectPath } from '../kube/resource.ts'
import { withoutAmendments } from './record-edits.ts'
import {
  type ChartId,
  chartOf,
  crdFilesOf,
  decodeHelmRecord,
  encodeHelmRecord,
  type HelmRecord,
  hashRecord,
  outlineOf,
  sourceTextsOf,
} from './record-format.ts'

/** What Helm has on record of a release. */
export interface ReleaseHistory {
  /** The stored revisions, newest first. */
  revisions: Revision[]
  /** The newest revision. Only this one can block a sync, since a rollback leaves older pending ones behind. */
  latest: Revision
  /** The revision that Helm upgrades from. */
  current: Revision
}

export interface Revision {
  number: number
  status: string
  /** The id of shipstep's run that made the revision, if one did. */
  runId?: string
  record: LiveMetadata
  storage: Resource
  /** Reads and parses the revision's record, the first time that it is called. */
  content: () => Promise<RevisionContent>
}

export interface RevisionContent {
  serverSide: boolean
  description: string
  chart: ChartId
  renderHash: string
  contentHash: string
  /** A hash of the stored record. It serves as an HMAC key, since only somebody who may read the record can know it. */
  hmacKey: string
  /** The values that the user supplied. */
  values: unknown
  /** The record without its manifests, notes and chart files. */
  outline: HelmRecord
  templates: () => Manifest[]
  crds: () => Manifest[]
  hooks: () => Manifest[]
}

/** Helm's storage driver, in one of its spellings. */
export function driverOf({ HELM_DRIVER: driver }: NodeJS.ProcessEnv): string {
  return driver?.replace(/^(secret|configmap)s$/, '$1') || 'secret'
}

function storageOf(env: NodeJS.ProcessEnv): Resource | undefined {
  return [SECRETS, CONFIG_MAPS].find(({ kind }) => kind.toLowerCase() === driverOf(env))
}

export function recordStorage(env: NodeJS.ProcessEnv): Resource {
  const storage = storageOf(env)
  if (storage) return storage
  throw new ShipstepError(
    `Helm's releases cannot be read with HELM_DRIVER=${env.HELM_DRIVER}`,
    'Run helmfile yourself, between --phase pre and post.',
  )
}

const RUN_MANAGER = 'shipstep/'

/**
 * The field manager under which a run creates Helm's records. The API server thus notes who made a revision in the
 * very write that makes it, where no kill can lose that, and no later revision inherits it.
 */
export function recordManagerOf(runId: string): string {
  return `${RUN_MANAGER}${runId}`
}

function runThatMade({ managedFields = [] }: LiveMetadata): string | undefined {
  return managedFields
    .find(({ manager }) => manager?.startsWith(RUN_MANAGER))
    ?.manager?.slice(RUN_MANAGER.length)
}

function isUnfinished({ labels }: LiveMetadata): boolean {
  return /^(pending-|uninstalling)/.test(labels?.status ?? '')
}

/** Reads a release's revisions, or returns undefined if the release is not installed. */
export async function readHistory(
  ...args: Parameters<typeof listRevisions>
): Promise<ReleaseHistory | undefined> {
  const revisions = await listRevisions(...args)
  const [latest] = revisions
  if (!latest || latest.status === 'uninstalled') return undefined
  return { revisions, latest, current: revisions.find(({ status }) => status === 'deployed') ?? latest }
}

/**
 * Lists a release's revisions, newest first, even if it was uninstalled with --keep-history. The `abandoned` ones, by uid,
 * are given as failed, which they will be before anything else happens.
 */
export async function listRevisions(
  kube: KubeClient,
  storage: Resource,
  { name, namespace }: NamespacedName,
  abandoned?: Set<string>,
): Promise<Revision[]> {
  const labelSelector = `owner=helm,name=${name}`
  return (await listAll(kube, storage, { namespace, labelSelector, metadataOnly: true }))
    .map(({ metadata: record }) => ({
      number: Number(record.labels?.version),
      status: abandoned?.has(record.uid) && isUnfinished(record) ? 'failed' : (record.labels?.status ?? ''),
      runId: runThatMade(record),
      record,
      storage,
      content: lazy(async () => parseRevision(await readRecord(kube, storage, record))),
    }))
    .sort((one, other) => other.number - one.number)
}

/** Changes the manifest of a stored revision. `beforeWrite` gets the record as it was, if there is a change. */
export async function rewriteRecord(
  kube: KubeClient,
  { storage, record: address }: Revision,
  edit: (manifest: string) => string,
  beforeWrite?: (stored: LiveObject) => Promise<void>,
): Promise<void> {
  const { stored, record } = await readRecord(kube, storage, address)
  const manifest = edit(record.manifest)
  if (manifest === record.manifest) return
  await beforeWrite?.(stored)
  await replaceRecord(kube, storage, stored, { ...record, manifest })
}

/** Marks an unfinished revision as failed, as its Helm would have done had it lived. */
export async function markFailed(
  kube: KubeClient,
  { storage, record: address }: Revision,
  description: string,
): Promise<void> {
  const { stored, record } = await readRecord(kube, storage, address)
  const { metadata } = stored
  if (metadata.uid !== address.uid || !isUnfinished(metadata)) return
  const labels = { ...metadata.labels, status: 'failed' }
  const info = { ...record.info, status: 'failed', description }
  await replaceRecord(kube, storage, { ...stored, metadata: { ...metadata, labels } }, { ...record, info })
}

async function replaceRecord(
  kube: KubeClient,
  storage: Resource,
  stored: LiveObject,
  record: HelmRecord,
): Promise<void> {
  const data = { release: encodeHelmRecord(record, storage) }
  // A PUT needs only the `update` permission, which Helm needs on its records anyway.
  await kube
    .request({ method: 'PUT', path: objectPath(storage, stored.metadata), body: { ...stored, data } })
    .catch(async (error: unknown) => {
      // A conflict may come from our own write, if its reply was lost.
      if (
        !hasStatus(error, 409) ||
        textAt(await kube.get(storage, stored.metadata), ['data', 'release']) !== data.release
      )
        throw error
    })
}

/** Reads a revision as the data of a Secret, from which `revisionInCopy` and `restoreRecord` can take it. */
export async function readStoredRecord(
  kube: KubeClient,
  { storage, record: address }: Revision,
): Promise<Record<string, string>> {
  const { stored, record } = await readRecord(kube, storage, address)
  const labels = Buffer.from(JSON.stringify(stored.metadata.labels)).toString('base64')
  return { release: encodeHelmRecord(record, SECRETS), labels }
}

export function revisionInCopy(stored: LiveObject): Revision {
  const record = requireRecord(stored, SECRETS, stored.metadata)
  const content = lazy(async () => parseRevision({ stored, record }))
  return {
    number: Number(record.version),
    status: 'uninstalled',
    record: stored.metadata,
    storage: SECRETS,
    content,
  }
}

/** Gives Helm a copied revision back under this number, as that of an uninstalled release, which `helm rollback` can then install. */
export async function restoreRecord(
  kube: KubeClient,
  storage: Resource,
  copy: Revision,
  { number, runId }: { number: number; runId: string },
): Promise<void> {
  const { stored, record } = await readRecord(kube, SECRETS, copy.record)
  const labels = JSON.parse(
    Buffer.from(textAt(stored, ['data', 'labels']) ?? '', 'base64').toString(),
  ) as object
  const { namespace } = copy.record
  const { status } = copy
  await kube
    .request({
      method: 'POST',
      path: collectionPath(storage, namespace),
      query: { fieldManager: recordManagerOf(runId) },
      body: {
        metadata: {
          namespace,
          name: `sh.helm.release.v1.${record.name}.v${number}`,
          labels: { ...labels, status, version: String(number) },
        },
        ...(storage === SECRETS && { type: 'helm.sh/release.v1' }),
        data: {
          release: encodeHelmRecord(
            { ...record, version: number, info: { ...record.info, status } },
            storage,
          ),
        },
      },
    })
    .catch((error: unknown) => {
      // An attempt that was cut off may have put it there.
      if (!hasStatus(error, 409)) throw error
    })
}

/**
 * Reads a revision's values and chart files, which are too large for `content` to keep. A record that Helm has pruned
 * gives none.
 */
export async function readSourceTexts(kube: KubeClient, { storage, record }: Revision): Promise<string[]> {
  const stored = textAt(await kube.get(storage, record), ['data', 'release'])
  const decoded = stored && decodeHelmRecord(stored, storage)
  return decoded ? sourceTextsOf(decoded) : []
}

/** Reads the object's manifest from each of these revisions, whether it is a template or a hook there. */
export async function readRecordedStates(
  revisions: Revision[],
  { kind, namespace, name }: ObjectId,
): Promise<Manifest[]> {
  const ofRevision = async ({ content, record }: Revision): Promise<Manifest[]> => {
    const { templates, hooks } = await content()
    return [...templates(), ...hooks()].filter(
      (it) =>
        it.kind === kind &&
        it.metadata.name === name &&
        (it.metadata.namespace || record.namespace) === namespace,
    )
  }
  return (await Promise.all(revisions.map(ofRevision))).flat()
}

export async function readWholeRecord(kube: KubeClient, { storage, record }: Revision): Promise<HelmRecord> {
  return (await readRecord(kube, storage, record)).record
}

async function readRecord(
  kube: KubeClient,
  storage: Resource,
  address: Address,
): Promise<{ stored: LiveObject; record: HelmRecord }> {
  const stored = await kube.get(storage, address)
  const record = requireRecord(stored, storage, address)
  return { stored: stored as LiveObject, record }
}

function requireRecord(stored: LiveObject | undefined, storage: Resource, address: Address): HelmRecord {
  const record = decodeHelmRecord(textAt(stored, ['data', 'release']) ?? '', storage)
  if (record) return record
  throw new ShipstepError(
    `Helm's record ${address.namespace}/${address.name} cannot be read`,
    'Check the release with `helm history`.',
  )
}

function parseRevision({ stored, record }: { stored: LiveObject; record: HelmRecord }): RevisionContent {
  // A document that cannot be parsed counts as never applied by Helm, so its fields are kept and not pruned.
  const parse = (texts: string[]): (() => Manifest[]) =>
    lazy(() =>
      texts.flatMap((text) => parseValidManifests(text, '').manifests.map(({ manifest }) => manifest)),
    )
  return {
    serverSide: record.apply_method === 'ssa',
    description: record.info?.description ?? '',
    chart: chartOf(record),
    ...hashRecord(record),
    hmacKey: createHash('sha256')
      .update(textAt(stored, ['data', 'release']) ?? '')
      .digest('hex'),
    values: record.config,
    outline: outlineOf(record),
    templates: parse([withoutAmendments(record.manifest)]),
    crds: parse(crdFilesOf(record).map(({ text }) => text)),
    hooks: parse((record.hooks ?? []).map(({ manifest }) => manifest)),
  }
}

/** Lists the newest revision number of each release in the cluster, by `namespace/name`. */
export async function listInstalled(
  kube: KubeClient,
  env: NodeJS.ProcessEnv,
): Promise<Record<string, number>> {
  const storage = storageOf(env)
  if (!storage) return {}
  const labelSelector = 'owner=helm,status in (deployed,failed)'
  const revisions = await listFlatMap(
    kube,
    storage,
    { labelSelector, metadataOnly: true },
    ({ metadata }: LiveObject): [string, number][] => [
      [`${metadata.namespace}/${metadata.labels?.name}`, Number(metadata.labels?.version)],
    ],
  )
  return Object.fromEntries(revisions.sort(([, one], [, other]) => one - other))
}
