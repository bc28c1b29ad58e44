import valid from 'semver/functions/valid.js'
import { z } from 'zod'

const RUNS_NAMED = 50
// With indentation, about a third of what a ConfigMap holds.
const ADOPTED_BYTES = 200 * 1024

export const versionSchema = z.string().refine((text) => valid(text) === text, 'not a version')

/** The uid tells a revision from one of the same number after a reinstall. */
const revisionSchema = z.object({ number: z.number(), uid: z.string() })
const releaseSchema = z.object({
  namespace: z.string(),
  name: z.string(),
  /** What was deployed before the first run touched it. Null if it was not installed. */
  before: revisionSchema.nullable(),
  /** Its newest revision, as shipstep last saw it. */
  last: revisionSchema.nullable(),
  /** Helm has been started since, so the next two revisions may be shipstep's: an atomic release makes two. */
  isInFlight: z.boolean(),
  /** How the sync ran Helm, so that the way back can do the same. */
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
  /** In the order in which they were first synced. */
  releases: z.array(releaseSchema),
  /** Objects that existed before they became a release's: each key with its old owner, `namespace/name`, or ''. */
  adopted: z.record(z.string(), z.string()),
  /** The keys of the objects that a remedy has recreated. */
  recreated: z.array(z.string()),
  /** The first few manual edits that a chart has overwritten. Ledger format 2 named only their objects and releases. */
  overwritten: z.array(z.string()),
  /** The copies of the values that it has deleted or overwritten, the oldest first. */
  copies: z.array(z.object({ namespace: z.string(), name: z.string() })).default([]),
  /** How many CRDs were created or changed from `crds/`. */
  crds: z.number(),
  /** Why there is no way back, if there is none. */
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

/** A run goes on with what an earlier one left unfinished, and otherwise starts a new point. */
export function joinedBy(point: RollbackPoint | null, fresh: RollbackPoint, runId: string): RollbackPoint {
  const joined = isOpenPoint(point) ? { ...point, to: fresh.to === fresh.from ? point.to : fresh.to } : fresh
  return { ...joined, state: 'unfinished', runs: [...joined.runs, runId].slice(-RUNS_NAMED) }
}

/** Notes where a release stands. What it was before, only the first note says. */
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
