import { z } from 'zod'
import { HEALTH_STATUSES } from '../../objects/status.ts'
import { versionSchema } from './deploy.ts'

const RUNS_KEPT = 20
// A ConfigMap holds 1 MiB. This leaves room for the deploys.
const HISTORY_BYTES = 320 * 1024
const ENTRIES_KEPT = { steps: 200, accepted: 500, releases: 100, deleted: 100, health: 20 }
const ERROR_LENGTH = 300

const stepSchema = z.object({
  key: z.string(),
  status: z.enum(['running', 'succeeded', 'skipped', 'failed', 'interrupted']),
  startedAt: z.iso.datetime(),
  finishedAt: z.iso.datetime().optional(),
  /** Why the step was skipped, or the first line of its error. */
  note: z.string().optional(),
})
const objectSchema = z.object({ kind: z.string(), namespace: z.string(), name: z.string() })
export const runSchema = z.object({
  id: z.string(),
  command: z.string(),
  operator: z.string(),
  from: versionSchema.nullable(),
  /** The target version, or null for a sync or a rollback on a cluster with no version. */
  to: versionSchema.nullable(),
  status: z.enum(['running', 'succeeded', 'failed', 'interrupted', 'unhealthy', 'rolled-back']),
  startedAt: z.iso.datetime(),
  finishedAt: z.iso.datetime().optional(),
  steps: z.array(stepSchema),
  /** The findings that this run's operator let pass, with `--accept` or through a module. */
  accepted: z
    .array(
      z.object({
        rule: z.string(),
        kind: z.string().nullable(),
        namespace: z.string().nullable(),
        name: z.string().nullable(),
        by: z.string(),
      }),
    )
    .optional(),
  /** The user name by which the API server knows the operator. */
  user: z.string().optional(),
  /** The commit of the helmfile's repository, and whether tracked files differed from it. */
  commit: z.object({ id: z.string(), isModified: z.boolean() }).optional(),
  /** The releases for which the run called Helm, with the number of their objects that changed. */
  releases: z
    .array(
      z.object({
        release: z.string(),
        action: z.string(),
        fromChart: z.string().nullable(),
        toChart: z.string().nullable(),
        changes: z.number(),
        hasFailed: z.boolean().optional(),
      }),
    )
    .optional(),
  deleted: z.array(objectSchema.extend({ isRecreated: z.boolean() })).optional(),
  health: z
    .object({
      /** False if the health was only read once at the end of the run, with no waiting. */
      wasVerified: z.boolean(),
      counts: z.partialRecord(z.enum(HEALTH_STATUSES), z.number()),
      /** The objects that were neither healthy nor unknown. */
      objects: z.array(
        objectSchema.extend({ release: z.string(), status: z.enum(HEALTH_STATUSES), message: z.string() }),
      ),
    })
    .optional(),
  /** The run has changed no object, and run no step. */
  isIdle: z.boolean().optional(),
  /** How many entries of each list there was no room for. */
  omitted: z.record(z.string(), z.number()).optional(),
})

export type RunRecord = z.infer<typeof runSchema>
export type StepRecord = z.infer<typeof stepSchema>

/** Adds or updates a run. Its writer holds the lock, so any other that seems to be running was killed. */
export function withRun(history: RunRecord[], run: RunRecord): RunRecord[] {
  const earlier = history.filter(({ id }) => id !== run.id).map(markInterrupted)
  const runs = [truncateRun(run), ...earlier]
  const isFull = (): boolean =>
    runs.length > RUNS_KEPT || Buffer.byteLength(JSON.stringify(runs, null, 1)) > HISTORY_BYTES
  while (runs.length > 1 && isFull()) {
    // Drop idle runs first, so that a pipeline that syncs at every merge does not push out the runs that did something.
    const idle = runs.findLastIndex(
      ({ isIdle, status }, index) => index > 1 && isIdle && status === 'succeeded',
    )
    runs.splice(idle, 1)
  }
  return runs
}

function truncateRun(run: RunRecord): RunRecord {
  const omitted = { ...run.omitted }
  const first = <T>(list: keyof typeof ENTRIES_KEPT, entries: T[]): T[] => {
    if (entries.length > ENTRIES_KEPT[list]) omitted[list] = entries.length - ENTRIES_KEPT[list]
    return entries.slice(0, ENTRIES_KEPT[list])
  }
  const { steps, accepted, releases, deleted, health } = run
  return {
    ...run,
    // Keep the last steps, since they say how the run ended.
    steps: first('steps', steps.toReversed()).reverse(),
    ...(accepted && { accepted: first('accepted', accepted) }),
    ...(releases && { releases: first('releases', releases) }),
    ...(deleted && { deleted: first('deleted', deleted) }),
    ...(health && { health: { ...health, objects: first('health', health.objects) } }),
    ...(Object.keys(omitted).length > 0 && { omitted }),
  }
}

/** Marks a run and its running steps as interrupted, once its process is known to be gone. */
export function markInterrupted(run: RunRecord): RunRecord {
  const ended = <T extends RunRecord | StepRecord>(record: T): T =>
    record.status === 'running' ? { ...record, status: 'interrupted' } : record
  return { ...ended(run), steps: run.steps.map(ended) }
}

/** Shortens an error for the ledger to its first line, since later lines may quote another program's output. */
export function shortError(message: string): string {
  return (message.split('\n')[0] ?? '').slice(0, ERROR_LENGTH)
}
