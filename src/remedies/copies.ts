import { hasStatus } from '../kube/api-error.ts'
import type { KubeClient } from '../kube/client.ts'
import type { Address } from '../kube/resource.ts'
import { SECRETS } from '../kube/resource.ts'

/**
 * Saves what a remedy is about to replace, beside the original, so that no new party can read it. It lacks the
 * backups' label, and so no clean-up of those evicts it. One that exists is left as it is.
 */
export async function saveCopy(
  kube: KubeClient,
  address: Address,
  data: Record<string, string>,
): Promise<void> {
  const metadata = {
    ...address,
    labels: { 'shipstep/copy': 'true' },
    annotations: { 'shipstep/format': '1' },
  }
  await kube
    .create(SECRETS, { metadata, type: 'shipstep/copy', immutable: true, data })
    .catch((error: unknown) => {
      if (!hasStatus(error, 409)) throw error
    })
}
