import { applyEntry, normalizeEntries } from '../../objects/fields/entries.ts'
import { FieldSet } from '../../objects/fields/field-set.ts'
import { HELM_MANAGER } from '../../objects/fields/managers.ts'
import {
  DEPLOYMENTS,
  isKind,
  isSecret,
  JOBS,
  LONG_RUNNING_KINDS,
  PODS,
  REPLICA_SETS,
} from '../../objects/kinds.ts'
import type { LabelSelector } from '../../objects/labels.ts'
import { applyMergePatch, mergeManifests, withoutPointers } from '../../objects/merge.ts'
import {
  idOf,
  type LiveMetadata,
  type LiveObject,
  type ManagedFieldsEntry,
  type Manifest,
  type ObjectId,
} from '../../objects/object.ts'
import { valueAt } from '../../objects/value-at.ts'
import type { Change } from '../model/change.ts'

// Creating one of these starts it, so that is left to Helm, after its hooks.
const RUN_ONCE = [JOBS, PODS]
const ADDRESSES = ['/spec/clusterIP', '/spec/clusterIPs']

export function isWorkload(id: ObjectId): boolean {
  return isKind(id, ...LONG_RUNNING_KINDS, REPLICA_SETS)
}

/**
 * Returns the live object with the chart's changes, and without the fields that block them. Hand edits and replica
 * counts stay.
 */
export function recreatedObject(
  { id, previous, refusal }: Change,
  live: LiveObject,
  sent: Manifest,
): Manifest {
  if (isKind(id, ...RUN_ONCE)) return sent
  const atFault = refusal && 'atFault' in refusal ? refusal.atFault : []
  const isAboutAddress =
    id.kind === 'Service' && (!refusal || atFault.some((field) => field.includes('clusterIP')))
  const leftovers =
    refusal?.reason === 'leftover' ? atFault.map((field) => `/${field.replaceAll('.', '/')}`) : []
  const merged = mergeManifests(
    withoutPointers(live, [...(isAboutAddress ? ADDRESSES : []), ...leftovers]),
    previous,
    sent,
  )
  const { status, metadata, ...body } = merged
  const { name, namespace, labels, annotations, finalizers, ownerReferences } = metadata as LiveMetadata
  return { ...body, metadata: { name, namespace, labels, annotations, ...{ finalizers, ownerReferences } } }
}

/**
 * What to put in the object's place until Helm gets to it, the best first. It changes as little as it can, so that
 * new code starts only after the release's hooks, and a chart that looks up its Secret finds the old data.
 */
export function replacementsFor(change: Change, live: LiveObject, sent: Manifest): Manifest[] {
  if (isKind(change.id, ...RUN_ONCE)) return []
  const { immutable, ...whole } = recreatedObject(change, live, sent)
  if (isSecret(change.id))
    return [{ ...whole, data: { ...(whole.data as object), ...(live.data as object) } }, whole]
  if (!isWorkload(change.id)) return [whole, sent]
  const template = valueAt(live, ['spec', 'template']) as { metadata?: object }
  const labels = valueAt(whole, ['spec', 'template', 'metadata', 'labels'])
  return [
    {
      ...whole,
      spec: {
        ...(whole.spec as object),
        template: { ...template, metadata: { ...template.metadata, labels } },
      },
    },
    whole,
    sent,
  ]
}

/**
 * Pauses the replacement of a Deployment, since a change of its Pod labels would start a rollout of the old code.
 * `spec.paused` is given to Helm's field manager, so that the apply which brings the new code also removes it.
 */
export function pausedUntilHelmApplies(
  replacement: Manifest,
  managedFields: ManagedFieldsEntry[],
): { replacement: Manifest; managedFields: ManagedFieldsEntry[] } {
  if (!isKind(idOf(replacement), DEPLOYMENTS) || valueAt(replacement, ['spec', 'paused']))
    return { replacement, managedFields }
  return {
    replacement: applyMergePatch(replacement, { spec: { paused: true } }) as Manifest,
    managedFields: normalizeEntries([
      ...managedFields,
      applyEntry(HELM_MANAGER, replacement.apiVersion, new FieldSet([['f:spec', 'f:paused']])),
    ]),
  }
}

/** The labels by which the new workload will know the old one's children for its own. */
export function adoptionLabels(workload: Manifest): Record<string, string> {
  const { matchLabels = {}, matchExpressions = [] } = valueAt(workload, ['spec', 'selector']) as LabelSelector
  const keys = [...Object.keys(matchLabels), ...matchExpressions.map(({ key }) => key)]
  const labels = (valueAt(workload, ['spec', 'template', 'metadata', 'labels']) ?? {}) as Record<
    string,
    string
  >
  return Object.fromEntries(Object.entries(labels).filter(([key]) => keys.includes(key)))
}
