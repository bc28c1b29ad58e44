import pLimit from 'p-limit'
import { KubeClient } from '../src/clients/kube/client.ts'
import { ensureNamespace } from '../src/clients/kube/namespaces.ts'
import { pinContext } from '../src/clients/kube/pin.ts'
import { collectionPath } from '../src/clients/kube/resource.ts'
import { Transport } from '../src/clients/kube/transport.ts'
import type { TestCluster } from '../src/commands/sandbox/cluster.ts'
import { KUBECTL_CLIENT_SIDE } from '../src/objects/fields/managers.ts'
import { CONFIG_MAPS, CRDS } from '../src/objects/kinds.ts'
import { LAST_APPLIED, type Manifest } from '../src/objects/object.ts'

const NAMESPACES = 50

let state = 620
function random(): number {
  state = (Math.imul(state, 1664525) + 1013904223) >>> 0
  return state / 2 ** 32
}
const between = (low: number, high: number): number => Math.floor(low + random() * (high - low))
/** Favours the start of the list, as real text favours its common words. */
const pick = (list: string[]): string => list[Math.floor(list.length ** random()) - 1] ?? ''
const WORDS = Array.from({ length: 3000 }, () =>
  String.fromCharCode(...Array.from({ length: between(2, 11) }, () => between(97, 123))),
)
const PHRASES = Array.from({ length: 3000 }, () =>
  Array.from({ length: between(2, 7) }, () => pick(WORDS)).join(' '),
)

/** Text that gzip shrinks several times, like prose and configuration. */
export function text(length: number): string {
  let result = ''
  while (result.length < length) result += `${pick(PHRASES)}, `
  return result.slice(0, length)
}

export interface Seed {
  manifest: Manifest
  hasLastApplied: boolean
}

export function configMap(index: number, bytes: number, hasLastApplied: boolean, labels = {}): Seed {
  const metadata = { namespace: `bench-${index % NAMESPACES}`, name: `cm-${index}`, labels }
  return {
    manifest: { apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { text: text(bytes) } },
    hasLastApplied,
  }
}

/** Seven in ten have last-applied, with a median of 2 KB. */
export const small = (index: number): Seed =>
  configMap(index, Math.round(1850 * 4 ** (random() * 2 - 1)), random() < 0.7)
export const large = (index: number): Seed =>
  configMap(index, between(100_000, 240_000), true, { size: 'large' })

/** Of every 50, one is large, and one has 500 KB of data and no last-applied. */
export function mixed(index: number): Seed {
  const slot = Math.floor(index / NAMESPACES) % 50
  if (slot === 0) return large(index)
  return slot === 25 ? configMap(index, 500_000, false) : small(index)
}

export function crd(index: number): Seed {
  const fields = Array.from({ length: between(400, 950) }, (_, field) => [
    `field${field}`,
    { type: 'string', description: text(200) },
  ])
  const openAPIV3Schema = { type: 'object', properties: Object.fromEntries(fields) }
  const spec = {
    group: 'bench.example.com',
    scope: 'Namespaced',
    names: { kind: `Kind${index}`, plural: `kind${index}s` },
    versions: [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema } }],
  }
  const metadata = { name: `kind${index}s.bench.example.com` }
  return { manifest: { apiVersion: CRDS.apiVersion, kind: CRDS.kind, metadata, spec }, hasLastApplied: true }
}

export function range(from: number, to: number): number[] {
  return Array.from({ length: to - from }, (_, offset) => from + offset)
}

export async function clientFor({ kubeconfig }: TestCluster): Promise<KubeClient> {
  return new KubeClient(new Transport(await pinContext({ kubeconfig }, {}), {}, 60_000), {
    async untilMayWrite() {},
  })
}

/** Creates the objects as `kubectl apply` would leave them, but faster. */
export async function seed(
  cluster: TestCluster,
  indexes: number[],
  make: (index: number) => Seed,
): Promise<void> {
  console.error(`  seeding ${indexes.length} objects`)
  const kube = await clientFor(cluster)
  for (const index of range(0, NAMESPACES)) await ensureNamespace(kube, `bench-${index}`)
  await pLimit(8).map(indexes, async (index) => {
    const { manifest, hasLastApplied } = make(index)
    const annotations = hasLastApplied ? { [LAST_APPLIED]: JSON.stringify(manifest) } : undefined
    await kube.request({
      method: 'POST',
      path: collectionPath(manifest.kind === CRDS.kind ? CRDS : CONFIG_MAPS, manifest.metadata.namespace),
      query: { fieldManager: hasLastApplied ? KUBECTL_CLIENT_SIDE : 'bench' },
      body: { ...manifest, metadata: { ...manifest.metadata, annotations } },
      accept: 'application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1',
    })
  })
}
