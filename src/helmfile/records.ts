import { gunzipSync } from 'node:zlib'
import { z } from 'zod'
import { ShipstepError } from '../errors.ts'
import type { KubeClient } from '../kube/client.ts'
import { listAll } from '../kube/pages.ts'
import { CONFIG_MAPS, type Resource, SECRETS } from '../kube/resource.ts'
import { lazy } from '../lazy.ts'
import { parseManifests } from '../manifests/parse.ts'
import type { LiveMetadata, Manifest } from '../objects/object.ts'
import type { Release } from './state.ts'

/** What Helm has on record of a release. */
export interface History {
  /** The newest revision. Only it can block a sync: a rollback leaves older pending ones behind. */
  latest: { status: string; record: LiveMetadata; storage: Resource }
  /** The revision that Helm upgrades from. It is fetched and parsed only when it is needed. */
  current: () => Promise<Revision>
}

interface Revision {
  serverSide: boolean
  templates: () => Manifest[]
  /** The templates and `crds/`. */
  manifests: () => Manifest[]
}

const recordSchema = z.object({
  manifest: z.string().default(''),
  apply_method: z.string().optional(),
  chart: z.object({ files: z.array(z.object({ name: z.string(), data: z.string().nullable() })).nullish() }),
})

export function recordStorage({ HELM_DRIVER: driver }: NodeJS.ProcessEnv): Resource {
  if (!driver || /^secrets?$/.test(driver)) return SECRETS
  if (/^configmaps?$/.test(driver)) return CONFIG_MAPS
  throw new ShipstepError(
    `Helm's releases cannot be read with HELM_DRIVER=${driver}`,
    'Run helmfile yourself, between --phase pre and post.',
  )
}

/** Undefined if the sync will be a first install. */
export async function readHistory(
  kube: KubeClient,
  storage: Resource,
  { name, namespace }: Release,
): Promise<History | undefined> {
  const labelSelector = `owner=helm,name=${name}`
  const revisions = (await listAll(kube, storage, { namespace, labelSelector, metadataOnly: true }))
    .map(({ metadata }) => metadata)
    .sort((one, other) => Number(other.labels?.version) - Number(one.labels?.version))
  const [latest] = revisions
  const status = latest?.labels?.status ?? ''
  if (!latest || status === 'uninstalled') return undefined
  const current = revisions.find(({ labels }) => labels?.status === 'deployed') ?? latest
  return {
    latest: { status, record: latest, storage },
    current: lazy(() => readRecord(kube, storage, current)),
  }
}

async function readRecord(kube: KubeClient, storage: Resource, address: LiveMetadata): Promise<Revision> {
  const stored = await kube.get<{ data?: { release?: string } }>(storage, address)
  const record = decode(stored?.data?.release ?? '', storage)
  if (!record) {
    throw new ShipstepError(
      `Helm's record ${address.namespace}/${address.name} cannot be read`,
      'Check the release with `helm history`.',
    )
  }
  const crds = (record.chart.files ?? []).filter(({ name }) => name.startsWith('crds/'))
  const crdTexts = crds.map(({ data }) => Buffer.from(data ?? '', 'base64').toString())
  // What cannot be parsed counts as never applied by Helm, so its fields are kept and not pruned.
  const parse = (text: string): Manifest[] =>
    parseManifests(text, address.name).manifests.map(({ manifest }) => manifest)
  const templates = lazy(() => parse(record.manifest))
  const manifests = lazy(() => [...templates(), ...crdTexts.flatMap(parse)])
  return { serverSide: record.apply_method === 'ssa', templates, manifests }
}

function decode(value: string, storage: Resource): z.infer<typeof recordSchema> | undefined {
  try {
    const base64 = storage === SECRETS ? Buffer.from(value, 'base64').toString() : value
    return recordSchema.parse(JSON.parse(gunzipSync(Buffer.from(base64, 'base64')).toString()))
  } catch {
    // The parser's own message would quote the release's values.
    return undefined
  }
}
