import { readNamespacePhase } from '../../../clients/kube/namespaces.ts'
import type { RequiredAccess } from '../../../clients/kube/permissions.ts'
import { NAMESPACES } from '../../../objects/kinds.ts'
import type { Session } from '../../../state/session.ts'
import { type Change, isDeleted } from '../../model/change.ts'
import { createdNamespaces, type DesiredObject, type DesiredState, hooksToRun } from '../../model/unit.ts'
import { readNamespacesToCreate } from './namespaces.ts'
import { releasesIn } from './release.ts'

/** Lists the permissions that the hand-over, the dry runs and Helm need on the charts' objects. */
export async function readSyncAccess(
  session: Session,
  target: DesiredState,
  changes: Change[],
): Promise<RequiredAccess[]> {
  const applied = changes.flatMap(({ desired }) => desired ?? [])
  const added = changes.flatMap((change) =>
    !change.before || isDeleted(change) ? (change.desired ?? []) : [],
  )
  const deleted = changes
    .filter((it) => isDeleted(it) && it.removal?.cause !== 'hook')
    .map(({ id, removal }) => ({ id, resource: removal?.resource }))
  const hooks = hooksToRun(target)
  return [
    ...accessFor(['get', 'patch'], applied),
    ...accessFor(['create'], [...added, ...hooks]),
    ...accessFor(
      ['delete'],
      hooks.filter((hook) => hook.isDeletedBefore || hook.isDeletedAfter),
    ),
    // Helm skips an object that it may not read, and Helm 3 one that it may not delete. Both exit 0, so this must be
    // checked first.
    ...accessFor(['get', 'delete'], deleted),
    ...(await readNamespaceAccess(session, target)),
  ]
}

function accessFor(verbs: string[], objects: Pick<DesiredObject, 'id' | 'resource'>[]): RequiredAccess[] {
  return objects.flatMap(({ resource, id }) =>
    resource ? [{ verbs, resource, namespace: id.namespace || undefined }] : [],
  )
}

/**
 * Lists the permissions on namespaces. On a first install Helm 3 creates its namespace, and Helm 4 applies it, even if
 * it exists.
 */
async function readNamespaceAccess(session: Session, target: DesiredState): Promise<RequiredAccess[]> {
  const own = await readNamespacesToCreate(session, target)
  const isApplied = !own && releasesIn(target).some(({ settings }) => settings.serverSide)
  const needs: RequiredAccess[] = []
  for (const name of own ?? createdNamespaces(target)) {
    if (isApplied) needs.push({ verbs: ['patch'], resource: NAMESPACES, namespace: name, name })
    if (!isApplied || (await readNamespacePhase(session.kube, name)) === 'missing')
      needs.push({ verbs: ['create'], resource: NAMESPACES })
  }
  return needs
}
