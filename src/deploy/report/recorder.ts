import { statSync } from 'node:fs'
import { dirname } from 'node:path'
import { readCommit } from '../../clients/git.ts'
import { readIdentity } from '../../clients/kube/permissions.ts'
import { BlockedError } from '../../plan/model/finding.ts'
import type { Ledger } from '../../state/ledger/format.ts'
import { type RunRecord, type StepRecord, shortError, withRun } from '../../state/ledger/run-record.ts'
import type { LedgerStore } from '../../state/ledger/store.ts'
import { parseTaskKey, type TaskKey } from '../../state/ledger/task-key.ts'
import type { LockedSession } from '../../state/lock/with-lock.ts'
import type { Session } from '../../state/session.ts'
import {
  causeChain,
  errorMessage,
  InterruptedError,
  messageWithHint,
  OutlivedError,
  ShipstepError,
  UnhealthyError,
} from '../../util/errors.ts'
import { withTimestamp } from '../../util/log.ts'
import { withSignal } from '../../util/signal-scope.ts'
import type { ReportBuilder } from './builder.ts'
import { summarizeForLedger } from './ledger-summary.ts'

/** How a step ended, if it did not simply succeed. */
export type TaskOutcome = { status: 'skipped' | 'not-previewed'; note?: string } | undefined

/** Notes how far a run has come. */
export interface Recorder {
  /** Records the start of the run. `onFailure` updates the ledger if the run fails later. */
  begin(
    change: (ledger: Ledger, runId: string) => Ledger,
    onFailure?: (ledger: Ledger) => Ledger,
  ): Promise<void>
  step(
    key: string,
    work: () => Promise<TaskOutcome>,
    onSuccess?: (ledger: Ledger, wasSkipped: boolean) => Ledger,
  ): Promise<void>
  end(change: (ledger: Ledger) => Ledger): Promise<void>
}

/** The recorder of a dry run. It notes steps in the report alone, and goes on past blockers, to find them all. */
export function previewRecorder(report: ReportBuilder): Recorder {
  return {
    async begin() {},
    async step(key, work) {
      try {
        report.updateStep({ key, ...((await work()) ?? { status: 'previewed' }) })
      } catch (error) {
        report.updateStep({ key, status: 'failed' })
        if (!(error instanceof BlockedError)) throw asStepFailure(key, error)
        report.addFindings(error.findings)
      }
    },
    async end() {},
  }
}

/** Keeps one run's record in the ledger, and its report up to date. */
export class RunRecorder implements Recorder {
  readonly #session: LockedSession
  readonly #store: LedgerStore
  readonly #report: ReportBuilder
  readonly #run: RunRecord
  #onFailure = (ledger: Ledger): Ledger => ledger

  constructor(
    session: LockedSession,
    store: LedgerStore,
    report: ReportBuilder,
    run: Pick<RunRecord, 'command' | 'from' | 'to'>,
  ) {
    this.#session = session
    this.#store = store
    this.#report = report
    this.#run = {
      id: session.access.runId,
      operator: session.operator,
      ...run,
      status: 'running',
      startedAt: now(),
      steps: [],
    }
  }

  async begin(change: (ledger: Ledger, runId: string) => Ledger, onFailure = this.#onFailure): Promise<void> {
    Object.assign(this.#run, await readUserAndCommit(this.#session))
    await this.#write((ledger) => change(ledger, this.#run.id))
    this.#onFailure = onFailure
  }

  async step(
    key: string,
    work: () => Promise<TaskOutcome>,
    onSuccess?: (ledger: Ledger, wasSkipped: boolean) => Ledger,
  ): Promise<void> {
    const { log, signal } = this.#session
    signal().throwIfAborted()
    const record: StepRecord = { key, status: 'running', startedAt: now() }
    this.#run.steps.push(record)
    this.#report.updateStep(record)
    if (!isAnnouncedOtherwise(parseTaskKey(key))) log.info(withTimestamp(`Step ${key}`))
    try {
      await this.#write()
      const skip = await work()
      Object.assign(record, { status: skip ? 'skipped' : 'succeeded', finishedAt: now(), note: skip?.note })
    } catch (error) {
      Object.assign(record, {
        status: statusOf(error),
        finishedAt: now(),
        note: shortError(this.#session.secrets.maskOutput(errorMessage(error))),
      })
      throw asStepFailure(key, error)
    }
    await this.#write((ledger) => onSuccess?.(ledger, record.status === 'skipped') ?? ledger)
  }

  end(change: (ledger: Ledger) => Ledger): Promise<void> {
    // Check the signal first, since a call that a step did not await may have failed in the meantime.
    this.#session.signal().throwIfAborted()
    Object.assign(
      this.#run,
      { status: 'succeeded', finishedAt: now() },
      this.#report.isIdle && { isIdle: true },
    )
    return this.#write(change)
  }

  /** Records the failure. This never throws, so that it cannot hide the cause. */
  async fail(cause: unknown): Promise<void> {
    Object.assign(this.#run, { status: outcomeOf(cause), finishedAt: now() })
    // If a step made a call after it was recorded as done, it has to run again.
    const unfinished = causeChain(cause).find((error) => error instanceof OutlivedError)?.stepKey
    await this.#write((ledger) => ({
      ...this.#onFailure(ledger),
      completed: ledger.completed.filter((key) => key !== unfinished),
    })).catch((error: unknown) =>
      this.#session.log.warn(`The end of this run could not be recorded. ${messageWithHint(error)}`),
    )
  }

  async #write(change = (ledger: Ledger): Ledger => ledger): Promise<void> {
    const { kube, lockLost } = this.#session
    const run = structuredClone({ ...this.#run, ...summarizeForLedger(this.#report) })
    await withSignal(lockLost, () =>
      this.#store.update(kube, (ledger) => change({ ...ledger, runs: withRun(ledger.runs, run) })),
    )
  }
}

export function outcomeOf(error: unknown): 'failed' | 'interrupted' | 'unhealthy' {
  return error instanceof UnhealthyError ? 'unhealthy' : statusOf(error)
}

function statusOf(error: unknown): 'failed' | 'interrupted' {
  return error instanceof InterruptedError ? 'interrupted' : 'failed'
}

class StepError extends ShipstepError {}

/** Wraps an error to name the innermost step in which it happened. */
function asStepFailure(key: string, error: unknown): unknown {
  if ([InterruptedError, UnhealthyError, StepError].some((kind) => error instanceof kind)) return error
  const hint = error instanceof ShipstepError ? error.hint : 'Fix the cause, and run this again.'
  return new StepError(`Step ${key} failed: ${errorMessage(error)}`, hint, { cause: error })
}

function now(): string {
  return new Date().toISOString()
}

/** Whether a task needs no "Step KEY" line in the log, because it is quick or logs its own progress. */
function isAnnouncedOtherwise(task: TaskKey): boolean {
  if (task.kind === 'rollback') return task.part === 'releases' || task.part === 'release'
  return task.kind === 'sync' || task.kind === 'verify'
}

export type UserAndCommit = Pick<RunRecord, 'user' | 'commit'>

const GIT_TIMEOUT_MS = 10_000

/** Reads who runs this and from which commit, as far as the API server and Git will say. */
async function readUserAndCommit({ kube, env, helmfile: { file = '.' } }: Session): Promise<UserAndCommit> {
  const folder = statSync(file, { throwIfNoEntry: false })?.isDirectory() ? file : dirname(file)
  const [identity, commit] = await Promise.all([
    readIdentity(kube),
    readCommit(folder, { env, signal: AbortSignal.timeout(GIT_TIMEOUT_MS) }).catch(() => undefined),
  ])
  return { user: identity?.username, commit }
}
