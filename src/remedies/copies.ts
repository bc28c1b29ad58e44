import { ShipstepError } from '../errors.ts'
import { hasStatus } from '../kube/api-error.ts'
import type { KubeClient } from '../kube/client.ts'
import type { Address } from '../kube/resource.ts'
import { SECRETS } from '../kube/resource.ts'
import type { LiveObject } from '../objects/object.ts'

const FORMAT = 1
const FORMAT_ANNOTATION = 'shipstep/format'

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
    annotations: { [FORMAT_ANNOTATION]: String(FORMAT) },
  }
  await kube
    .create(SECRETS, { metadata, type: 'shipstep/copy', immutable: true, data })
    .catch(async (error: unknown) => {
      if (!hasStatus(error, 409)) throw error
      await readCopy(kube, address)
    })
}

/** Undefined if there is none. One in a newer format is refused. */
export async function readCopy(kube: KubeClient, address: Address): Promise<LiveObject | undefined> {
  const copy = await kube.get(SECRETS, address)
  const format = Number(copy?.metadata.annotations?.[FORMAT_ANNOTATION] ?? FORMAT)
  if (format <= FORMAT) return copy
  throw new ShipstepError(
    `The copy in Secret ${address.namespace}/${address.name} is in format ${format}, and this shipstep reads format ${FORMAT}`,
    'It was left as it is. Use the newer shipstep that wrote it.',
  )
}
