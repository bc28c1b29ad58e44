import pLimit from 'p-limit'
import { ApiError, orApiError, unlessForbidden, withErrorSubject } from '../../../clients/kube/api-error.ts'
import type { KubeClient } from '../../../clients/kube/client.ts'
import type { Discovery } from '../../../clients/kube/discovery.ts'
import { listPages } from '../../../clients/kube/pages.ts'
import { isAddressable, qualifiedName } from '../../../clients/kube/resource.ts'
import { CRDS, isCrd, isSecret, PODS, type Resource } from '../../../objects/kinds.ts'
import {
  describeObject,
  kindKeyOf,
  type LiveObject,
  type Manifest,
  type ObjectId,
} from '../../../objects/object.ts'
import { valueAt } from '../../../objects/value-at.ts'
import { isInconclusive, isRejection } from '../../diff/refusal.ts'
import type { Admission, Questions, Survey } from './survey.ts'

export interface Respondent {
  kube: KubeClient
  discovery: Discovery
  concurrency: number
  /** False where the plan may send no dry run. */
  triesPods: boolean
}

// No rule needs more to make its point, and memory stays flat however many objects match.
const MOST_FOUND = 200
// Each holds two pages in memory.
const LISTS_AT_ONCE = 2

/** Answers a survey's questions from the cluster. What it may not read stays unanswered, and is noted. */
export async function answer(
  respondent: Respondent,
  survey: Survey,
  { objects, searches, pods }: Questions,
): Promise<void> {
  const { kube, discovery, concurrency, triesPods } = respondent
  const limit = pLimit(concurrency)
  const lists = new Map<string, Questions['searches']>()
  for (const question of searches) {
    const { kind, namespace, labelSelector } = question.subject
    const key = [kindKeyOf(kind), namespace, labelSelector].join(' ')
    lists.set(key, [...(lists.get(key) ?? []), question])
  }
  await Promise.all([
    limit.map(objects, async (question) => {
      question.answer = await withErrorSubject(
        describeObject(question.subject),
        read(respondent, survey, question.subject),
      )
    }),
    pLimit(LISTS_AT_ONCE).map([...lists.values()], async (questions) => {
      const [resource] = questions[0] ? discovery.versionsOf(questions[0].subject.kind) : []
      const found = resource ? await unlessForbidden(search(kube, resource, questions)) : []
      if (resource && !found) survey.forbidden.add(`list ${qualifiedName(resource)}`)
      else for (const [index, question] of questions.entries()) question.answer = found?.[index] ?? []
    }),
    limit.map(triesPods ? pods : [], async (question) => {
      question.answer = await admit(kube, survey, question.subject)
    }),
  ])
}

async function read(
  { kube, discovery }: Respondent,
  survey: Survey,
  id: ObjectId,
): Promise<LiveObject | null | undefined> {
  const [resource] = discovery.versionsOf(id)
  if (!resource || !isAddressable(resource, id)) return null
  const object = await unlessForbidden(kube.get(resource, id).then((it) => it ?? null))
  if (object === undefined) survey.forbidden.add(`get ${qualifiedName(resource)}`)
  return object && isSecret(id) ? withKeysOnly(object) : object
}

function withKeysOnly({ data, ...secret }: LiveObject): LiveObject {
  const keys = Object.keys(data ?? {}).map((key) => [key, ''])
  return { ...secret, metadata: { ...secret.metadata, annotations: {} }, data: Object.fromEntries(keys) }
}

/** One list serves all the searches of a kind in a namespace. */
async function search(
  kube: KubeClient,
  resource: Resource,
  questions: Questions['searches'],
): Promise<LiveObject[][]> {
  const { apiVersion, kind } = resource
  const { namespace, labelSelector } = questions[0]?.subject ?? {}
  const metadataOnly = isCrd(resource) || kindKeyOf(resource) === kindKeyOf(PODS)
  const found = questions.map((): LiveObject[] => [])
  for await (const items of listPages<LiveObject>(kube, resource, {
    namespace,
    labelSelector,
    metadataOnly,
  })) {
    const page = isCrd(resource)
      ? await withConversions(kube, items)
      : items.map((it) => ({ ...it, apiVersion, kind }))
    const staying = page.filter(({ metadata }) => !metadata.deletionTimestamp)
    for (const [index, { subject }] of questions.entries())
      found[index] = [...(found[index] ?? []), ...staying.filter(subject.matches)].slice(0, MOST_FOUND)
    if (found.every(({ length }) => length === MOST_FOUND)) break
  }
  return found
}

/** CRDs are large, and their managedFields tell which few refer to anything. */
async function withConversions(kube: KubeClient, crds: LiveObject[]): Promise<LiveObject[]> {
  const converting = crds.filter(({ metadata }) =>
    metadata.managedFields?.some(({ fieldsV1 }) =>
      valueAt(fieldsV1, ['f:spec', 'f:conversion', 'f:webhook']),
    ),
  )
  const whole = await pLimit(1).map(converting, ({ metadata }) => kube.get(CRDS, metadata))
  return whole.filter((crd) => crd !== undefined)
}

async function admit(kube: KubeClient, survey: Survey, pod: Manifest): Promise<Admission | undefined> {
  const warnings: string[] = []
  const result = await orApiError(kube.collectingWarnings(warnings).dryRunCreate(PODS, pod, 'Ignore'))
  if (!(result instanceof ApiError)) return { warnings }
  // Without the Pod's random name, two refusals can be compared.
  const refusal = result.message.replace(/^(pods|Pod) "[^"]*" is (forbidden|invalid): | \(HTTP \d+\)$/g, '')
  if (/cannot create resource "pods"/.test(refusal)) survey.forbidden.add('create pods')
  else if (isRejection(result) && !isInconclusive(result) && !refusal.startsWith('status unknown'))
    return { refusal, warnings }
  // The plan already says which objects wait for their namespace.
  else if (!/^namespaces "[^"]*" not found/.test(refusal)) survey.undecided.add(refusal)
  return undefined
}
