import { createHash } from 'node:crypto'
import { parseManifests } from '../../objects/manifests/parse.ts'
import type { LiveMetadata, LiveObject, Manifest, NamespacedName, ObjectId } from '../../objects/object.ts'
import { textAt } from '../../objects/value-at.ts'
import { ShipstepError } from '../../util/errors.ts'
import { lazy } from '../../util/lazy.ts'
import { hasStatus } from '../kube/api-error.ts'
import type { KubeClient } from '../kube/client.ts'
import { listAll } from '../kube/pages.ts'
import { type Address, CONFIG_MAPS, objectPath, type Resource, SECRETS } from '../kube/resource.ts'
import { type ChartValues, chartValuesOf } from './chart-values.ts'
import { withoutAmendments } from './record-edits.ts'
import {
  type ChartId,
  chartOf,
  crdFilesOf,
  decodeHelmRecord,
  digestsOfRecord,
  encodeHelmRecord,
  type HelmRecord,
  sourceTextsOf,
} from './record-format.ts'

/** What Helm has on record of a release. */
export interface History {
  /** Newest first. */
  revisions: Revision[]
  /** Only the newest revision can block a sync: a rollback leaves older pending ones behind. */
  latest: Revision
  /** The revision that Helm upgrades from. */
  current: Revision
}

export interface Revision {
  number: number
  status: string
  record: LiveMetadata
  storage: Resource
  /** It is fetched and parsed only when it is needed. */
  content: () => Promise<RevisionContent>
}

export interface RevisionContent {
  serverSide: boolean
  description: string
  chart: ChartId
  chartValues: ChartValues
  outputDigest: string
  substance: string
  /** Only somebody who may read the record can know it. */
  secretKey: string
  /** The values that it was given. */
  values: unknown
  templates: () => Manifest[]
  crds: () => Manifest[]
  hooks: () => Manifest[]
}

export function recordStorage({ HELM_DRIVER: driver }: NodeJS.ProcessEnv): Resource {
  if (!driver || /^secrets?$/.test(driver)) return SECRETS
  if (/^configmaps?$/.test(driver)) return CONFIG_MAPS
  throw new ShipstepError(
    `Helm's releases cannot be read with HELM_DRIVER=${driver}`,
    'Run helmfile yourself, between --phase pre and post.',
  )
}

/** Undefined if the release is not installed. */
export async function readHistory(
  kube: KubeClient,
  storage: Resource,
  { name, namespace }: NamespacedName,
): Promise<History | undefined> {
  const labelSelector = `owner=helm,name=${name}`
  const revisions = (await listAll(kube, storage, { namespace, labelSelector, metadataOnly: true }))
    .map(({ metadata: record }) => ({
      number: Number(record.labels?.version),
      status: record.labels?.status ?? '',
      record,
      storage,
      content: lazy(async () => contentOf(await readRecord(kube, storage, record))),
    }))
    .sort((one, other) => other.number - one.number)
  const [latest] = revisions
  if (!latest || latest.status === 'uninstalled') return undefined
  return { revisions, latest, current: revisions.find(({ status }) => status === 'deployed') ?? latest }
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
  const data = { release: encodeHelmRecord({ ...record, manifest }, storage) }
  // With `update`, which Helm needs on its records anyway.
  await kube
    .request({ method: 'PUT', path: objectPath(storage, address), body: { ...stored, data } })
    .catch(async (error: unknown) => {
      // A conflict may come from our own write, if its reply was lost.
      if (!hasStatus(error, 409) || (await readRecord(kube, storage, address)).record.manifest !== manifest)
        throw error
    })
}

/** They are large and seldom needed, so a revision's `content` does not keep them. Helm may have pruned it since. */
export async function readSourceTexts(kube: KubeClient, { storage, record }: Revision): Promise<string[]> {
  const stored = textAt(await kube.get(storage, record), ['data', 'release'])
  const decoded = stored && decodeHelmRecord(stored, storage)
  return decoded ? sourceTextsOf(decoded) : []
}

/** The object as each of these revisions has it, as a template or as a hook. */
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

async function readRecord(
  kube: KubeClient,
  storage: Resource,
  address: Address,
): Promise<{ stored: LiveObject; record: HelmRecord }> {
  const stored = await kube.get(storage, address)
  const record = decodeHelmRecord(textAt(stored, ['data', 'release']) ?? '', storage)
  if (stored && record) return { stored, record }
  throw new ShipstepError(
    `Helm's record ${address.namespace}/${address.name} cannot be read`,
    'Check the release with `helm history`.',
  )
}

function contentOf({ stored, record }: { stored: LiveObject; record: HelmRecord }): RevisionContent {
  // What cannot be parsed counts as never applied by Helm, so its fields are kept and not pruned.
  const parse = (texts: string[]): (() => Manifest[]) =>
    lazy(() => texts.flatMap((text) => parseManifests(text, '').manifests.map(({ manifest }) => manifest)))
  return {
    serverSide: record.apply_method === 'ssa',
    description: record.info?.description ?? '',
    chart: chartOf(record),
    chartValues: chartValuesOf(record),
    ...digestsOfRecord(record),
    secretKey: createHash('sha256')
      .update(textAt(stored, ['data', 'release']) ?? '')
      .digest('hex'),
    values: record.config,
    templates: parse([withoutAmendments(record.manifest)]),
    crds: parse(crdFilesOf(record).map(({ text }) => text)),
    hooks: parse((record.hooks ?? []).map(({ manifest }) => manifest)),
  }
}
