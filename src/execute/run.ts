import { causesOf } from '../errors.ts'
import { hasStatus } from '../kube/api-error.ts'
import { finishRecreation } from '../remedies/recreate.ts'
import type { Finding } from '../rules/finding.ts'
import { assertUnblocked, BlockedError, isBlocker } from '../rules/finding.ts'
import type { Session } from '../session/session.ts'
import type { LockedSession } from '../session/under-lock.ts'
import { underLock } from '../session/under-lock.ts'
import { LedgerStore } from '../state/ledger.ts'
import type { Ledger } from '../state/ledger-format.ts'
import type { Operation, RunOptions, Task } from './operation.ts'
import { inStep, RunRecorder, statusOf } from './recorder.ts'
import type { RunReport, RunResult } from './report.ts'
import { ReportBuilder } from './report-builder.ts'
import { resumeAutoSync } from './toolkit/argocd.ts'
import type { RunContext } from './toolkit/context.ts'

export interface RunRequest extends RunOptions {
  /** What is left to do, given this ledger. */
  operation: (ledger: Ledger, account: ReportBuilder) => Operation
  /** Lists every missing permission, for when not even the ledger can be read. */
  explainForbidden: () => Promise<Finding[]>
}

interface Run {
  store: LedgerStore
  operation: Operation
  account: ReportBuilder
}

/** Runs an operation, or dry-runs it. It throws only while nothing has been done; after that, an error comes with the report. */
export async function runOperation(session: Session, request: RunRequest): Promise<RunResult> {
  const open = async (): Promise<Run> => {
    const store = await LedgerStore.read(session.kube, session.stateNamespace)
    const account = new ReportBuilder(session.secrets, session.nowServerSide)
    return { store, account, operation: request.operation(store.ledger, account) }
  }
  let run: Run | undefined
  try {
    // Without the lock, so that a hook that fires on every sync costs one read.
    run = await open()
    if (isIdle(run)) return resultOf(run, 'up-to-date', request)
    if (request.dryRun) return await dryRun(session, run, request)
    return await underLock(session, request, async () => {
      const fresh = await open()
      run = fresh
      // The run that this one waited for has done it all.
      if (isIdle(fresh)) return async () => resultOf(fresh, 'up-to-date', request)
      await fresh.operation.preflight()
      assertUnblocked(fresh.account.findings)
      return (locked) => realRun(locked, fresh, request)
    })
  } catch (error) {
    if (error instanceof BlockedError && run?.account.plan)
      return { ...resultOf(run, 'blocked', request), error }
    if (hasStatus(error, 403)) assertUnblocked(await request.explainForbidden())
    throw error
  }
}

function isIdle({ operation, store: { ledger } }: Run): boolean {
  return operation.isUpToDate && ledger.paused.length === 0 && ledger.recreating.length === 0
}

/** It goes on past blockers, to find them all. */
async function dryRun(session: Session, run: Run, options: RunOptions): Promise<RunResult> {
  const { operation, account } = run
  const canPreview = await operation.preflight()
  const setting = settingOf(session, run, options, session.signal(), async () => {})
  const preview = async (task: Task): Promise<void> => {
    const { key } = task
    try {
      if (task.preview) account.updateStep({ key, ...(await task.preview(setting)) })
    } catch (error) {
      account.updateStep({ key, status: 'failed' })
      if (!(error instanceof BlockedError)) throw inStep(key, error)
      account.addFindings(error.findings)
    }
  }
  try {
    // Without its permissions or its helmfile, a step would only fail or mislead.
    if (canPreview) await walk(operation.tasks, preview)
    return resultOf(run, account.findings.some(isBlocker) ? 'blocked' : 'planned', options)
  } catch (error) {
    return { ...resultOf(run, statusOf(error), options), error }
  }
}

/** The first failure stops it. */
async function realRun(session: LockedSession, run: Run, options: RunOptions): Promise<RunResult> {
  const { store, operation, account } = run
  account.runId = session.access.runId
  const journal = new RunRecorder(session, store, account, {
    command: options.command,
    from: operation.from,
    to: operation.to,
  })
  const setting = settingOf(session, run, options, session.lockLost, (key, work) => journal.step(key, work))
  try {
    await journal.write((ledger) => operation.begin(ledger, session.access.runId))
    for (const paused of store.ledger.paused) await resumeAutoSync(session, store, paused)
    for (const copy of store.ledger.recreating) await finishRecreation(setting, copy)
    await walk(operation.tasks, (task) => journal.step(task.key, () => task.run(setting), task.record))
    // A call that a step did not await may have failed in the meantime.
    session.signal().throwIfAborted()
    await journal.succeed(operation.end)
    return resultOf(run, account.remaining.length > 0 ? 'partial' : 'succeeded', options)
  } catch (error) {
    await journal.fail(error)
    const blocked = causesOf(error).find((cause) => cause instanceof BlockedError)
    account.addFindings(blocked?.findings ?? [])
    return { ...resultOf(run, blocked ? 'blocked' : statusOf(error), options), error }
  }
}

async function walk(tasks: Task[], perform: (task: Task) => Promise<void>): Promise<void> {
  for (const task of tasks) if (task.isDue?.() ?? true) await perform(task)
}

function settingOf(
  session: Session,
  { store, operation, account }: Run,
  { stepLimit }: RunOptions,
  cleanUpSignal: AbortSignal,
  asStep: RunContext['asStep'],
): RunContext {
  const listeners = {
    onRepairs: account.addRepairs,
    onChanges: account.addChanges,
    onFindings: account.addFindings,
    onSpared: account.addSpared,
  }
  return { session, store, stepLimit, cleanUpSignal, asStep, ...listeners, ...operation.forSteps }
}

function resultOf(
  { store, operation, account }: Run,
  outcome: RunReport['outcome'],
  options: RunOptions,
): RunResult {
  return account.report(operation, outcome, store.ledger.version, options)
}
