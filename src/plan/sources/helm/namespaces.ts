import { hasStatus } from '../../../clients/kube/api-error.ts'
import { ensureNamespace } from '../../../clients/kube/namespaces.ts'
import { HELM_MANAGER } from '../../../objects/fields/managers.ts'
import { NAMESPACES } from '../../../objects/kinds.ts'
import type { Session } from '../../../state/session.ts'
import { asSent, createdNamespaces, type DesiredState, renderedNamespace } from '../../diff/unit.ts'
import { releasesIn } from './release.ts'

/**
 * Helm 4 creates a namespace by applying an empty one as `helm`, which wipes the labels that another release has
 * given it. Where that could happen, this gives the namespaces for shipstep to create in Helm's place.
 */
export async function planNamespaces({ kube }: Session, target: DesiredState): Promise<string[] | undefined> {
  if (!releasesIn(target).some(({ settings }) => settings.serverSide)) return undefined
  const missing: string[] = []
  let isEndangered = false
  for (const name of createdNamespaces(target)) {
    const live = await kube.getMetadata(NAMESPACES, { name }).catch((error: unknown) => {
      // Whoever may not read it may hardly create it, and what it holds is unknown.
      if (hasStatus(error, 403)) return { managedFields: [{ manager: HELM_MANAGER }] }
      throw error
    })
    if (!live) missing.push(name)
    if (
      renderedNamespace(target, name) ||
      live?.managedFields?.some(({ manager }) => manager === HELM_MANAGER)
    )
      isEndangered = true
  }
  return isEndangered ? missing : undefined
}

/** One that a chart renders is created as that release's, so that Helm accepts it. */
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
