import type { Change } from '../changes/change.ts'
import { isDeleted } from '../changes/change.ts'
import type { DesiredObject, Target } from '../changes/target.ts'
import { hooksOf, namespacesCreatedByHelm } from '../changes/target.ts'
import { wordsOf } from '../helmfile/render/output.ts'
import { isNamespaceMissing } from '../kube/namespaces.ts'
import type { Need } from '../kube/permissions.ts'
import { NAMESPACES } from '../kube/resource.ts'
import { isCrd } from '../objects/crd.ts'
import type { Session } from '../session/session.ts'
import { planNamespaces } from './namespaces.ts'

/** What the hand-over, the dry runs and Helm will do to the charts' objects. */
export async function syncNeeds(session: Session, target: Target, changes: Change[]): Promise<Need[]> {
  const applied = changes.flatMap(({ desired }) => desired ?? [])
  const added = changes.flatMap((change) =>
    !change.before || isDeleted(change) ? (change.desired ?? []) : [],
  )
  const deleted = changes.filter(isDeleted).map(({ id, drop }) => ({ id, resource: drop?.resource }))
  const hooks = target.releases.flatMap(hooksOf).map(({ hook }) => hook)
  return [
    ...needsOf(['get', 'patch'], applied),
    ...needsOf(['create'], [...added, ...hooks]),
    ...needsOf(['delete'], hooks.filter(isDeletedHook)),
    // Helm skips an object that it may not read, and Helm 3 one that it may not delete. Both exit 0.
    ...needsOf(['get', 'delete'], deleted),
    ...(await namespaceNeeds(session, target)),
  ]
}

function needsOf(verbs: string[], objects: Pick<DesiredObject, 'id' | 'resource'>[]): Need[] {
  return objects.flatMap(({ resource, id }) =>
    resource ? [{ verbs, resource, namespace: id.namespace || undefined }] : [],
  )
}

/** By default Helm deletes a hook before it creates it, whether or not it exists. */
function isDeletedHook({ id, manifest }: DesiredObject): boolean {
  const policies = wordsOf(
    manifest.metadata.annotations?.['helm.sh/hook-delete-policy'] ?? 'before-hook-creation',
  )
  return !isCrd(id) && policies.some((policy) => policy !== 'hook-failed')
}

/** On a first install Helm 3 creates its namespace, and Helm 4 applies it, even if it exists. */
async function namespaceNeeds(session: Session, target: Target): Promise<Need[]> {
  const own = await planNamespaces(session, target)
  const isApplied = !own && target.releases.some(({ settings }) => settings.serverSide)
  const needs: Need[] = []
  for (const name of own ?? namespacesCreatedByHelm(target)) {
    if (isApplied) needs.push({ verbs: ['patch'], resource: NAMESPACES, namespace: name, name })
    if (!isApplied || (await isNamespaceMissing(session.kube, name)))
      needs.push({ verbs: ['create'], resource: NAMESPACES })
  }
  return needs
}
