import type { Change } from '../changes/change.ts'
import { changeBetween, newChange } from '../changes/change.ts'
import { mergePatched } from '../changes/client-side-patch.ts'
import { withDeletions } from '../changes/deletions.ts'
import { unjudgedForecast } from '../changes/forecast.ts'
import type { Circumstances } from '../changes/stakes.ts'
import { withStakes } from '../changes/stakes.ts'
import type { ReleaseTarget } from '../changes/target.ts'
import { onRecord } from '../changes/target.ts'
import type { RiskyRequest } from '../helmfile/wrapper/protocol.ts'
import { ApiError, orRefusal } from '../kube/api-error.ts'
import type { Discovery } from '../kube/discovery.ts'
import type { Resource } from '../kube/resource.ts'
import type { Request } from '../kube/transport.ts'
import type { LiveObject, Manifest } from '../objects/object.ts'
import { idOf } from '../objects/object.ts'
import { deletesClaims } from '../objects/storage.ts'
import { valueAt } from '../objects/value-at.ts'
import { applyRules } from '../rules/catalogue.ts'
import { deletesData } from '../rules/changes/deletes-data.ts'
import type { Finding } from '../rules/finding.ts'
import { ruleContextOf } from '../rules/rule.ts'
import type { Session } from '../session/session.ts'
import type { Occasion } from './occasion.ts'

// Helm's request as a change, so that the plan's own rule can judge it.

export function deletionOf(
  live: LiveObject,
  resource: Resource,
  release: ReleaseTarget,
  { cause, hook }: Occasion,
): Change {
  const id = idOf(live)
  const previousHook = release.previousHooks.find(
    ({ kind, metadata }) => kind === id.kind && metadata.name === id.name,
  )
  return {
    ...newChange(id, live.apiVersion, live),
    previous: onRecord(release, id) ?? previousHook,
    hook: hook && { manifest: hook, origin: 'hook', file: '', line: 0, id, release, resource },
    drop: { release, resource, cause, isKept: false, comesFirst: false },
  }
}

/** Undefined if this write to a StatefulSet can cost no claim. */
export async function updateOf(
  { kube }: Session,
  live: LiveObject,
  request: RiskyRequest,
): Promise<Change | undefined> {
  if (!deletesClaims(live, 'whenScaled') && !JSON.stringify(request.body ?? '').includes('whenScaled'))
    return undefined
  const dryRun = {
    ...request,
    method: request.method as Request['method'],
    query: { ...request.query, dryRun: 'All' },
  }
  const result = await orRefusal(kube.request(dryRun))
  // A webhook that takes no dry run must not stop the write, so the request then has to speak for itself.
  const after =
    result instanceof ApiError || result.kind === 'Scale'
      ? (mergePatched(live, { spec: valueAt(request.body, ['spec']) ?? {} }) as Manifest)
      : result
  return { ...newChange(idOf(live), live.apiVersion, live), ...changeBetween(live, after) }
}

/** Reads what is at stake now, and gives the change as it will end, with what `deletes-data` says of it. */
export async function weigh(
  session: Session,
  discovery: Discovery,
  asked: Change,
  circumstances: Circumstances,
): Promise<{ change: Change; findings: Finding[] }> {
  const changes = await withStakes(session, discovery, [asked], circumstances)
  const forecast = unjudgedForecast({ discovery, releases: [] }, changes)
  const [change = asked] = withDeletions(changes)
  return { change, findings: applyRules([deletesData], forecast, ruleContextOf(session)) }
}
