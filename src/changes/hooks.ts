import { HELM } from '../fields/managers.ts'
import { hookEventsOf, wordsOf } from '../helmfile/render/output.ts'
import { ApiError, orRefusal } from '../kube/api-error.ts'
import type { KubeClient } from '../kube/client.ts'
import { isCrd } from '../objects/crd.ts'
import { isKeptByUpgrade } from '../objects/helm-marks.ts'
import { keyOf } from '../objects/object.ts'
import type { Change, Drop } from './change.ts'
import { isInconclusive } from './refusal.ts'
import type { DesiredObject, DesiredState } from './unit.ts'
import { hookOnRecord, hooksOf } from './unit.ts'

/** When Helm deletes the object of a hook's name. The keep policy has no say in that, and a CRD is never deleted. */
export function hookDeletions({ id, manifest }: DesiredObject): { before: boolean; after: boolean } {
  const policies = wordsOf(
    manifest.metadata.annotations?.['helm.sh/hook-delete-policy'] ?? 'before-hook-creation',
  )
  return {
    before: !isCrd(id) && policies.includes('before-hook-creation'),
    after: !isCrd(id) && policies.includes('hook-succeeded'),
  }
}

/** The hooks that this run will start, each object once. */
export function hooksToRun({ releases }: DesiredState): DesiredObject[] {
  const hooks = releases.flatMap(hooksOf).map(({ hook }) => hook)
  return [...new Map(hooks.toReversed().map((hook) => [keyOf(hook.id), hook])).values()].reverse()
}

/** The change of a live object that has a hook's name. */
export function withHook(change: Change, hook: DesiredObject): Change {
  const { release, resource, manifest } = hook
  const deletions = hookDeletions(hook)
  const previous = change.previous ?? hookOnRecord(release, hook.id)
  if (!resource || (!deletions.before && !deletions.after)) return { ...change, previous, hook }

  const runsLast = hookEventsOf(manifest).includes(`post-${release.action}`)
  // Having made a pre hook, Helm goes on to drop the template that it used to be.
  const isDroppedAgain = change.drop !== undefined && !runsLast && !isKeptByUpgrade(manifest.metadata)
  const isAppliedAfterwards = change.desired !== undefined && !runsLast
  const drop: Drop = {
    release,
    resource,
    cause: 'hook',
    isKept: false,
    comesFirst: isAppliedAfterwards || (!deletions.after && !isDroppedAgain),
    isRoutine: !change.desired && !change.drop,
  }
  return { ...change, previous, hook, drop }
}

/** Helm 3 creates a hook, which fails if it exists. Helm 4 applies it, and so takes a Job that has ended for one that it ran. */
export async function tryLeftoverHook(
  kube: KubeClient,
  { hook, before }: Change,
): Promise<Change['leftover']> {
  if (!hook?.resource || !before || before.metadata.deletionTimestamp || hookDeletions(hook).before)
    return undefined
  if (!hook.release.settings.serverSide) return { failure: 'it already exists' }
  const result = await orRefusal(kube.apply(hook.resource, hook.manifest, { manager: HELM, dryRun: true }))
  if (result instanceof ApiError && !isInconclusive(result)) return { failure: result.message }
  return ['Job', 'Pod'].includes(hook.id.kind) ? {} : undefined
}
