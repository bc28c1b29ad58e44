import gt from 'semver/functions/gt.js'
import valid from 'semver/functions/valid.js'
import { z } from 'zod'
import { ShipstepError } from '../errors.ts'
import { isRecord } from '../objects/object.ts'

const FORMAT = 1
const RUNS_KEPT = 20
// A ConfigMap holds 1 MiB.
const HISTORY_BYTES = 512 * 1024
const ERROR_LENGTH = 300

const versionSchema = z.string().refine((text) => valid(text) === text, 'not a version')
const stepSchema = z.object({
  key: z.string(),
  status: z.enum(['running', 'succeeded', 'skipped', 'failed', 'interrupted']),
  startedAt: z.iso.datetime(),
  finishedAt: z.iso.datetime().optional(),
  /** Why it was skipped, or the first line of its error. */
  note: z.string().optional(),
})
const runSchema = z.object({
  id: z.string(),
  command: z.string(),
  operator: z.string(),
  from: versionSchema.nullable(),
  to: versionSchema,
  status: z.enum(['running', 'succeeded', 'failed', 'interrupted']),
  startedAt: z.iso.datetime(),
  finishedAt: z.iso.datetime().optional(),
  steps: z.array(stepSchema),
})
const ledgerSchema = z.object({
  format: z.literal(FORMAT),
  /** Null while only `run` has been used. */
  version: versionSchema.nullable(),
  /** The keys of what is done of the upgrades above `version`. Apart from `runs`, which forgets. */
  completed: z.array(z.string().refine((key) => valid(key.split('/')[0]) !== null, 'not the key of a step')),
  /** Auto-sync policies that have to go back on their Applications. */
  paused: z.array(
    z.object({
      server: z.string(),
      namespace: z.string(),
      name: z.string(),
      automated: z.record(z.string(), z.unknown()),
    }),
  ),
  /** Newest first. */
  runs: z.array(runSchema),
})

export type Ledger = z.infer<typeof ledgerSchema>
export type RunRecord = z.infer<typeof runSchema>
export type StepRecord = z.infer<typeof stepSchema>

export const EMPTY_LEDGER: Ledger = { format: FORMAT, version: null, completed: [], paused: [], runs: [] }

export function parseLedger(text: string | undefined, place: string): Ledger {
  const damaged = (cause: string): ShipstepError =>
    new ShipstepError(
      `The ledger in ${place} is damaged: ${cause}`,
      'It was left as it is. Mend it, or save a copy, delete it and run `up --from` the deployed version.',
    )
  let stored: unknown
  try {
    stored = JSON.parse(text ?? '')
  } catch {
    throw damaged(text === undefined ? 'it has no key ledger.json' : 'it is not JSON')
  }
  if (isRecord(stored) && typeof stored.format === 'number' && stored.format > FORMAT) {
    throw new ShipstepError(
      `The ledger in ${place} is in format ${stored.format}, and this shipstep reads format ${FORMAT}`,
      'It was left as it is. Use the newer shipstep that wrote it.',
    )
  }
  const { data, error } = ledgerSchema.safeParse(stored)
  if (error) throw damaged(`${error.issues[0]?.path.join('.') || 'top level'}: ${error.issues[0]?.message}`)
  return data
}

/** Adds or updates a run. Its writer holds the lock, so any other that seems to be running was killed. */
export function withRun(ledger: Ledger, run: RunRecord): Ledger {
  const earlier = ledger.runs.filter(({ id }) => id !== run.id).map(asEnded)
  const runs = [run, ...earlier].slice(0, RUNS_KEPT)
  while (runs.length > 1 && Buffer.byteLength(JSON.stringify(runs)) > HISTORY_BYTES) runs.pop()
  return { ...ledger, runs }
}

/** How a run stands once its process is known to be gone. */
export function asEnded(run: RunRecord): RunRecord {
  const ended = <T extends RunRecord | StepRecord>(record: T): T =>
    record.status === 'running' ? { ...record, status: 'interrupted' } : record
  return { ...ended(run), steps: run.steps.map(ended) }
}

export function withCompleted(ledger: Ledger, key: string): Ledger {
  return { ...ledger, completed: [...new Set([...ledger.completed, key])] }
}

export function withVersion(ledger: Ledger, version: string): Ledger {
  const completed = ledger.completed.filter((key) => gt(key.split('/')[0] ?? '', version))
  return { ...ledger, version, completed }
}

/** Only the first line, since those below it may quote another program's output. */
export function shortError(message: string): string {
  return (message.split('\n')[0] ?? '').slice(0, ERROR_LENGTH)
}
