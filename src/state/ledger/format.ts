import valid from 'semver/functions/valid.js'
import { z } from 'zod'
import { deploySchema, versionSchema } from './deploy.ts'
import { inventorySchema } from './inventories.ts'
import { renderCacheEntrySchema } from './render-cache.ts'
import { runSchema } from './run-record.ts'
import { secretSourcesSchema } from './secret-sources.ts'
import { versionInKey } from './task-key.ts'

export const FORMAT = 4

const sparedSchema = z.object({
  group: z.string(),
  kind: z.string(),
  namespace: z.string(),
  name: z.string(),
  /** The object's uid, which is absent if the object could not be read. */
  uid: z.string().optional(),
  release: z.object({ namespace: z.string(), name: z.string() }),
})

/** The part of the ledger that people read, and may have to correct. */
export const plainPartSchema = z.object({
  format: z.literal(FORMAT),
  /** The deployed version, or null until the first `up`. */
  version: versionSchema.nullable(),
  /** The helmfile environment of the last `up` that had one. */
  environment: z.string().nullable(),
  /** The keys of the finished steps of upgrades above `version`. They are kept apart from `runs`, which drops old entries. */
  completed: z.array(z.string().refine((key) => valid(versionInKey(key)) !== null, 'not the key of a step')),
  /** The newest module that `up` has begun to run. A checkout without it is stale. */
  newestModule: versionSchema.nullable(),
  /** The first version on record, and the modules that have run since. Null while there is no version. */
  modules: z.object({ since: versionSchema, ran: z.array(versionSchema) }).nullable(),
  /** Auto-sync policies that have to go back on their Applications. */
  paused: z.array(
    z.object({
      server: z.string(),
      namespace: z.string(),
      name: z.string(),
      automated: z.record(z.string(), z.unknown()),
    }),
  ),
  /** The Secrets that hold objects which are being recreated. */
  recreating: z.array(z.object({ namespace: z.string(), name: z.string() })),
  /** The deletions that the gate has stopped, until a later run has settled them. */
  spared: z.array(sparedSchema),
  /** The history of runs, newest first. */
  runs: z.array(runSchema),
})

/** The part that grows with the number of releases, and is stored compressed. A release is named `namespace/name`. */
export const packedPartSchema = z.object({
  /** The history of deploys, newest first. */
  deploys: z.array(deploySchema),
  /** An upgrade's releases: those that are synced, each with the uid of its revision or '' if it is gone, and the rest. */
  partial: z
    .object({ to: versionSchema, synced: z.record(z.string(), z.string()), remaining: z.array(z.string()) })
    .nullable(),
  helmfiles: z.array(inventorySchema),
  /** The render cache. The user docs call an entry a proof. */
  proofs: z.array(renderCacheEntrySchema),
  /** The releases that Helm has synced, and whose `postsync` hooks may not have run. */
  owedHooks: z.array(z.string()),
  secretSources: z.record(z.string(), secretSourcesSchema),
  /** The namespaces in which a run has left a copy. */
  copyNamespaces: z.array(z.string()),
})

export const ledgerSchema = plainPartSchema.extend(packedPartSchema.shape)

export type SparedObject = z.infer<typeof sparedSchema>
export type Ledger = z.infer<typeof ledgerSchema>

export const EMPTY_LEDGER: Ledger = {
  format: FORMAT,
  version: null,
  environment: null,
  completed: [],
  newestModule: null,
  modules: null,
  paused: [],
  recreating: [],
  spared: [],
  runs: [],
  deploys: [],
  partial: null,
  helmfiles: [],
  proofs: [],
  owedHooks: [],
  secretSources: {},
  copyNamespaces: [],
}
