import { BlockedError } from '../plan/rules/finding.ts'
import type { Ledger } from '../state/ledger/format.ts'
import { type RunRecord, type StepRecord, shortError, withRun } from '../state/ledger/run-record.ts'
import type { LedgerStore } from '../state/ledger/store.ts'
import type { LockedSession } from '../state/lock/with-lock.ts'
import {
  causeChain,
  errorMessage,
  InterruptedError,
  messageWithHint,
  ShipstepError,
  UnhealthyError,
} from '../util/errors.ts'
import { withTimestamp } from '../util/log.ts'
import { withSignal } from '../util/signal-scope.ts'
import { originOf } from './origin.ts'
import { doingsIn } from './record.ts'
import type { ReportBuilder } from './report-builder.ts'
import { OutlivedError } from './step-api/calls.ts'

// These are quick, or have lines of their own.
const IS_ANNOUNCED_OTHERWISE = /^(?:[^/]+\/)?sync\/(?:prepare|crds|helmfile)|^rollback\/release|^verify$/

/** How a step ended, if it did not simply succeed. */
export type Outcome = { status: 'skipped' | 'not-previewed'; note?: string } | undefined

/** Notes how far a run has come. */
export interface Recorder {
  /** `onFailure` is written if the run does not come to its end. */
  begin(
    change: (ledger: Ledger, runId: string) => Ledger,
    onFailure?: (ledger: Ledger) => Ledger,
  ): Promise<void>
  step(
    key: string,
    work: () => Promise<Outcome>,
    onSuccess?: (ledger: Ledger, wasSkipped: boolean) => Ledger,
  ): Promise<void>
  end(change: (ledger: Ledger) => Ledger): Promise<void>
}

/** For a dry run. It notes steps in the report alone, and goes on past blockers, to find them all. */
export function previewRecorder(report: ReportBuilder): Recorder {
  return {
    async begin() {},
    async step(key, work) {
      try {
        report.updateStep({ key, ...((await work()) ?? { status: 'previewed' }) })
      } catch (error) {
        report.updateStep({ key, status: 'failed' })
        if (!(error instanceof BlockedError)) throw inStep(key, error)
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
    Object.assign(this.#run, await originOf(this.#session))
    await this.#write((ledger) => change(ledger, this.#run.id))
    this.#onFailure = onFailure
  }

  async step(
    key: string,
    work: () => Promise<Outcome>,
    onSuccess?: (ledger: Ledger, wasSkipped: boolean) => Ledger,
  ): Promise<void> {
    const { log, signal } = this.#session
    signal().throwIfAborted()
    const record: StepRecord = { key, status: 'running', startedAt: now() }
    this.#run.steps.push(record)
    this.#report.updateStep(record)
    if (!IS_ANNOUNCED_OTHERWISE.test(key)) log.info(withTimestamp(`Step ${key}`))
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
      throw inStep(key, error)
    }
    await this.#write((ledger) => onSuccess?.(ledger, record.status === 'skipped') ?? ledger)
  }

  end(change: (ledger: Ledger) => Ledger): Promise<void> {
    // A call that a step did not await may have failed in the meantime.
    this.#session.signal().throwIfAborted()
    Object.assign(
      this.#run,
      { status: 'succeeded', finishedAt: now() },
      this.#report.isIdle && { isIdle: true },
    )
    return this.#write(change)
  }

  /** Never fails, so that it cannot hide the cause. */
  async fail(cause: unknown): Promise<void> {
    Object.assign(this.#run, { status: outcomeOf(cause), finishedAt: now() })
    // A step whose own timer makes a call much later is found out only after it has been recorded.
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
    const run = structuredClone({ ...this.#run, ...doingsIn(this.#report) })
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

/** Names the innermost step in an error. The original stays its cause. */
function inStep(key: string, error: unknown): unknown {
  if ([InterruptedError, UnhealthyError, StepError].some((kind) => error instanceof kind)) return error
  const hint = error instanceof ShipstepError ? error.hint : 'Fix the cause, and run this again.'
  return new StepError(`Step ${key} failed: ${errorMessage(error)}`, hint, { cause: error })
}

function now(): string {
  return new Date().toISOString()
}
