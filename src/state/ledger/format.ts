import compareVersions from 'semver/functions/compare.js'
import gt from 'semver/functions/gt.js'
import valid from 'semver/functions/valid.js'
import { z } from 'zod'
import { isRecord, keyOf, type NamespacedName, namespacedName } from '../../objects/object.ts'
import { digestPaths } from '../../objects/secrets/secret-paths.ts'
import { ShipstepError } from '../../util/errors.ts'
import { baselineSchema } from './baselines.ts'
import { inventorySchema } from './inventories.ts'
import { renderCacheEntrySchema } from './render-cache.ts'
import { newRollbackPoint, type RollbackPoint, rollbackPointSchema, versionSchema } from './rollback-point.ts'
import { type RunRecord, runSchema } from './run-record.ts'
import { type SecretSources, secretSourcesSchema, withSecretSources } from './secret-sources.ts'
import { isHelmfileKey, isStepKey, isSyncKeyOf, versionInKey } from './task-key.ts'

const FORMAT = 4
const SPARED_KEPT = 500

const format1Schema = z.object({
  format: z.literal(1),
  /** The deployed version, or null while only `run` has been used. */
  version: versionSchema.nullable(),
  /**
   * The keys of the finished tasks of upgrades above `version`. They are kept apart from `runs`, which drops old
   * entries.
   */
  completed: z.array(z.string().refine((key) => valid(versionInKey(key)) !== null, 'not the key of a step')),
  /** Auto-sync policies that have to go back on their Applications. */
  paused: z.array(
    z.object({
      server: z.string(),
      namespace: z.string(),
      name: z.string(),
      automated: z.record(z.string(), z.unknown()),
    }),
  ),
  /** The history of runs, newest first. */
  runs: z.array(runSchema),
})

const pathsSchema = z.array(z.array(z.string())).default([])
/** Up to format 3, the rollback point had the first paths at which each release's values were secret. */
const format2PointSchema = rollbackPointSchema.extend({
  releases: z.array(
    rollbackPointSchema.shape.releases.element.extend({
      secretPaths: pathsSchema,
      formerSecretPaths: pathsSchema,
    }),
  ),
})

const format2Schema = format1Schema.extend({
  format: z.literal(2),
  /** The newest module that `up` has begun to run. A checkout without it is stale. */
  newestModule: versionSchema.nullable(),
  /** The synced and the remaining releases, as `namespace/name`, of an upgrade that has not synced them all. */
  partial: z
    .object({ to: versionSchema, synced: z.array(z.string()), remaining: z.array(z.string()) })
    .nullable(),
  /** The Secrets that hold objects which are being recreated. */
  recreating: z.array(z.object({ namespace: z.string(), name: z.string() })),
  rollback: format2PointSchema.nullable(),
})

const sparedSchema = z.object({
  group: z.string(),
  kind: z.string(),
  namespace: z.string(),
  name: z.string(),
  /** The object's uid, which is absent if the object could not be read. */
  uid: z.string().optional(),
  release: z.object({ namespace: z.string(), name: z.string() }),
})

const format3Schema = format2Schema.extend({
  format: z.literal(3),
  /** The deletions that the gate has stopped, until a later run has settled them. */
  spared: z.array(sparedSchema),
  /** The first version on record, and the modules that have run since. Null while there is no version. */
  modules: z.object({ since: versionSchema, ran: z.array(versionSchema) }).nullable(),
  helmfiles: z.array(inventorySchema).default([]),
  baselines: z.array(baselineSchema).default([]),
  /** The render cache. The user docs call an entry a proof. */
  proofs: z.array(renderCacheEntrySchema).default([]),
  /** The releases that Helm has synced, and whose `postsync` hooks may not have run. */
  owedHooks: z.array(z.string()).default([]),
})

const ledgerSchema = format3Schema.extend({
  format: z.literal(FORMAT),
  rollback: rollbackPointSchema.nullable(),
  secretSources: z.record(z.string(), secretSourcesSchema),
  /** The namespaces in which a run has left a copy of values. */
  copyNamespaces: z.array(z.string()),
})

export type SparedObject = z.infer<typeof sparedSchema>
export type Ledger = z.infer<typeof ledgerSchema>

export const EMPTY_LEDGER: Ledger = {
  format: FORMAT,
  version: null,
  completed: [],
  paused: [],
  runs: [],
  newestModule: null,
  partial: null,
  recreating: [],
  rollback: null,
  spared: [],
  modules: null,
  helmfiles: [],
  baselines: [],
  proofs: [],
  owedHooks: [],
  secretSources: {},
  copyNamespaces: [],
}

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
    ...newRollbackPoint(old.version, last.to, null),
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
function toFormat3(old: z.infer<typeof format2Schema>): z.infer<typeof format3Schema> {
  const ups = old.runs.filter(({ command }) => command.startsWith('up'))
  const since = ups.at(-1)?.from ?? old.version
  const targets = [old.newestModule, ...ups.map(({ to }) => to)].filter((version) => version !== null)
  const ran = [...new Set([...recordedModules(old.completed, old.runs), ...targets])]
  return { ...EMPTY_LEDGER, ...old, format: 3, modules: since ? { since, ran } : null }
}

function toFormat4(old: z.infer<typeof format3Schema>): Ledger {
  const sources = (old.rollback?.releases ?? []).map((it): [string, SecretSources] => [
    namespacedName(it),
    { places: digestPaths([...it.secretPaths, ...it.formerSecretPaths]) },
  ])
  const rollback = old.rollback && rollbackPointSchema.parse(old.rollback)
  return { ...EMPTY_LEDGER, ...old, format: FORMAT, rollback, secretSources: withSecretSources({}, sources) }
}

/** Returns the versions of the modules whose steps the ledger has, oldest first. */
function recordedModules(completed: string[], runs: RunRecord[]): string[] {
  return [...completed, ...runs.flatMap(({ steps }) => steps.map(({ key }) => key))]
    .filter((key) => isStepKey(key))
    .map(versionInKey)
    .filter((version) => valid(version) === version)
    .sort(compareVersions)
}

export function parseLedger(text: string | undefined, place: string): Ledger {
  const damageError = (cause: string): ShipstepError =>
    new ShipstepError(
      `The ledger in ${place} is damaged: ${cause}`,
      'It was left as it is. Fix it, or save a copy, delete it and run `up --from` the deployed version.',
    )
  let stored: unknown
  try {
    stored = JSON.parse(text ?? '')
  } catch {
    throw damageError(text === undefined ? 'it has no key ledger.json' : 'it is not JSON')
  }
  if (isRecord(stored) && typeof stored.format === 'number' && stored.format > FORMAT) {
    throw new ShipstepError(
      `The ledger in ${place} is in format ${stored.format}, and this shipstep reads format ${FORMAT}`,
      'It was left as it is. Use the newer shipstep that wrote it.',
    )
  }
  const { data, error } = z
    .discriminatedUnion('format', [format1Schema, format2Schema, format3Schema, ledgerSchema])
    .safeParse(stored)
  if (error)
    throw damageError(`${error.issues[0]?.path.join('.') || 'top level'}: ${error.issues[0]?.message}`)
  if (data.format === FORMAT) return data
  if (data.format === 3) return toFormat4(data)
  return toFormat4(toFormat3(data.format === 1 ? toFormat2(data) : data))
}

export function withCompleted(ledger: Ledger, key: string): Ledger {
  return { ...ledger, completed: [...new Set([...ledger.completed, key])] }
}

export function withVersion(ledger: Ledger, version: string): Ledger {
  const completed = ledger.completed.filter((key) => gt(versionInKey(key), version))
  const partial = ledger.partial && gt(ledger.partial.to, version) ? ledger.partial : null
  return { ...ledger, version, completed, partial }
}

export function withModuleBegun(ledger: Ledger, version: string): Ledger {
  return ledger.newestModule && gt(ledger.newestModule, version)
    ? ledger
    : { ...ledger, newestModule: version }
}

export function withRollbackPoint(ledger: Ledger, change: (point: RollbackPoint) => RollbackPoint): Ledger {
  return ledger.rollback ? { ...ledger, rollback: change(ledger.rollback) } : ledger
}

export function withReleaseSynced(ledger: Ledger, release: string): Ledger {
  const { partial } = ledger
  if (!partial) return ledger
  const remaining = partial.remaining.filter((other) => other !== release)
  return { ...ledger, partial: { ...partial, synced: [...new Set([...partial.synced, release])], remaining } }
}

/** Marks releases as not synced, so that they are synced again before the version is recorded. */
export function withoutSynced(ledger: Ledger, releases: string[]): Ledger {
  const { partial } = ledger
  if (!partial || releases.length === 0) return ledger
  return {
    ...ledger,
    completed: ledger.completed.filter((key) => !isSyncKeyOf(partial.to, key)),
    partial: {
      ...partial,
      synced: partial.synced.filter((it) => !releases.includes(it)),
      remaining: [...new Set([...partial.remaining, ...releases])],
    },
  }
}

/** Records that these modules have run. The first call also records from which version on the list is complete. */
export function withModulesRun(ledger: Ledger, versions: string[]): Ledger {
  const { since = ledger.version, ran = [] } = ledger.modules ?? {}
  return since ? { ...ledger, modules: { since, ran: [...new Set([...ran, ...versions])] } } : ledger
}

export function withSpared(ledger: Ledger, object: SparedObject): Ledger {
  const others = ledger.spared.filter((it) => keyOf(it) !== keyOf(object))
  if (others.length < SPARED_KEPT) return { ...ledger, spared: [...others, object] }
  throw new ShipstepError(`The ledger already holds ${SPARED_KEPT} spared objects, which is its limit`)
}

/**
 * Records a copy of values. It joins the rollback point only during a deploy, so that a rollback never restores its
 * own copies.
 */
export function withCopy(ledger: Ledger, copy: NamespacedName): Ledger {
  const copyNamespaces = [...new Set([...ledger.copyNamespaces, copy.namespace])]
  return withRollbackPoint({ ...ledger, copyNamespaces }, (point) =>
    point.state === 'unfinished' ? { ...point, copies: [...point.copies, copy] } : point,
  )
}
