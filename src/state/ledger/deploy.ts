import valid from 'semver/functions/valid.js'
import { z } from 'zod'
import { type NamespacedName, namespacedName } from '../../objects/object.ts'
import { baselineSchema } from './baselines.ts'
import { helmfileIdSchema } from './inventories.ts'

export const versionSchema = z.string().refine((text) => valid(text) === text, 'not a version')

/** The uid tells a revision from one of the same number after a reinstall. */
export const revisionSchema = z.object({ number: z.number(), uid: z.string() })

/** How the sync ran Helm, so that a rollback can do the same. */
export const mannerSchema = z.object({
  runsHooks: z.boolean(),
  waits: z.boolean(),
  waitStrategy: z.string().optional(),
  waitsForJobs: z.boolean().optional(),
  timeout: z.string().optional(),
})

const releaseSchema = mannerSchema.extend({
  namespace: z.string(),
  name: z.string(),
  /** The revision that a rollback leads to, or null if the release was not installed. */
  before: revisionSchema.nullable(),
  /** The newest revision that the deploy has made, or null if it uninstalled the release. It is absent until either happens. */
  after: revisionSchema.nullable().optional(),
  /** The number of the newest revision that shipstep knows of, or 0. */
  seen: z.number(),
  /** Helm may have been called since `after` was noted, so the release has to be read again. */
  stage: z.enum(['planned', 'started']).optional(),
  /** What is wrong with `after`, if anything. A revision is also `pending` while its uninstall has not ended. */
  fault: z.enum(['pending', 'failed', 'unhealthy']).optional(),
  /** An earlier revision of the same upgrade that was sound. A later deploy inherits this in place of `before`. */
  lastGood: revisionSchema.optional(),
  /** `before` was found unhealthy. */
  wasUnhealthy: z.boolean().optional(),
  mayUninstall: z.boolean().optional(),
  /** The release has helmfile hooks that run before Helm, or after it. */
  hasPreHooks: z.boolean().optional(),
  hasPostHooks: z.boolean().optional(),
  /** The Secret that holds Helm's record of `before`, since the deploy has uninstalled the release. */
  savedRecord: z.string().optional(),
  /** Up to format 3, revisions did not name their run. This says that the one after `seen` is the deploy's. */
  isInFlight: z.boolean().optional(),
})

/** A run together with its retries, and all that it takes to undo them. */
export const deploySchema = z.object({
  state: z.enum(['unfinished', 'finished', 'rolling-back', 'rolled-back']),
  /** The ids of its runs, oldest first. */
  runs: z.array(z.string()),
  /** Those of them that have changed something, or were killed when they might have. */
  changedBy: z.array(z.string()),
  /** The ids of the runs that have rolled it back, or tried to. */
  rollbacks: z.array(z.string()),
  /** The helmfile, or null if the deploy had only steps. */
  helmfile: helmfileIdSchema.nullable(),
  /** The helmfile environment, if the deploy had or named one. */
  environment: z.string().nullable(),
  /** `HELM_DRIVER`, which says where Helm's records are. Formats 1 to 3 did not note it. */
  helmDriver: z.string().optional(),
  /** A keyed digest of what it set out to deploy, by which a retry is recognised. */
  intent: z.string().optional(),
  /** The two versions differ for an upgrade, and for no other deploy. */
  from: versionSchema.nullable(),
  to: versionSchema.nullable(),
  /** The ledger's `newestModule` and `environment` as they were before. */
  newestModule: versionSchema.nullable(),
  formerEnvironment: z.string().nullable(),
  /** The keys of the steps that have run, in order. */
  steps: z.array(z.string()),
  /** The releases, in the order in which they were first synced. */
  releases: z.array(releaseSchema),
  /** The revision numbers of the releases that were installed before the first step, which may uninstall one. */
  installed: z.record(z.string(), z.number()),
  baselines: z.array(baselineSchema),
  /** The objects that existed before a release adopted them, by key, each with its old owner as `namespace/name` or ''. */
  adopted: z.record(z.string(), z.string()),
  /** The keys of the objects that a remedy has recreated. */
  recreated: z.array(z.string()),
  /** The first few manual edits that a chart has overwritten. Ledger format 2 named only their objects and releases. */
  overwritten: z.array(z.string()),
  /** The first few objects that it was allowed to delete with their data, as uids by key. */
  deletedData: z.record(z.string(), z.string()),
  /** The copies of the values that it has deleted or overwritten, oldest first. */
  copies: z.array(z.object({ namespace: z.string(), name: z.string(), release: z.string() })),
  /** How many CRDs were created or changed from `crds/`. */
  crds: z.number(),
  /** Why a rollback is impossible, if it is. */
  obstacle: z.string().optional(),
})

export type Deploy = z.infer<typeof deploySchema>
export type DeployedRelease = z.infer<typeof releaseSchema>
export type RevisionId = z.infer<typeof revisionSchema>

export const EMPTY_DEPLOY: Deploy = {
  state: 'unfinished',
  runs: [],
  changedBy: [],
  rollbacks: [],
  helmfile: null,
  environment: null,
  formerEnvironment: null,
  from: null,
  to: null,
  newestModule: null,
  steps: [],
  releases: [],
  installed: {},
  baselines: [],
  adopted: {},
  recreated: [],
  overwritten: [],
  deletedData: {},
  copies: [],
  crds: 0,
}

export function isOpen({ state }: Deploy): boolean {
  return state === 'unfinished' || state === 'rolling-back'
}

export function isUpgrade({ from, to }: Pick<Deploy, 'from' | 'to'>): boolean {
  return from !== to
}

export function hasChanged({ changedBy }: Deploy): boolean {
  return changedBy.length > 0
}

export function isTouched({ after }: DeployedRelease): boolean {
  return after !== undefined
}

/** Whether the run is one of the deploy's, or rolls it back. */
export function hasRun({ runs, rollbacks }: Deploy, runId: string | undefined): boolean {
  return runId !== undefined && (runs.includes(runId) || rollbacks.includes(runId))
}

export function releaseOf(
  deploy: Deploy | undefined,
  { namespace, name }: NamespacedName,
): DeployedRelease | undefined {
  return deploy?.releases.find((it) => it.name === name && it.namespace === namespace)
}

export function touchedReleases(deploy: Deploy): string[] {
  return deploy.releases.filter(isTouched).map(namespacedName)
}

/** Returns the newest deploy that has touched the release and has not been rolled back. */
export function lastDeployOf(deploys: Deploy[], release: NamespacedName): Deploy | undefined {
  return deploys.find(
    (deploy) => deploy.state !== 'rolled-back' && releaseOf(deploy, release)?.after !== undefined,
  )
}

/** Whether a revision is the work of this deploy, or of its rollback. */
export function isOwnRevision(
  deploy: Deploy,
  { after, seen, isInFlight }: DeployedRelease,
  { number, uid, runId }: RevisionId & { runId?: string },
): boolean {
  return hasRun(deploy, runId) || uid === after?.uid || (isInFlight === true && !runId && number === seen + 1)
}

/** What stands for the intent of a deploy from format 2 or 3, which recorded none. */
export const OLD_INTENTS = { synced: 'synced', halfSynced: 'half-synced' }
