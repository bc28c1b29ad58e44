// The ledger's earlier formats, and the way from each to the next.

import compareVersions from 'semver/functions/compare.js'
import gt from 'semver/functions/gt.js'
import valid from 'semver/functions/valid.js'
import { z } from 'zod'
import { namespacedName } from '../../objects/object.ts'
import { digestPaths } from '../../objects/secrets/secret-paths.ts'
import { baselineSchema } from './baselines.ts'
import {
  type Deploy,
  deploySchema,
  EMPTY_DEPLOY,
  mannerSchema,
  OLD_INTENTS,
  revisionSchema,
  versionSchema,
} from './deploy.ts'
import { EMPTY_LEDGER, FORMAT, type Ledger, packedPartSchema, plainPartSchema } from './format.ts'
import type { HelmfileInventory } from './inventories.ts'
import type { RunRecord } from './run-record.ts'
import { withSecretSources } from './secret-sources.ts'
import { isHelmfileKey, isStepKey, versionInKey } from './task-key.ts'

const pathsSchema = z.array(z.array(z.string())).default([])

/** Up to format 3, the ledger had only the last deploy, and called it the rollback point. */
const pointSchema = deploySchema
  .pick({ state: true, runs: true, from: true, to: true, newestModule: true, steps: true })
  .extend({
    ...deploySchema.pick({ adopted: true, recreated: true, overwritten: true, crds: true, obstacle: true })
      .shape,
    releases: z.array(
      mannerSchema.extend({
        namespace: z.string(),
        name: z.string(),
        before: revisionSchema.nullable(),
        last: revisionSchema.nullable(),
        isInFlight: z.boolean(),
        secretPaths: pathsSchema,
        formerSecretPaths: pathsSchema,
      }),
    ),
  })

const format1Schema = plainPartSchema
  .pick({ version: true, completed: true, paused: true, runs: true })
  .extend({ format: z.literal(1) })

const format2Schema = format1Schema.extend({
  ...plainPartSchema.pick({ newestModule: true, recreating: true }).shape,
  format: z.literal(2),
  partial: z
    .object({ to: versionSchema, synced: z.array(z.string()), remaining: z.array(z.string()) })
    .nullable(),
  rollback: pointSchema.nullable(),
})

const format3Schema = format2Schema.extend({
  ...plainPartSchema.pick({ spared: true, modules: true }).shape,
  format: z.literal(3),
  helmfiles: packedPartSchema.shape.helmfiles.default([]),
  proofs: packedPartSchema.shape.proofs.default([]),
  owedHooks: packedPartSchema.shape.owedHooks.default([]),
  baselines: z.array(baselineSchema).default([]),
})

type Format3 = z.infer<typeof format3Schema>

/** Parses a ledger of an earlier format into today's. */
export const oldLedgerSchema = z
  .discriminatedUnion('format', [format1Schema, format2Schema, format3Schema])
  .transform((old) => toFormat4(old.format === 3 ? old : toFormat3(old.format === 1 ? toFormat2(old) : old)))

/** Format 1 has no revisions, so an upgrade whose sync it has begun cannot be rolled back. */
function toFormat2(old: z.infer<typeof format1Schema>): z.infer<typeof format2Schema> {
  const ups = old.runs.filter(({ command }) => command.startsWith('up'))
  const unfinished = ups.filter(({ to }) => to && old.version && gt(to, old.version))
  const steps = unfinished.flatMap((run) => run.steps)
  const hasSynced = [...old.completed, ...steps.map(({ key }) => key)].some(isHelmfileKey)
  const isSkipped = (key: string): boolean =>
    steps.some((step) => step.key === key && step.status === 'skipped')
  const [last] = unfinished
  const point = last && {
    ...EMPTY_DEPLOY,
    from: old.version,
    to: last.to,
    releases: [],
    runs: unfinished.map(({ id }) => id).reverse(),
    steps: old.completed.filter((key) => isStepKey(key) && !isSkipped(key)),
    obstacle: hasSynced ? 'an older shipstep began its sync, and recorded no revisions' : undefined,
  }
  return {
    ...old,
    format: 2,
    newestModule: recordedModules(old.completed, ups).at(-1) ?? null,
    partial: null,
    recreating: [],
    rollback: point ?? null,
  }
}

/** Format 2 knows which modules have run only as far back as its history goes. */
function toFormat3(old: z.infer<typeof format2Schema>): Format3 {
  const ups = old.runs.filter(({ command }) => command.startsWith('up'))
  const since = ups.at(-1)?.from ?? old.version
  const targets = [old.newestModule, ...ups.map(({ to }) => to)].filter((version) => version !== null)
  const ran = [...new Set([...recordedModules(old.completed, old.runs), ...targets])]
  return { ...EMPTY_LEDGER, ...old, format: 3, baselines: [], modules: since ? { since, ran } : null }
}

function toFormat4(old: Format3): Ledger {
  const { rollback: point, baselines, partial, ...rest } = old
  const releases = new Map(point?.releases.map((it) => [namespacedName(it), it]))
  const lastUp = old.runs.find(({ command, releases }) => command === 'up' && releases)
  const uidOf = (release: string): [string, string] => [release, releases.get(release)?.last?.uid ?? '']
  return {
    ...EMPTY_LEDGER,
    ...rest,
    format: FORMAT,
    environment: inventoryOf(old, lastUp?.releases?.[0]?.release)?.environment ?? null,
    deploys: (point ? toDeploys(point, old) : baselines.length > 0 ? [EMPTY_DEPLOY] : []).map((it) => ({
      ...it,
      baselines,
    })),
    partial: partial && { ...partial, synced: Object.fromEntries(partial.synced.map(uidOf)) },
    secretSources: withSecretSources(
      {},
      [...releases].map(([release, it]) => [
        release,
        { places: digestPaths([...it.secretPaths, ...it.formerSecretPaths]) },
      ]),
    ),
  }
}

type Point = z.infer<typeof pointSchema>

function inventoryOf({ helmfiles }: Format3, release = ''): HelmfileInventory | undefined {
  return helmfiles.find(({ releases }) => releases.includes(release))
}

/** One rollback point could take in the syncs of several helmfiles. Each gets a deploy, with the runs that synced its releases. */
function toDeploys(point: Point, old: Format3): Deploy[] {
  const inventoryAt = (release: Point['releases'][number]): HelmfileInventory | undefined =>
    inventoryOf(old, namespacedName(release))
  const inventories = [...new Set(point.releases.map(inventoryAt))].filter((it) => it !== undefined)
  if (inventories.length < 2 || point.from !== point.to || point.steps.length > 0)
    return [toDeploy(point, old, inventories[0])]
  return inventories.reverse().map((inventory) => {
    const releases = point.releases.filter((it) => (inventoryAt(it) ?? inventories[0]) === inventory)
    const isOthers = (id: string): boolean =>
      old.runs.some(
        (run) =>
          run.id === id &&
          run.releases?.every(({ release }) => (inventoryOf(old, release) ?? inventory) !== inventory),
      )
    const runs = point.runs.filter((id) => !isOthers(id))
    return toDeploy({ ...point, releases, runs: runs.length > 0 ? runs : point.runs }, old, inventory)
  })
}

function toDeploy(point: Point, { runs }: Format3, inventory: HelmfileInventory | undefined): Deploy {
  const { steps = [] } = runs.find(({ id }) => id === point.runs.at(-1)) ?? {}
  const hasSynced = steps.some(({ key, status }) => isHelmfileKey(key) && status === 'succeeded')
  return {
    ...EMPTY_DEPLOY,
    ...point,
    changedBy: point.runs,
    environment: inventory?.environment ?? null,
    helmfile: inventory
      ? { file: inventory.file, environment: inventory.environment, checkout: inventory.checkout }
      : null,
    intent: OLD_INTENTS[hasSynced ? 'synced' : 'halfSynced'],
    releases: point.releases.map(({ last, isInFlight, secretPaths, formerSecretPaths, ...release }) => ({
      ...release,
      after: last,
      seen: last?.number ?? 0,
      ...(isInFlight && { isInFlight }),
      // Whether the last revision has failed is not on record, so the release has to be read.
      ...(point.state !== 'finished' && { stage: 'started' as const }),
    })),
  }
}

/** Returns the versions of the modules whose steps the ledger has, oldest first. */
function recordedModules(completed: string[], runs: RunRecord[]): string[] {
  return [...completed, ...runs.flatMap(({ steps }) => steps.map(({ key }) => key))]
    .filter((key) => isStepKey(key))
    .map(versionInKey)
    .filter((version) => valid(version) === version)
    .sort(compareVersions)
}
