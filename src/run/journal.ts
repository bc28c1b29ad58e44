import { explain, InterruptedError, messageOf, ShipstepError } from '../errors.ts'
import { within } from '../session/signals.ts'
import type { LockedSession } from '../session/under-lock.ts'
import type { LedgerStore } from '../state/ledger.ts'
import {
  type Ledger,
  type RunRecord,
  type StepRecord,
  shortError,
  withCompleted,
  withRun,
  withVersion,
} from '../state/ledger-format.ts'
import { type Plan, preKey, withoutStaleSync } from './agenda.ts'
import { type RunReport, updateStep } from './report.ts'

/** Keeps one run's account, in the ledger and in its report. */
export class Journal {
  readonly #session: LockedSession
  readonly #store: LedgerStore
  readonly #plan: Plan
  readonly #report: RunReport
  readonly #run: RunRecord

  constructor(session: LockedSession, store: LedgerStore, command: string, plan: Plan, report: RunReport) {
    this.#session = session
    this.#store = store
    this.#plan = plan
    this.#report = report
    const { runId: id, operator } = session
    this.#run = {
      id,
      command,
      operator,
      from: plan.from,
      to: plan.to,
      status: 'running',
      startedAt: now(),
      steps: [],
    }
  }

  /** The first `up` also records its --from, so that the next needs none. */
  begin(): Promise<void> {
    const { records, from } = this.#plan
    return this.#write((ledger) =>
      records === 'nothing' ? ledger : { ...withoutStaleSync(ledger, this.#plan), version: from },
    )
  }

  /** Records the start of `work` and its end. Work that gives a string was skipped, for that reason. */
  async step<T>(key: string, work: () => Promise<T>): Promise<T> {
    const { log, signal } = this.#session
    signal().throwIfAborted()
    const record: StepRecord = { key, status: 'running', startedAt: now() }
    this.#run.steps.push(record)
    updateStep(this.#report, record)
    log.info(`Step ${key}`)
    let result: T
    try {
      await this.#write()
      result = await work()
      const note = typeof result === 'string' ? result : undefined
      Object.assign(record, { status: note ? 'skipped' : 'succeeded', finishedAt: now(), note })
    } catch (error) {
      Object.assign(record, {
        status: statusOf(error),
        finishedAt: now(),
        note: shortError(messageOf(error)),
      })
      throw inStep(key, error)
    }
    await this.#complete(key)
    return result
  }

  finishPre(): Promise<void> {
    return this.#complete(preKey(this.#plan.to))
  }

  async succeed(): Promise<void> {
    const { records, to } = this.#plan
    Object.assign(this.#run, { status: 'succeeded', finishedAt: now() })
    await this.#write((ledger) => (records === 'version' ? withVersion(ledger, to) : ledger))
  }

  /** Never fails, so that it cannot hide the cause. */
  async fail(cause: unknown): Promise<void> {
    Object.assign(this.#run, { status: statusOf(cause), finishedAt: now() })
    await this.#write().catch((error: unknown) =>
      this.#session.log.warn(`The end of this run could not be recorded. ${explain(error)}`),
    )
  }

  #complete(key: string): Promise<void> {
    return this.#write((ledger) => (this.#plan.records === 'nothing' ? ledger : withCompleted(ledger, key)))
  }

  async #write(change = (ledger: Ledger): Ledger => ledger): Promise<void> {
    const { kube, lockLost } = this.#session
    const run = structuredClone(this.#run)
    await within(lockLost, () => this.#store.update(kube, (ledger) => withRun(change(ledger), run)))
    this.#report.version = this.#store.ledger.version
  }
}

export function statusOf(error: unknown): 'failed' | 'interrupted' {
  return error instanceof InterruptedError ? 'interrupted' : 'failed'
}

/** Names the step in an error. The original stays its cause. */
export function inStep(key: string, error: unknown): unknown {
  if (error instanceof InterruptedError) return error
  const hint = error instanceof ShipstepError ? error.hint : 'Mend the cause, and run this again.'
  return new ShipstepError(`Step ${key} failed: ${messageOf(error)}`, hint, { cause: error })
}

function now(): string {
  return new Date().toISOString()
}
