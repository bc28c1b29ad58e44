import { causesOf, explain, InterruptedError, messageOf, ShipstepError } from '../errors.ts'
import { BlockedError, summarizeFinding } from '../rules/finding.ts'
import { within } from '../session/signals.ts'
import type { LockedSession } from '../session/under-lock.ts'
import type { LedgerStore } from '../state/ledger.ts'
import type { Ledger, RunRecord, StepRecord } from '../state/ledger-format.ts'
import { shortError, withRun } from '../state/ledger-format.ts'
import type { ReportBuilder } from './report-builder.ts'
import { OutlivedError } from './toolkit/calls.ts'

const ACCEPTANCES_KEPT = 500

/** How a step ended, if it did not simply succeed. */
export type Outcome = { status: 'skipped' | 'not-previewed'; note?: string } | undefined

/** Notes how far a run has come. */
export interface Recorder {
  begin(change: (ledger: Ledger, runId: string) => Ledger): Promise<void>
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

  begin(change: (ledger: Ledger, runId: string) => Ledger): Promise<void> {
    return this.#write((ledger) => change(ledger, this.#run.id))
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
    log.info(`Step ${key}`)
    try {
      await this.#write()
      const skip = await work()
      Object.assign(record, { status: skip ? 'skipped' : 'succeeded', finishedAt: now(), note: skip?.note })
    } catch (error) {
      Object.assign(record, {
        status: statusOf(error),
        finishedAt: now(),
        note: shortError(this.#session.secrets.maskOutput(messageOf(error))),
      })
      throw inStep(key, error)
    }
    await this.#write((ledger) => onSuccess?.(ledger, record.status === 'skipped') ?? ledger)
  }

  end(change: (ledger: Ledger) => Ledger): Promise<void> {
    // A call that a step did not await may have failed in the meantime.
    this.#session.signal().throwIfAborted()
    Object.assign(this.#run, { status: 'succeeded', finishedAt: now() })
    return this.#write(change)
  }

  /** Never fails, so that it cannot hide the cause. */
  async fail(cause: unknown): Promise<void> {
    Object.assign(this.#run, { status: statusOf(cause), finishedAt: now() })
    // A step whose own timer makes a call much later is found out only after it has been recorded.
    const unfinished = causesOf(cause).find((error) => error instanceof OutlivedError)?.stepKey
    await this.#write((ledger) => ({
      ...ledger,
      completed: ledger.completed.filter((key) => key !== unfinished),
    })).catch((error: unknown) =>
      this.#session.log.warn(`The end of this run could not be recorded. ${explain(error)}`),
    )
  }

  async #write(change = (ledger: Ledger): Ledger => ledger): Promise<void> {
    const { kube, lockLost } = this.#session
    const accepted = this.#report.findings
      .filter(({ cover }) => cover?.remedy === 'accept')
      .slice(0, ACCEPTANCES_KEPT)
      .map(summarizeFinding)
      .map(({ rule, kind, namespace, name, coveredBy }) => ({
        rule,
        kind,
        namespace,
        name,
        by: coveredBy ?? '',
      }))
    const run = structuredClone({ ...this.#run, ...(accepted.length > 0 && { accepted }) })
    await within(lockLost, () => this.#store.update(kube, (ledger) => withRun(change(ledger), run)))
  }
}

export function statusOf(error: unknown): 'failed' | 'interrupted' {
  return error instanceof InterruptedError ? 'interrupted' : 'failed'
}

/** Names the step in an error. The original stays its cause. */
function inStep(key: string, error: unknown): unknown {
  if (error instanceof InterruptedError) return error
  const hint = error instanceof ShipstepError ? error.hint : 'Fix the cause, and run this again.'
  return new ShipstepError(`Step ${key} failed: ${messageOf(error)}`, hint, { cause: error })
}

function now(): string {
  return new Date().toISOString()
}
