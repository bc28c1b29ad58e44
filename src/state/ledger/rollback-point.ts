import valid from 'semver/functions/valid.js'
import { z } from 'zod'

const RUNS_NAMED = 50
// With indentation, this is about a third of what a ConfigMap holds.
const ADOPTED_BYTES = 200 * 1024

export const versionSchema = z.string().refine((text) => valid(text) === text, 'not a version')

/** The uid tells a revision from one of the same number after a reinstall. */
const revisionSchema = z.object({ number: z.number(), uid: z.string() })
const releaseSchema = z.object({
  namespace: z.string(),
  name: z.string(),
  /** The revision that was deployed before the first run touched the release, or null if it was not installed. */
  before: revisionSchema.nullable(),
  /** The release's newest revision, as shipstep last saw it. */
  last: revisionSchema.nullable(),
  /** Helm was started after `last` was seen, so the next two revisions may be shipstep's. An atomic release makes two. */
  isInFlight: z.boolean(),
  /** How the sync ran Helm, so that a rollback can do the same. */
  runsHooks: z.boolean(),
  waits: z.boolean(),
  waitStrategy: z.string().optional(),
  waitsForJobs: z.boolean().optional(),
  timeout: z.string().optional(),
})

/** All that it takes to go back to before the last upgrade or sync, which may have taken several runs. */
export const rollbackPointSchema = z.object({
  state: z.enum(['unfinished', 'finished', 'rolling-back', 'rolled-back']),
  runs: z.array(z.string()),
  from: versionSchema.nullable(),
  to: versionSchema.nullable(),
  /** The ledger's `newestModule` as it was before. */
  newestModule: versionSchema.nullable(),
  /** The keys of the steps that have run, in order. */
  steps: z.array(z.string()),
  /** The releases, in the order in which they were first synced. */
  releases: z.array(releaseSchema),
  /**
   * The objects that existed before a release adopted them, by key, each with its old owner as `namespace/name` or ''.
   */
  adopted: z.record(z.string(), z.string()),
  /** The keys of the objects that a remedy has recreated. */
  recreated: z.array(z.string()),
  /** The first few manual edits that a chart has overwritten. Ledger format 2 named only their objects and releases. */
  overwritten: z.array(z.string()),
  /** The copies of the values that the deploy has deleted or overwritten, oldest first. */
  copies: z.array(z.object({ namespace: z.string(), name: z.string() })).default([]),
  /** How many CRDs were created or changed from `crds/`. */
  crds: z.number(),
  /** Why a rollback is impossible, if it is. */
  obstacle: z.string().optional(),
})

export type RollbackPoint = z.infer<typeof rollbackPointSchema>
export type TouchedRelease = z.infer<typeof releaseSchema>

export function newRollbackPoint(
  from: string | null,
  to: string | null,
  newestModule: string | null,
): RollbackPoint {
  return {
    state: 'unfinished',
    runs: [],
    from,
    to,
    newestModule,
    steps: [],
    releases: [],
    adopted: {},
    recreated: [],
    overwritten: [],
    copies: [],
    crds: 0,
  }
}

export function isOpenPoint(point: RollbackPoint | null): point is RollbackPoint {
  return point?.state === 'unfinished' || point?.state === 'rolling-back'
}

/** Returns the rollback point of a new run: the one that an earlier run left unfinished, or else `fresh`. */
export function joinRollbackPoint(
  point: RollbackPoint | null,
  fresh: RollbackPoint,
  runId: string,
): RollbackPoint {
  const joined = isOpenPoint(point) ? { ...point, to: fresh.to === fresh.from ? point.to : fresh.to } : fresh
  return { ...joined, state: 'unfinished', runs: [...joined.runs, runId].slice(-RUNS_NAMED) }
}

/** Records a release's state. Its `before` revision is kept from the first time that it was recorded. */
export function withRelease(point: RollbackPoint, release: TouchedRelease): RollbackPoint {
  const known = point.releases.find(
    ({ namespace, name }) => namespace === release.namespace && name === release.name,
  )
  const releases = known
    ? point.releases.map((it) => (it === known ? { ...release, before: known.before } : it))
    : [...point.releases, release]
  return { ...point, releases }
}

export function withAdopted(point: RollbackPoint, more: Record<string, string>): RollbackPoint {
  const adopted = { ...more, ...point.adopted }
  if (JSON.stringify(adopted).length <= ADOPTED_BYTES) return { ...point, adopted }
  return {
    ...point,
    obstacle: 'it adopted more objects than the ledger can list, and a rollback would delete them',
  }
}
