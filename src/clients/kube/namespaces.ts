import { NAMESPACES } from '../../objects/kinds.ts'
import { hasStatus } from './api-error.ts'
import type { KubeClient } from './client.ts'

export type NamespacePhase = 'active' | 'terminating' | 'missing'

/** A namespace that the user may not read counts as active, since most who lack that right work in namespaces that exist. */
export async function readNamespacePhase(kube: KubeClient, name: string): Promise<NamespacePhase> {
  try {
    const metadata = await kube.getMetadata(NAMESPACES, { name })
    if (!metadata) return 'missing'
    return metadata.deletionTimestamp ? 'terminating' : 'active'
  } catch (error) {
    if (hasStatus(error, 403)) return 'active'
    throw error
  }
}

export async function ensureNamespace(kube: KubeClient, name: string): Promise<void> {
  await kube.create(NAMESPACES, { metadata: { name } }).catch((error: unknown) => {
    if (!hasStatus(error, 409)) throw error
  })
}
