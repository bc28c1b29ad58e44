import { hasStatus } from '../../../clients/kube/api-error.ts'
import { BatchReader } from '../../../clients/kube/batch-reader.ts'
import { ensureNamespace } from '../../../clients/kube/namespaces.ts'
import { HELM_MANAGER } from '../../../objects/fields/managers.ts'
import { NAMESPACES } from '../../../objects/kinds.ts'
import type { Session } from '../../../state/session.ts'
import { asSent, createdNamespaces, type DesiredState, renderedNamespace } from '../../model/unit.ts'
import { releasesIn } from './release.ts'

/**
 * Returns the namespaces that shipstep must create instead of Helm, or undefined if Helm may do it. Helm 4 applies an
 * empty Namespace as `helm`, which wipes the labels that another release has set.
 */
export async function readNamespacesToCreate(
  session: Session,
  target: DesiredState,
): Promise<string[] | undefined> {
  if (!releasesIn(target).some(({ settings }) => settings.serverSide)) return undefined
  const objects = new BatchReader(session)
  const names = [...createdNamespaces(target)]
  const lives = await Promise.all(
    names.map((name) =>
      objects.getMetadata(NAMESPACES, { name }).catch((error: unknown) => {
        // A namespace that may not be read is assumed to exist, with labels that Helm owns.
        if (hasStatus(error, 403)) return { managedFields: [{ manager: HELM_MANAGER }] }
        throw error
      }),
    ),
  )
  const isEndangered =
    names.some((name) => renderedNamespace(target, name)) ||
    lives.some((live) => live?.managedFields?.some(({ manager }) => manager === HELM_MANAGER))
  return isEndangered ? names.filter((_, index) => !lives[index]) : undefined
}

/** Creates the namespaces. One that a chart renders gets that release's metadata, so that Helm accepts it. */
export async function createNamespaces(
  { kube }: Session,
  target: DesiredState,
  names: string[],
): Promise<void> {
  for (const name of names) {
    const rendered = renderedNamespace(target, name)
    if (rendered?.origin === 'template')
      await kube.apply(NAMESPACES, asSent(rendered), { manager: HELM_MANAGER })
    else await ensureNamespace(kube, name)
  }
}
