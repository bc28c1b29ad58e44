import { hasStatus, unlessForbidden } from './api-error.ts'
import type { KubeClient } from './client.ts'
import { NAMESPACES } from './resource.ts'

/** False too for a user who may not look, since most who lack that right work in namespaces that exist. */
export async function isNamespaceMissing(kube: KubeClient, name: string): Promise<boolean> {
  try {
    return (await kube.getMetadata(NAMESPACES, { name })) === undefined
  } catch (error) {
    if (hasStatus(error, 403)) return false
    throw error
  }
}

export async function ensureNamespace(kube: KubeClient, name: string): Promise<void> {
  await kube.create(NAMESPACES, { metadata: { name } }).catch((error: unknown) => {
    if (!hasStatus(error, 409)) throw error
  })
}

/** A namespace that is being deleted takes no new objects. */
export async function isNamespaceTerminating(kube: KubeClient, name: string): Promise<boolean> {
  return (await unlessForbidden(kube.getMetadata(NAMESPACES, { name })))?.deletionTimestamp !== undefined
}
