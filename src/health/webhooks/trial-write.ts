import { ApiError, orApiError } from '../../clients/kube/api-error.ts'
import { type KubeClient, PATCH_TYPES } from '../../clients/kube/client.ts'
import type { Discovery } from '../../clients/kube/discovery.ts'
import { readFirstPage } from '../../clients/kube/pages.ts'
import { collectionPath, objectPath } from '../../clients/kube/resource.ts'
import type { Request } from '../../clients/kube/transport.ts'
import { isKind, isSecret, NAMESPACES, type Resource } from '../../objects/kinds.ts'
import { formatSelector, labelsMatching } from '../../objects/labels.ts'
import type { LiveObject } from '../../objects/object.ts'
import { hasRuleFor, type Webhook } from '../../objects/webhook.ts'
import { SMALLEST_OBJECTS } from './smallest-objects.ts'

const KINDS_TRIED = 3
const SAMPLES = 20
const DRY_RUN = { dryRun: 'All' }

/**
 * Returns dry runs that the webhook's rules and selectors match, the likeliest to reach it first. `home` is the
 * namespace that is preferred, since the user may write there.
 */
export async function readTrialWrites(
  kube: KubeClient,
  discovery: Discovery,
  webhook: Webhook,
  home: string,
): Promise<Request[]> {
  const matches = (
    { group, apiVersion, plural: resource, namespaced }: Resource,
    operation: string,
  ): boolean => {
    const [version, scope] = [apiVersion.split('/').at(-1), namespaced ? 'Namespaced' : 'Cluster'] as const
    return hasRuleFor(webhook, { group, version, resource, scope, operation })
  }
  const rank = ({ kind }: Resource): number => Object.keys(SMALLEST_OBJECTS).reverse().indexOf(kind)
  const resources = discovery
    .patchable()
    .flatMap(
      (kind) => discovery.versionsOf(kind).find((it) => matches(it, 'CREATE') || matches(it, 'UPDATE')) ?? [],
    )
    .sort((one, other) => rank(other) - rank(one))
    .slice(0, KINDS_TRIED)
  if (resources.length === 0) return []
  const namespaces = await readNamespaces(kube, webhook, home)
  const writes = resources.map(async (resource) => {
    const [creates, updates] = [matches(resource, 'CREATE'), matches(resource, 'UPDATE')]
    const smallest = SMALLEST_OBJECTS[resource.kind]
    const sample = smallest && creates ? undefined : await readSample(kube, resource, webhook, namespaces)
    if (sample && updates) return [emptyUpdate(resource, sample)]
    const namespace = sample?.metadata.namespace ?? namespaces[0]
    // The server validates an object before it calls a validating webhook, so an existing one is the best model.
    const content = smallest ?? { spec: sample?.spec }
    return creates && (namespace || !resource.namespaced)
      ? [creation(resource, webhook, namespace, content)]
      : []
  })
  return (await Promise.all(writes)).flat()
}

async function readNamespaces(
  kube: KubeClient,
  { namespaceSelector = {} }: Webhook,
  home: string,
): Promise<string[]> {
  const labelSelector = formatSelector(namespaceSelector)
  const options = { labelSelector, fieldSelector: 'status.phase=Active', metadataOnly: true }
  const page = await orApiError(readFirstPage(kube, NAMESPACES, options, 500))
  if (page instanceof ApiError) return labelSelector ? [] : [home]
  const names = page.items.map(({ metadata }) => metadata.name)
  return names.sort((one, other) => Number(other === home) - Number(one === home))
}

/** Finds an existing object that the webhook's selectors match. No Secret is read, or shown to a webhook. */
async function readSample(
  kube: KubeClient,
  resource: Resource,
  { objectSelector = {}, namespaceSelector = {} }: Webhook,
  namespaces: string[],
): Promise<LiveObject | undefined> {
  if (isSecret(resource)) return undefined
  const placeOf = ({ metadata }: LiveObject): string | undefined =>
    isKind(resource, NAMESPACES) ? metadata.name : metadata.namespace
  const isMatched = (it: LiveObject): boolean =>
    !it.metadata.deletionTimestamp &&
    (!formatSelector(namespaceSelector) || namespaces.includes(placeOf(it) ?? namespaces[0] ?? ''))
  for (const namespace of resource.namespaced ? [...namespaces.slice(0, 1), undefined] : [undefined]) {
    const options = { namespace, labelSelector: formatSelector(objectSelector) }
    const page = await orApiError(readFirstPage<LiveObject>(kube, resource, options, SAMPLES))
    const sample = page instanceof ApiError ? undefined : page.items.find(isMatched)
    if (sample) return sample
  }
  return undefined
}

function emptyUpdate(resource: Resource, { metadata }: LiveObject): Request {
  const path = objectPath(resource, metadata)
  return { method: 'PATCH', path, query: DRY_RUN, body: {}, contentType: PATCH_TYPES.merge }
}

function creation(
  resource: Resource,
  webhook: Webhook,
  namespace: string | undefined,
  content: object,
): Request {
  const { apiVersion, kind } = resource
  const selectors = [webhook.objectSelector, isKind(resource, NAMESPACES) ? webhook.namespaceSelector : {}]
  const labels = Object.assign({}, ...selectors.map((it = {}) => labelsMatching(it)))
  const body = { apiVersion, kind, metadata: { name: 'shipstep-dry-run', labels }, ...content }
  return { method: 'POST', path: collectionPath(resource, namespace), query: DRY_RUN, body }
}
