import { hasStatus } from '../clients/kube/api-error.ts'
import type { VerifyLimits } from '../health/tracker.ts'
import { finishRecreation } from '../plan/remedies/recreate.ts'
import type { Declarations } from '../plan/remedies/remedy.ts'
import { assertUnblocked, BlockedError, type Finding, isBlocker } from '../plan/rules/finding.ts'
import type { Waiver } from '../plan/rules/waivers.ts'
import type { Ledger } from '../state/ledger/format.ts'
import { LedgerStore } from '../state/ledger/store.ts'
import { type LockedSession, type LockRequest, withLock } from '../state/lock/with-lock.ts'
import type { Session } from '../state/session.ts'
import { causeChain } from '../util/errors.ts'
import { type TimeLimit, withTimeLimit } from '../util/signal-scope.ts'
import { RunHealth } from './health.ts'
import { outcomeOf, previewRecorder, type Recorder, RunRecorder } from './recorder.ts'
import type { Outline, RunReport, RunResult } from './report.ts'
import { ReportBuilder } from './report-builder.ts'
import { resumeAutoSync } from './step-api/argocd.ts'

export interface RunOptions extends LockRequest {
  dryRun: boolean
  /** Whether the report has the fields' values. */
  withValues: boolean
  accepted: Waiver[]
  /** What shipstep.yaml declares. */
  ofProject: Declarations
  stepLimit: TimeLimit
  syncLimit: TimeLimit
  /** Undefined verifies whatever calls Helm. */
  verify: boolean | undefined
  verifyLimits: VerifyLimits
  /** Gets the plan of a real run, just before its sync. */
  announce?: (plan: RunReport) => void
}

/** What the tasks of one run share. In a dry run its session cannot write. */
export interface RunContext extends Pick<RunOptions, 'stepLimit' | 'syncLimit' | 'verifyLimits'> {
  session: Session
  store: LedgerStore
  report: ReportBuilder
  recorder: Recorder
  health: RunHealth
  /** What still stops the gate, a write to the ledger or a clean-up, when an interrupt does not. */
  cleanUpSignal: AbortSignal
  /** Shows the report's plan to whoever is watching. */
  announcePlan: () => void
}

/** The half of a command that writes. */
export type Writes = (run: RunContext) => Promise<void>

export interface Command<Work extends Outline> {
  /** Gives what the ledger would say, had it known what others have done since it was written. */
  reconcile?(ledger: Ledger): Promise<Ledger>
  /** What is left to do, given this ledger. */
  workIn(ledger: Ledger): Work
  /** The half that only reads. It tells the report what it finds, and gives nothing if that rules out even a dry run. */
  flow(work: Work, ledger: Ledger, report: ReportBuilder): Promise<Writes | undefined>
  /** Lists every missing permission, for when not even the ledger can be read. */
  explainForbidden(): Promise<Finding[]>
  /** Follows a failure, under the same lock. */
  recover?(session: LockedSession, failed: RunResult, report: ReportBuilder): Promise<RunResult>
}

/** Runs a command under the lock, or dry-runs it. It throws only while nothing has been done; after that, an error comes with the report. */
export async function carryOut<Work extends Outline>(
  session: Session,
  options: RunOptions,
  command: Command<Work>,
): Promise<RunResult> {
  const firstHalf = ({ work, store, report }: Attempt<Work>): Promise<Writes | undefined> =>
    command.flow(work, store.ledger, report)
  let attempt: Attempt<Work> | undefined
  try {
    // Without the lock, so that a hook that fires on every sync costs one read.
    attempt = await open(session, options, command)
    if (isIdle(attempt)) return resultOf(attempt, 'up-to-date')
    if (options.dryRun) return await dryRun(session, attempt, await firstHalf(attempt))
    return await withLock(session, options, {
      // Before the lock is taken, and again if another run gets it first.
      async read() {
        const fresh = await open(session, options, command)
        attempt = fresh
        const writes = isIdle(fresh) ? undefined : await firstHalf(fresh)
        assertUnblocked(fresh.report.findings)
        return { fresh, writes }
      },
      // The run that this one waited for may have done it all.
      async write(locked, { fresh, writes }) {
        if (isIdle(fresh)) return resultOf(fresh, 'up-to-date')
        const result = await realRun(locked, fresh, writes)
        const mayRecover = 'error' in result && !locked.signal().aborted
        return (mayRecover && command.recover?.(locked, result, fresh.report)) || result
      },
    })
  } catch (error) {
    if (error instanceof BlockedError && attempt?.report.plan)
      return { ...resultOf(attempt, 'blocked'), error }
    if (hasStatus(error, 403)) assertUnblocked(await command.explainForbidden())
    throw error
  }
}

/** For a caller that holds the lock already. */
export async function carryOutLocked<Work extends Outline>(
  session: LockedSession,
  options: RunOptions,
  command: Command<Work>,
): Promise<RunResult> {
  const attempt = await open(session, options, command)
  const { work, store, report } = attempt
  const writes = await command.flow(work, store.ledger, report)
  if (!report.findings.some(isBlocker)) return realRun(session, attempt, writes)
  return { ...resultOf(attempt, 'blocked'), error: new BlockedError(report.findings) }
}

/** Finishes what a run that was cut off has left half done. */
export async function finishLeftovers(run: RunContext): Promise<void> {
  const { session, store } = run
  if (session.access.mode === 'dry-run') return
  for (const paused of store.ledger.paused) await resumeAutoSync(session, store, paused)
  for (const copy of store.ledger.recreating) await finishRecreation(run, copy)
}

/** Records a part of shipstep's own work as a step. */
export function asStep(
  run: RunContext,
  key: string,
  limit: TimeLimit,
  work: () => Promise<void>,
): Promise<void> {
  return run.recorder.step(key, async () => void (await withTimeLimit(run.session.signal(), limit, work)))
}

interface Attempt<Work extends Outline = Outline> {
  store: LedgerStore
  report: ReportBuilder
  options: RunOptions
  work: Work
}

async function open<Work extends Outline>(
  session: Session,
  options: RunOptions,
  command: Command<Work>,
): Promise<Attempt<Work>> {
  const store = await LedgerStore.read(session.kube, session.stateNamespace)
  if (command.reconcile) store.replaceInMemory(await command.reconcile(store.ledger))
  const report = new ReportBuilder(session.secrets, session.nowServerSide)
  return { store, report, options, work: command.workIn(store.ledger) }
}

function isIdle({ work, store: { ledger } }: Attempt): boolean {
  return work.isUpToDate && ledger.paused.length === 0 && ledger.recreating.length === 0
}

async function dryRun(session: Session, attempt: Attempt, writes: Writes | undefined): Promise<RunResult> {
  const { store, report, options } = attempt
  try {
    await writes?.({
      ...options,
      session,
      store,
      report,
      recorder: previewRecorder(report),
      health: new RunHealth(session, store, report, { isOwed: false }),
      cleanUpSignal: session.signal(),
      announcePlan() {},
    })
    return resultOf(attempt, report.findings.some(isBlocker) ? 'blocked' : 'planned')
  } catch (error) {
    return { ...resultOf(attempt, outcomeOf(error)), error }
  }
}

/** The first failure stops it. */
async function realRun(
  session: LockedSession,
  attempt: Attempt,
  writes: Writes | undefined,
): Promise<RunResult> {
  const { store, report, options, work } = attempt
  report.runId = session.access.runId
  const recorder = new RunRecorder(session, store, report, {
    command: options.command,
    from: work.from,
    to: work.to,
  })
  const health = new RunHealth(session, store, report, { isOwed: work.verifies || options.verify === true })
  try {
    const announcePlan = (): void =>
      options.announce?.(
        report.result(work, 'planned', store.ledger.version, { ...options, withValues: false }).report,
      )
    await writes?.({
      ...options,
      session,
      store,
      report,
      recorder,
      health,
      cleanUpSignal: session.lockLost,
      announcePlan,
    })
    return resultOf(attempt, report.remaining.length > 0 ? 'partial' : 'succeeded')
  } catch (error) {
    // The failure itself matters more than whatever keeps this look from ending.
    if (report.health.length === 0 && !session.signal().aborted) await Promise.allSettled([health.lookOnce()])
    await recorder.fail(error)
    const blocked = causeChain(error).find((cause) => cause instanceof BlockedError)
    report.addFindings(blocked?.findings ?? [])
    return { ...resultOf(attempt, blocked ? 'blocked' : outcomeOf(error)), error }
  }
}

function resultOf({ store, report, options, work }: Attempt, outcome: RunReport['outcome']): RunResult {
  const { version, rollback } = store.ledger
  return {
    ...report.result(work, outcome, version, options),
    canBeUndone: rollback?.runs.includes(report.runId ?? ''),
  }
}
