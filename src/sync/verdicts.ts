import { KUBECTL } from '../fields/managers.ts'
import type { ApiError, Cause } from '../kube/api-error.ts'
import type { ObjectId } from '../objects/object.ts'
import type { Blocker } from '../rules/finding.ts'

const FIELDS_SHOWN = 10

/** The conflicts that are left once these managers' Update entries have gone to `helm`, by owner. */
export function conflictBlockers(object: ObjectId, causes: Cause[], absorbed: string[]): Blocker[] {
  const fields = new Map<string, string[]>()
  for (const { field = '', message = '' } of causes) {
    // The server names the API version of an Update entry, and not that of an Apply entry.
    const [, owner = message, subresource, isUpdate] =
      /^conflict with "(.*?)"( with subresource "[^"]*")?( using)?/.exec(message) ?? []
    if (isUpdate && !subresource && absorbed.includes(owner)) continue
    fields.set(owner, [...(fields.get(owner) ?? []), field])
  }
  return [...fields].map(([owner, paths]) => {
    const undo =
      owner === KUBECTL ? ' If `shipstep fix` gave it to kubectl, `shipstep restore` takes that back.' : ''
    return {
      rule: 'apply-conflict',
      object,
      message: `The chart changes ${listOf(paths)}, which "${owner}" owns`,
      fix: `Give the chart the live value, take the field out of the chart, or let the chart win with --force-conflicts.${undo}`,
    }
  })
}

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

export function rejectionBlocker(object: ObjectId, { causes, message }: ApiError): Blocker {
  if (causes.some(({ field }) => field?.startsWith('status.storedVersions'))) {
    return {
      rule: 'crd-update',
      object,
      message: `The new CRD drops a version in which objects may still be stored: ${message}`,
      fix: 'Keep that version, with `served: false`. Or rewrite its objects and take it out of status.storedVersions first.',
    }
  }
  return {
    rule: 'invalid-object',
    object,
    message: `The API server rejects it: ${message}`,
    fix: 'Mend the chart. If the same upgrade makes it acceptable, pass --skip-preview.',
  }
}

/** The chart is valid, and so is the live object, but not what the one leaves of the other. */
export function leftoverBlocker(
  object: ObjectId,
  { message }: ApiError,
  leftovers: { manager: string; paths: string[] }[],
): Blocker {
  const owned = leftovers.map(({ manager, paths }) => `${listOf(paths)}, which "${manager}" holds`)
  return {
    rule: 'invalid-object',
    object,
    message: `The apply leaves ${owned.join(' and ')}, and the API server rejects the result: ${message}`,
    fix: "Make the chart's change to that part by hand first, with `kubectl edit`, or keep that part in the chart.",
  }
}

function listOf(paths: string[]): string {
  const more = paths.length > FIELDS_SHOWN ? ` and ${paths.length - FIELDS_SHOWN} more` : ''
  return `${paths.slice(0, FIELDS_SHOWN).join(', ')}${more}`
}
