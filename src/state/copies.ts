import { z } from 'zod'
import { hasStatus } from '../clients/kube/api-error.ts'
import type { KubeClient } from '../clients/kube/client.ts'
import { listAll } from '../clients/kube/pages.ts'
import type { Address } from '../clients/kube/resource.ts'
import { SECRETS } from '../objects/kinds.ts'
import { tryParseYaml } from '../objects/manifests/yaml.ts'
import type { LiveObject, Metadata, NamespacedName } from '../objects/object.ts'
import { ShipstepError } from '../util/errors.ts'

const FORMAT = 1
const FORMAT_ANNOTATION = 'shipstep/format'
const LABEL = 'shipstep/copy'
const ORIGIN_ANNOTATION = 'shipstep/origin'

const originSchema = z.object({
  kind: z.string(),
  name: z.string(),
  run: z.string(),
  /** The release, as `namespace/name`. */
  release: z.string(),
  createdAt: z.string(),
  /** The keys that Helm had not written, each with the field manager that had. */
  editors: z.record(z.string(), z.string()),
  /** The keys of a ConfigMap's `binaryData`. */
  binaryKeys: z.array(z.string()),
  /** What else is needed to create the original again. It is absent if the original was only overwritten. */
  deleted: z
    .object({
      type: z.string().optional(),
      immutable: z.boolean().optional(),
      labels: z.record(z.string(), z.string()).optional(),
      annotations: z.record(z.string(), z.string()).optional(),
    })
    .optional(),
  /** The `ownerReferences` of a deleted original. */
  owners: z.array(z.looseObject({ apiVersion: z.string(), kind: z.string(), name: z.string() })).optional(),
})

/** The Secret or ConfigMap whose values a copy holds, under their own keys. */
export type CopyOrigin = z.infer<typeof originSchema>

/** What a copy is of, if it holds one of Helm's records. */
export const RECORD_ORIGIN = 'Release'

/**
 * Saves data in a Secret beside the original, so that no new party can read it. An existing copy is left as it is.
 * Copies lack the backups' label, so pruning never deletes them.
 */
export async function saveCopy(
  kube: KubeClient,
  address: Address,
  data: Record<string, string>,
  origin?: CopyOrigin,
): Promise<void> {
  const metadata = {
    ...address,
    labels: { [LABEL]: 'true' },
    annotations: {
      [FORMAT_ANNOTATION]: String(FORMAT),
      [ORIGIN_ANNOTATION]: origin && JSON.stringify(origin),
    },
  }
  await kube
    .create(SECRETS, { metadata, type: 'shipstep/copy', immutable: true, data })
    .catch(async (error: unknown) => {
      if (!hasStatus(error, 409)) throw error
      await readCopy(kube, address)
    })
}

/** Reads a copy, if it exists. A copy in a newer format is refused. */
export async function readCopy(kube: KubeClient, address: Address): Promise<LiveObject | undefined> {
  const copy = await kube.get(SECRETS, address)
  const format = Number(copy?.metadata.annotations?.[FORMAT_ANNOTATION] ?? FORMAT)
  if (format <= FORMAT) return copy
  throw new ShipstepError(
    `The copy in Secret ${address.namespace}/${address.name} is in format ${format}, and this shipstep reads format ${FORMAT}`,
    'It was left as it is. Use the newer shipstep that wrote it.',
  )
}

/** Returns what a copy of values was made from. A remedy's copy and a damaged one give undefined. */
export function parseCopyOrigin({ annotations }: Metadata): CopyOrigin | undefined {
  return originSchema.safeParse(tryParseYaml(annotations?.[ORIGIN_ANNOTATION])).data
}

/** A copy of values, as reports and `status` list it. */
export interface CopySummary extends NamespacedName {
  of: Pick<CopyOrigin, 'kind' | 'name'>
  run: string
}

export function summarizeCopy({
  copy: { namespace, name },
  origin,
}: {
  copy: NamespacedName
  origin: CopyOrigin
}): CopySummary {
  return { namespace, name, of: { kind: origin.kind, name: origin.name }, run: origin.run }
}

export async function listCopies(
  kube: KubeClient,
  namespace: string,
): Promise<{ copy: NamespacedName; origin: CopyOrigin }[]> {
  const secrets = await listAll(kube, SECRETS, { namespace, labelSelector: LABEL, metadataOnly: true })
  return secrets.flatMap(({ metadata }) => {
    const origin = parseCopyOrigin(metadata)
    return origin ? { copy: { namespace, name: metadata.name }, origin } : []
  })
}
