import { createReadStream } from 'node:fs'
import { buffer } from 'node:stream/consumers'
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js'
import { z } from 'zod'
import { isRecord } from '../../objects/object.ts'
import { errorCode, ShipstepError } from '../../util/errors.ts'

const SCHEMA_VERSION = 1
const MAX_BYTES = 64 * 1024 ** 2

const objectSchema = z.object({ kind: z.string(), namespace: z.string(), name: z.string() })
const digestsSchema = z.object({
  digest: z
    .string()
    .nullish()
    .transform((it) => it ?? undefined),
  visibleDigest: z.string().optional(),
  masked: z.array(z.tuple([z.number(), z.number()])).optional(),
})
const fieldsSchema = z.array(digestsSchema.extend({ path: z.string() }))
/** A hook's `fields` are optional, since an older shipstep did not write them. */
const hookSchema = digestsSchema.extend({
  release: z.string(),
  event: z.string(),
  kind: z.string(),
  name: z.string().optional(),
  namespace: z.string().optional(),
  fields: fieldsSchema.optional(),
})
const planSchema = z.object({
  schemaVersion: z.literal(SCHEMA_VERSION),
  command: z.enum(['up', 'sync']),
  dryRun: z.literal(true),
  outcome: z.enum(['planned', 'blocked']),
  cluster: z.object({ context: z.string(), server: z.string(), uid: z.string().nullable() }),
  from: z.string().nullable(),
  to: z.string().nullable(),
  steps: z.array(z.object({ key: z.string() })),
  sync: z
    .object({
      releases: z.array(
        z.object({ release: z.string(), action: z.string(), retryHooks: z.array(hookSchema).optional() }),
      ),
      hooks: z.array(hookSchema),
      applyHooks: z.array(hookSchema).default([]),
      skippedHooks: z.array(hookSchema).default([]),
      remedies: z.array(objectSchema.extend({ do: z.string() })),
    })
    .nullable(),
  releases: z.array(z.object({ application: z.string().optional() })).default([]),
  changes: z.array(
    objectSchema.extend({
      release: z.string().nullable(),
      application: z.string().optional(),
      action: z.string(),
      apiVersion: z.string(),
      certain: z.boolean(),
      digest: z.string().optional(),
      visibleDigest: z.string().optional(),
      fields: fieldsSchema,
    }),
  ),
})

/** The output of `plan -o json`, as far as it binds a run. */
export type ReviewedPlan = z.infer<typeof planSchema>

export async function readPlanFile(file: string): Promise<ReviewedPlan> {
  const unreadable = (error: unknown): never => {
    throw new ShipstepError(`Cannot read the plan ${file} (${errorCode(error)})`, 'Check --plan.')
  }
  // Read one byte past the limit to detect a file that is too large, since a pipe has no size to ask for.
  const bytes = await buffer(createReadStream(file, { end: MAX_BYTES })).catch(unreadable)
  if (bytes.length > MAX_BYTES)
    throw new ShipstepError(
      `The plan ${file} is larger than ${MAX_BYTES / 1024 ** 2} MiB`,
      'Make it without --diff.',
    )
  return parsePlan(legacyHookDecode(bytes), file)
}

export function parsePlan(text: string, file: string): ReviewedPlan {
  const damageError = (cause: string): ShipstepError =>
    new ShipstepError(
      `${file} is damaged, or is no plan: ${cause}`,
      'Make a new one with `shipstep plan -o json`, from stdout alone.',
    )
  let stored: unknown
  try {
    stored = JSON.parse(text)
  } catch {
    throw damageError(text.trim() ? 'it is not JSON' : 'it is empty')
  }
  if (isRecord(stored) && Number(stored.schemaVersion) > SCHEMA_VERSION) {
    throw new ShipstepError(
      `The plan ${file} has schemaVersion ${stored.schemaVersion}, and this shipstep reads ${SCHEMA_VERSION}`,
      'Use the newer shipstep that wrote it.',
    )
  }
  if (isRecord(stored) && stored.error) throw damageError('the command that wrote it failed')
  const { data, error } = planSchema.safeParse(stored)
  if (error)
    throw damageError(`${error.issues[0]?.path.join('.') || 'top level'}: ${error.issues[0]?.message}`)
  return data
}
