import pLimit from 'p-limit'
import { ApiError, orApiError, unlessForbidden, withErrorSubject } from '../clients/kube/api-error.ts'
import type { KubeClient } from '../clients/kube/client.ts'
import type { Discovery } from '../clients/kube/discovery.ts'
import { listPages } from '../clients/kube/pages.ts'
import { isAddressable, qualifiedName } from '../clients/kube/resource.ts'
import { asKind, CRDS, isCrd, isKind, isSecret, PODS, type Resource } from '../objects/kinds.ts'
import {
  describeObject,
  kindKeyOf,
  type LiveObject,
  type Manifest,
  type ObjectId,
} from '../objects/object.ts'
import { valueAt } from '../objects/value-at.ts'
import {
  type ClusterQueries,
  MOST_FOUND,
  type PendingQueries,
  type PodAdmission,
} from './diff/cluster-queries.ts'
import { isInconclusive, isRejection } from './diff/refusal.ts'

export interface QueryContext {
  kube: KubeClient
  discovery: Discovery
  readConcurrency: number
  /** False where the plan may send no dry run. */
  triesPods: boolean
}

// Few lists run at once, since each holds two pages in memory.
const LISTS_AT_ONCE = 8

/**
 * Answers the rules' queries from the cluster. A query that the user may not make stays unanswered, and is recorded as
 * forbidden.
 */
export async function answerQueries(
  context: QueryContext,
  queries: ClusterQueries,
  { objects, searches, pods }: PendingQueries,
): Promise<void> {
  const { kube, discovery, readConcurrency, triesPods } = context
  const limit = pLimit(readConcurrency)
  const lists = new Map<string, PendingQueries['searches']>()
  for (const query of searches) {
    const { kind, namespace, labelSelector } = query.subject
    const key = [kindKeyOf(kind), namespace, labelSelector].join(' ')
    lists.set(key, [...(lists.get(key) ?? []), query])
  }
  await Promise.all([
    limit.map(objects, async (query) => {
      query.answer = await withErrorSubject(
        describeObject(query.subject),
        readObject(context, queries, query.subject),
      )
    }),
    pLimit(LISTS_AT_ONCE).map([...lists.values()], async (pending) => {
      const [resource] = pending[0] ? discovery.versionsOf(pending[0].subject.kind) : []
      const found = resource ? await unlessForbidden(listMatches(kube, resource, pending)) : []
      if (resource && !found) queries.forbidden.add(`list ${qualifiedName(resource)}`)
      else for (const [index, query] of pending.entries()) query.answer = found?.[index] ?? []
    }),
    limit.map(triesPods ? pods : [], async (query) => {
      query.answer = await dryRunPod(kube, queries, query.subject)
    }),
  ])
}

async function readObject(
  { kube, discovery }: QueryContext,
  queries: ClusterQueries,
  id: ObjectId,
): Promise<LiveObject | null | undefined> {
  const [resource] = discovery.versionsOf(id)
  if (!resource || !isAddressable(resource, id)) return null
  const object = await unlessForbidden(kube.get(resource, id).then((it) => it ?? null))
  if (object === undefined) queries.forbidden.add(`get ${qualifiedName(resource)}`)
  return object && isSecret(id) ? withKeysOnly(object) : object
}

function withKeysOnly({ data, ...secret }: LiveObject): LiveObject {
  const keys = Object.keys(data ?? {}).map((key) => [key, ''])
  return { ...secret, metadata: { ...secret.metadata, annotations: {} }, data: Object.fromEntries(keys) }
}

/** Answers all the searches of one kind in one namespace with a single list. */
async function listMatches(
  kube: KubeClient,
  resource: Resource,
  pending: PendingQueries['searches'],
): Promise<LiveObject[][]> {
  const { namespace, labelSelector } = pending[0]?.subject ?? {}
  const metadataOnly = isKind(resource, CRDS, PODS)
  const found = pending.map((): LiveObject[] => [])
  for await (const items of listPages<LiveObject>(kube, resource, {
    namespace,
    labelSelector,
    metadataOnly,
  })) {
    const page = isCrd(resource)
      ? await readConvertingCrds(kube, items)
      : items.map((it) => asKind(resource, it))
    const staying = page.filter(({ metadata }) => !metadata.deletionTimestamp)
    for (const [index, { subject }] of pending.entries())
      found[index] = [...(found[index] ?? []), ...staying.filter(subject.matches)].slice(0, MOST_FOUND)
    if (found.every(({ length }) => length === MOST_FOUND)) break
  }
  return found
}

/** Fetches the full CRDs that have a conversion webhook. CRDs are large, and their managedFields show which those are. */
async function readConvertingCrds(kube: KubeClient, crds: LiveObject[]): Promise<LiveObject[]> {
  const converting = crds.filter(({ metadata }) =>
    metadata.managedFields?.some(({ fieldsV1 }) =>
      valueAt(fieldsV1, ['f:spec', 'f:conversion', 'f:webhook']),
    ),
  )
  const whole = await pLimit(1).map(converting, ({ metadata }) => kube.get(CRDS, metadata))
  return whole.filter((crd) => crd !== undefined)
}

async function dryRunPod(
  kube: KubeClient,
  queries: ClusterQueries,
  pod: Manifest,
): Promise<PodAdmission | undefined> {
  const warnings: string[] = []
  const result = await orApiError(kube.collectingWarnings(warnings).dryRunCreate(PODS, pod, 'Ignore'))
  if (!(result instanceof ApiError)) return { warnings }
  // Remove the Pod's random name, so that two refusals can be compared.
  const refusal = result.message.replace(/^(pods|Pod) "[^"]*" is (forbidden|invalid): | \(HTTP \d+\)$/g, '')
  if (/cannot create resource "pods"/.test(refusal)) queries.forbidden.add('create pods')
  else if (isRejection(result) && !isInconclusive(result) && !refusal.startsWith('status unknown'))
    return { refusal, warnings }
  // A missing namespace is not recorded, since the plan already reports the objects that wait for it.
  else if (!/^namespaces "[^"]*" not found/.test(refusal)) queries.undecided.add(refusal)
  return undefined
}
