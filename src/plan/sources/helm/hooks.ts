import { ApiError, orApiError } from '../../../clients/kube/api-error.ts'
import type { KubeClient } from '../../../clients/kube/client.ts'
import { HELM_MANAGER } from '../../../objects/fields/managers.ts'
import { isCrd } from '../../../objects/kinds.ts'
import { isInconclusive } from '../../diff/refusal.ts'
import type { Change } from '../../model/change.ts'
import { type DesiredObject, type Hook, isServerSide, type Unit } from '../../model/unit.ts'
import { hookEventsOf, splitCommaList } from './render/output.ts'

/** The chart's hooks that Helm starts for the unit's action, in its order: by weight, and then by name. */
export function helmHooks({ action, objects }: Unit): Hook[] {
  const operation = action === 'uninstall' ? 'delete' : action
  const hooks = objects
    .filter(({ origin }) => origin === 'hook')
    .sort(
      (one, other) =>
        weightOf(one) - weightOf(other) ||
        Number(one.id.name > other.id.name) - Number(one.id.name < other.id.name),
    )
  return [`pre-${operation}`, `post-${operation}`].flatMap((event) =>
    hooks
      .filter(({ manifest }) => hookEventsOf(manifest).includes(event))
      .map((hook) => ({
        ...hook,
        event,
        runsLast: hookEventsOf(hook.manifest).includes(`post-${action}`),
        isDeletedBefore: hasDeletePolicy(hook, 'before-hook-creation'),
        isDeletedAfter: hasDeletePolicy(hook, 'hook-succeeded'),
      })),
  )
}

function weightOf({ manifest }: DesiredObject): number {
  const weight = String(manifest.metadata.annotations?.['helm.sh/hook-weight'])
  return /^[+-]?\d+$/.test(weight) ? Number(weight) : 0
}

/** Whether Helm deletes the hook under this policy. The keep policy is ignored for hooks, and a CRD is never deleted. */
function hasDeletePolicy({ id, manifest }: DesiredObject, policy: string): boolean {
  const policies = manifest.metadata.annotations?.['helm.sh/hook-delete-policy'] ?? 'before-hook-creation'
  return !isCrd(id) && splitCommaList(policies).includes(policy)
}

/**
 * Predicts what happens when a hook's object still exists. Helm 3 fails to create it. Helm 4 applies it, and takes a
 * finished Job for one that it ran. Without `kube`, that apply is assumed to pass.
 */
export async function dryRunLeftoverHook(
  kube: KubeClient | undefined,
  { hook, before }: Change,
): Promise<Change['leftover']> {
  if (!hook?.resource || !before || before.metadata.deletionTimestamp) return undefined
  if (hook.unit.kind !== 'release' || hasDeletePolicy(hook, 'before-hook-creation')) return undefined
  if (!isServerSide(hook)) return { failure: 'it already exists' }
  const result =
    kube &&
    (await orApiError(kube.apply(hook.resource, hook.manifest, { manager: HELM_MANAGER, dryRun: true })))
  if (result instanceof ApiError && !isInconclusive(result)) return { failure: result.message }
  return ['Job', 'Pod'].includes(hook.id.kind) ? {} : undefined
}
