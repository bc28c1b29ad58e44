import { foreseePruning, leftoversIn, type PendingApply, prunedPointers } from '../fields/pruning.ts'
import { ApiError, orRefusal } from '../kube/api-error.ts'
import type { KubeClient } from '../kube/client.ts'
import type { Resource } from '../kube/resource.ts'
import type { LiveObject, Manifest, ObjectId } from '../objects/object.ts'
import type { Blocker } from '../rules/finding.ts'
import { isInconclusive, isRejection, leftoverBlocker, rejectionBlocker } from './verdicts.ts'

// Until `helm` owns them, a dry run keeps fields that the real apply will prune. It can then be wrong both ways.

/** An object that exists, and the apply that it is about to get. */
export interface Trial {
  kube: KubeClient
  resource: Resource
  id: ObjectId
  apply: PendingApply
}

/** A dry run that passed may hide half a struct, such as the period that somebody gave a probe that is dropped. */
export async function doubtAcceptance(trial: Trial, result: LiveObject): Promise<Blocker[]> {
  const { kube, resource, id, apply } = trial
  const pruning = foreseePruning(result.metadata.managedFields ?? [], apply)
  const removals = prunedPointers(result, pruning).map((path) => ({ op: 'remove', path }))
  if (removals.length === 0 || [...pruning.staying.values()].every(({ isEmpty }) => isEmpty)) return []
  const pruned = await orRefusal(kube.tryOut(resource, id, [...bodyOperations(result), ...removals]))
  if (!(pruned instanceof ApiError) || isInconclusive(pruned)) return []
  if (!isRejection(pruned)) throw pruned
  const leftovers = leftoversIn(pruning, fieldsAtFault(pruned))
  return leftovers.length > 0 ? [leftoverBlocker(id, pruned, leftovers)] : []
}

/** A refusal may be over a field that is about to go, such as the `rollingUpdate` that rules out `Recreate`. */
export async function doubtRefusal(trial: Trial, refusal: ApiError): Promise<Blocker[]> {
  const { kube, resource, id, apply } = trial
  if (refusal.status !== 422 || (await isManifestAtFault(trial, refusal)))
    return [rejectionBlocker(id, refusal)]
  // Read again, since the hand-over has changed them.
  const { managedFields = [] } = (await kube.getMetadata(resource, id)) ?? {}
  const leftovers = leftoversIn(foreseePruning(managedFields, apply), fieldsAtFault(refusal))
  if (leftovers.length > 0) return [leftoverBlocker(id, refusal, leftovers)]
  return apply.absorbed.length > 0 ? [] : [rejectionBlocker(id, refusal)]
}

async function isManifestAtFault({ kube, resource, id, apply }: Trial, refusal: ApiError): Promise<boolean> {
  const { labels = {}, annotations = {} } = apply.manifest.metadata
  const operations = [
    ...bodyOperations(apply.manifest),
    { op: 'add', path: '/metadata/labels', value: labels },
    { op: 'add', path: '/metadata/annotations', value: annotations },
  ]
  const alone = await orRefusal(kube.tryOut(resource, id, operations))
  if (!(alone instanceof ApiError)) return false
  return (
    alone.causes.length === 0 ||
    alone.causes.some(({ field }) => refusal.causes.some((it) => it.field === field))
  )
}

/** A JSON patch that gives the live object this one's content, apart from its metadata. */
function bodyOperations({ apiVersion, kind, metadata, ...body }: Manifest): object[] {
  return Object.entries(body).map(([field, value]) => ({ op: 'add', path: `/${field}`, value }))
}

function fieldsAtFault({ causes }: ApiError): string[] {
  return causes.flatMap(({ field }) => field ?? [])
}
