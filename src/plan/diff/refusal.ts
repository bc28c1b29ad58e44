import { isDeepStrictEqual } from 'node:util'
import { ApiError, orApiError } from '../../clients/kube/api-error.ts'
import type { KubeClient } from '../../clients/kube/client.ts'
import { compare, type Difference, mergeKeyHints, withStoredData } from '../../objects/compare.ts'
import { fieldPath, formatPath, overlaps } from '../../objects/fields/field-path.ts'
import { retainedFieldsBelow } from '../../objects/fields/pruning.ts'
import type { Resource } from '../../objects/kinds.ts'
import { mergeManifests, replacingPatch } from '../../objects/merge.ts'
import { isRecord, type LiveObject, type Manifest } from '../../objects/object.ts'
import { valueAt } from '../../objects/value-at.ts'
import type { Change } from '../model/change.ts'
import { type DryRun, isServerSide, type Refusal } from '../model/unit.ts'
import { withPruning } from './dry-run.ts'

/** Whether a refusal says nothing about the object, since the same upgrade may bring what is lacking. */
export function isInconclusive({ status, message, isWebhookDown }: ApiError): boolean {
  return (
    isWebhookDown ||
    status === 404 ||
    message.includes('does not support dry run') ||
    (status === 403 && /not found|was found/.test(message))
  )
}

export function isRejection({ status, isSchemaMismatch }: ApiError): boolean {
  return isSchemaMismatch || [400, 403, 413, 422].includes(status)
}

export function invalidFields({ causes }: ApiError): string[] {
  return [...new Set(causes.flatMap(({ field }) => (field && field !== '<nil>' ? [field] : [])))]
}

/**
 * Finds out why the server refused a write, with further dry runs. If the cause is a field that the real apply will
 * prune, such as a `rollingUpdate` beside `Recreate`, this returns the resulting object instead.
 */
export async function diagnoseRefusal(
  dryRun: DryRun<Change>,
  error: ApiError,
): Promise<Refusal | LiveObject> {
  const { kube, resource, change, desired, apply } = dryRun
  const { id, before } = change
  const { message } = error
  const atFault = invalidFields(error)
  if (atFault.length > 0 && atFault.every((field) => field.startsWith('status.storedVersions')))
    return { reason: 'stored-version', message }
  if (!before || (atFault.length === 0 && !/immutable/i.test(message))) return { reason: 'invalid', message }

  if (error.status !== 422 || (await dryRunShowsManifestInvalid(dryRun, before, atFault))) {
    const asNew = await dryRunAsNew(kube, resource, apply.manifest)
    if (asNew && asNew.status !== 403) return { reason: 'invalid', message: asNew.message }
    return {
      reason: 'immutable',
      message,
      atFault,
      fields: await findImmutableFields(dryRun, before, atFault),
    }
  }
  if (!isServerSide(desired)) return { reason: 'leftover', message, atFault, holders: [] }
  const { object, pruning } = withPruning(dryRun, before)
  const holders = retainedFieldsBelow(pruning, atFault)
  if (holders.length === 0 && apply.managersToTakeOver.length > 0) {
    const patch = replacingPatch(
      before,
      mergeManifests(object, undefined, apply.manifest, { isServerSide: true }),
    )
    const result = await orApiError(kube.dryRunPatch(resource, id, patch))
    if (!(result instanceof ApiError)) return result
  }
  return { reason: 'leftover', message, atFault, holders }
}

/**
 * Returns the error that creating the manifest would get if the existing object were gone. The server validates before
 * it checks the name.
 */
export async function dryRunAsNew(
  kube: KubeClient,
  resource: Resource,
  manifest: Manifest,
): Promise<ApiError | undefined> {
  const result = await orApiError(kube.dryRunCreate(resource, manifest))
  if (!(result instanceof ApiError) || result.status === 409) return undefined
  // These errors do not count, since the old object still holds its address, its ports and its share of the quota.
  if (/already allocated|exceeded quota/.test(result.message)) return undefined
  if (isRejection(result) || isInconclusive(result)) return result
  throw result
}

async function dryRunShowsManifestInvalid(
  { kube, resource, change, apply }: DryRun,
  live: LiveObject,
  atFault: string[],
): Promise<boolean> {
  const alone = await orApiError(
    kube.dryRunPatch(resource, change.id, replacingPatch(live, withStoredData(apply.manifest))),
  )
  if (!(alone instanceof ApiError)) return false
  return alone.causes.length === 0 || invalidFields(alone).some((field) => atFault.includes(field))
}

/** Finds the changed fields that the server objects to. If it names only `spec`, each part of that is tried alone. */
async function findImmutableFields(
  dryRun: DryRun<Change>,
  live: LiveObject,
  atFault: string[],
): Promise<Difference[]> {
  const { kube, resource, change, desired } = dryRun
  const { id, previous } = change
  const next = mergeManifests(live, previous, desired.manifest)
  const hints = mergeKeyHints(live)
  // Prefer the difference between the two manifests, in which no server default shows up as a change.
  const byChart = previous ? compare(previous, desired.manifest, { hints, exhaustive: true }) : []
  const fromLive = compare(live, next, { hints, exhaustive: true })
  const changed = [
    byChart.map((field) => fromLive.find(({ path }) => isDeepStrictEqual(path, field.path)) ?? field),
    fromLive,
  ]

  const named = atFault.map((field) => field.replace(/\[.*/, ''))
  const isVague = named.includes('spec') && isRecord(next.spec)
  const suspects = named.filter((it) => !isVague || it !== 'spec').map((it) => fieldPath(...it.split('.')))
  if (isVague && isRecord(next.spec)) {
    for (const [part, value] of Object.entries(next.spec)) {
      if (isDeepStrictEqual(value, valueAt(live, ['spec', part]))) continue
      const result = await orApiError(
        kube.dryRunPatch(resource, id, [{ op: 'add', path: `/spec/${part}`, value }]),
      )
      if (result instanceof ApiError && invalidFields(result).includes('spec'))
        suspects.push(fieldPath('spec', part))
    }
  }
  // The server reports `clusterIPs` for a change of `clusterIP`.
  const isSuspect = ({ path }: Difference): boolean =>
    suspects.some((it) => overlaps(path, it) || `${formatPath(path)}s` === formatPath(it))
  return changed.map((fields) => fields.filter(isSuspect)).find((fields) => fields.length > 0) ?? []
}
