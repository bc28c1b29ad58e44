import { isDeepStrictEqual } from 'node:util'
import pLimit from 'p-limit'
import { ApiError, orApiError } from '../clients/kube/api-error.ts'
import { compare, type Difference } from '../objects/compare.ts'
import { fieldPath, isWithin, overlaps } from '../objects/fields/field-path.ts'
import { HELM_MANAGER, isHumanManager, ownedFields } from '../objects/fields/managers.ts'
import { replacingPatch } from '../objects/merge.ts'
import { type LiveObject, type Manifest, namespacedName } from '../objects/object.ts'
import { textAt, valueAt } from '../objects/value-at.ts'
import type { Session } from '../state/session.ts'
import { isUnchangedCrd } from './diff/known-outcome.ts'
import { predictFromManifests } from './diff/predict.ts'
import { type Change, newChange } from './model/change.ts'

// Drift is the change that would give an object back what its release has deployed: a creation if it is absent.

const REPLICAS = fieldPath('spec', 'replicas')
// Few attempts, since a webhook that is down must not hold up a run that does not touch the object.
const ATTEMPTS = 2

/**
 * Compares each live object with its deployed manifest, without asking the server. The action is `none` unless it has
 * drifted.
 */
export function suspectedDrift(paired: Change[]): Change[] {
  const autoscaled = new Set(paired.flatMap(({ before }) => scaleTargetOf(before) ?? []))
  return paired.map(({ id, apiVersion, before, previous, desired }) => {
    const live = before?.metadata.deletionTimestamp ? undefined : before
    const change = { ...newChange(id, apiVersion, live), previous, desired }
    if (!live) return deletesItself(desired?.manifest) ? change : { ...change, action: 'create' }
    if (isUnchangedCrd(change)) return change
    const { after, fields: all } = predictFromManifests(change)
    const isScaled = autoscaled.has(`${id.kind} ${namespacedName(id)}`)
    const fields = all.filter((field) => !isMeantToChange(field, live, isScaled))
    return fields.length > 0 ? { ...change, action: 'update', after, fields } : change
  })
}

/**
 * Checks each altered object with a dry run, since admission and normalization also make an object differ from its
 * manifest.
 */
export function confirmDrift({ kube, readConcurrency }: Session, suspects: Change[]): Promise<Change[]> {
  const client = kube.withGuard({ maxAttempts: ATTEMPTS })
  return pLimit(readConcurrency).map(suspects, async (change): Promise<Change> => {
    const { id, action, before, after, desired } = change
    if (action !== 'update' || !before || !after || !desired?.resource) return change
    const result = await orApiError(client.dryRunPatch(desired.resource, id, replacingPatch(before, after)))
    if (result instanceof ApiError) return change
    const fields = compare(before, result).filter(({ path }) =>
      change.fields.some((it) => overlaps(it.path, path)),
    )
    return { ...change, action: fields.length > 0 ? 'update' : 'none', fields }
  })
}

function deletesItself(manifest: Manifest | undefined): boolean {
  return manifest?.kind === 'Job' && valueAt(manifest, ['spec', 'ttlSecondsAfterFinished']) !== undefined
}

/**
 * Returns the workload that a HorizontalPodAutoscaler or a KEDA ScaledObject scales. The latter may leave out the
 * kind.
 */
function scaleTargetOf(object: Manifest | undefined): string | undefined {
  const [kind = 'Deployment', name] = ['kind', 'name'].map((key) =>
    textAt(object, ['spec', 'scaleTargetRef', key]),
  )
  return name && `${kind} ${namespacedName({ namespace: object?.metadata.namespace ?? '', name })}`
}

/**
 * Whether a difference is expected: an autoscaler sets replicas, and a controller fills in what a chart leaves empty,
 * such as a caBundle.
 */
function isMeantToChange({ path, before, after }: Difference, live: LiveObject, isScaled: boolean): boolean {
  const holders = (live.metadata.managedFields ?? []).filter(
    (entry) => entry.manager !== HELM_MANAGER && ownedFields(entry).paths.some((it) => isWithin(it, path)),
  )
  const controllers = holders.filter(({ manager }) => !isHumanManager(manager))
  if (isDeepStrictEqual(path, REPLICAS))
    return controllers.some(({ subresource }) => subresource === 'scale') || (isScaled && before !== 0)
  return controllers.length > 0 && (after === '' || isDeepStrictEqual(after, []))
}
