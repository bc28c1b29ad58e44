import { hasStatus } from '../clients/kube/api-error.ts'
import type { VerifyLimits } from '../health/tracker.ts'
import { assertUnblocked, BlockedError, type Finding, isBlocker } from '../plan/model/finding.ts'
import type { StepContext } from '../plan/modules/step-context.ts'
import type { PlanRequest } from '../plan/plan.ts'
import { finishRecreation } from '../plan/remedies/recreate.ts'
import type { Declarations } from '../plan/remedies/remedy.ts'
import type { Waiver } from '../plan/rules/waivers.ts'
import type { ApplierSources } from '../repair/next-applier.ts'
import { type Ledger, withoutSynced, withReleaseSynced } from '../state/ledger/format.ts'
import { LedgerStore } from '../state/ledger/store.ts'
import { VERIFY_KEY } from '../state/ledger/task-key.ts'
import { type LockedSession, type LockRequest, withLock } from '../state/lock/with-lock.ts'
import type { Session } from '../state/session.ts'
import { causeChain } from '../util/errors.ts'
import { type TimeLimit, withTimeLimit } from '../util/signal-scope.ts'
import { RunHealth } from './health.ts'
import { ReportBuilder } from './report/builder.ts'
import {
  outcomeOf,
  previewRecorder,
  type Recorder,
  RunRecorder,
  type TaskOutcome,
} from './report/recorder.ts'
import type { Outline, RunReport, RunResult } from './report/report.ts'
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
  /** Whether to verify. The default is to verify any run that calls Helm. */
  verify: boolean | undefined
  verifyLimits: VerifyLimits
  /** Receives the plan of a real run, just before its sync. */
  announce?: (plan: RunReport) => void
}

/** The options that the user gives to any command that carries out a run. */
export interface RunCommandOptions extends Omit<RunOptions, 'command' | 'ofProject'> {
  /** The folder of the upgrade modules, if it is not the default. */
  modulesFolder: string | undefined
}

/** What the tasks of one run share. In a dry run its session cannot write. */
export interface RunContext extends Pick<RunOptions, 'stepLimit' | 'syncLimit' | 'verifyLimits'> {
  session: Session
  store: LedgerStore
  report: ReportBuilder
  recorder: Recorder
  health: RunHealth
  /**
   * The signal for the gate, ledger writes and clean-ups, which go on after an interrupt and stop only when the lock
   * is lost.
   */
  cleanUpSignal: AbortSignal
  /** Shows the report's plan to whoever is watching. */
  announcePlan: () => void
}

/** The phase of a command that writes. */
export type WritePhase = (run: RunContext) => Promise<void>

export interface RunCommand<Work extends Outline> {
  /** Returns the ledger corrected for what others have done to the cluster since it was written. */
  reconcile?(ledger: Ledger): Promise<Ledger>
  /** What is left to do, given this ledger. */
  pendingWork(ledger: Ledger): Work
  /**
   * The phase that only reads. It adds its findings to the report, and returns the write phase, unless not even a dry
   * run is possible.
   */
  prepare(work: Work, ledger: Ledger, report: ReportBuilder): Promise<WritePhase | undefined>
  /** Lists every missing permission, for when not even the ledger can be read. */
  explainForbidden(): Promise<Finding[]>
  /** Runs after a failure, under the same lock. */
  recover?(session: LockedSession, failed: RunResult, report: ReportBuilder): Promise<RunResult>
}

/** What all the steps of one run share. */
export interface StepRun extends RunContext, Pick<StepContext, 'from' | 'to'> {
  rendered: ApplierSources['rendered']
  /** The planning options for the syncs that steps start. */
  planning: Pick<PlanRequest, 'preview' | 'declared' | 'waivers' | 'ofProject'>
}

/** Runs a command under the lock, or dry-runs it. It throws only while nothing has been done; after that, an error comes with the report. */
export async function carryOut<Work extends Outline>(
  session: Session,
  options: RunOptions,
  command: RunCommand<Work>,
): Promise<RunResult> {
  const prepare = ({ work, store, report }: Attempt<Work>): Promise<WritePhase | undefined> =>
    command.prepare(work, store.ledger, report)
  let attempt: Attempt<Work> | undefined
  try {
    // Check for work without the lock, so that a hook that fires on every sync costs one read.
    attempt = await readAttempt(session, options, command)
    if (isIdle(attempt)) return resultOf(attempt, 'up-to-date')
    if (options.dryRun) return await dryRun(session, attempt, await prepare(attempt))
    return await withLock(session, options, {
      // This runs before the lock is taken, and again if another run gets it first.
      async read() {
        const fresh = await readAttempt(session, options, command)
        attempt = fresh
        const writes = isIdle(fresh) ? undefined : await prepare(fresh)
        assertUnblocked(fresh.report.findings)
        return { fresh, writes }
      },
      // The run that this one waited for may have left nothing to do.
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

/** Like `carryOut`, for a caller that already holds the lock. */
export async function carryOutLocked<Work extends Outline>(
  session: LockedSession,
  options: RunOptions,
  command: RunCommand<Work>,
): Promise<RunResult> {
  const attempt = await readAttempt(session, options, command)
  const { work, store, report } = attempt
  const writes = await command.prepare(work, store.ledger, report)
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

/** Records a part of shipstep's own work as a step. Its result is undefined if a dry run has met a blocker in it. */
export async function asStep<T>(
  run: RunContext,
  key: string,
  limit: TimeLimit,
  work: () => Promise<T>,
): Promise<T | undefined> {
  let result: T | undefined
  await run.recorder.step(key, async () => {
    result = await withTimeLimit(run.session.signal(), limit, work)
    return undefined
  })
  return result
}

interface Attempt<Work extends Outline = Outline> {
  store: LedgerStore
  report: ReportBuilder
  options: RunOptions
  work: Work
}

async function readAttempt<Work extends Outline>(
  session: Session,
  options: RunOptions,
  command: RunCommand<Work>,
): Promise<Attempt<Work>> {
  const store = await LedgerStore.read(session.kube, session.stateNamespace)
  if (command.reconcile) store.replaceInMemory(await command.reconcile(store.ledger))
  const report = new ReportBuilder(session.secrets, session.nowServerSide)
  return { store, report, options, work: command.pendingWork(store.ledger) }
}

function isIdle({ work, store: { ledger } }: Attempt): boolean {
  return work.isUpToDate && ledger.paused.length === 0 && ledger.recreating.length === 0
}

async function dryRun(
  session: Session,
  attempt: Attempt,
  writes: WritePhase | undefined,
): Promise<RunResult> {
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

/** Runs the write phase for real, and stops at the first failure. */
async function realRun(
  session: LockedSession,
  attempt: Attempt,
  writes: WritePhase | undefined,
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
    // Errors of this last health read are ignored, since the run's own failure matters more.
    if (report.health.length === 0 && !session.signal().aborted) await Promise.allSettled([health.readOnce()])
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

/** The last task of a run: the verification, or else a single read of the health for the report. */
export async function verifyOrReadHealth(
  { session, store, recorder, health, verifyLimits }: RunContext,
  { verifies }: Pick<Outline, 'verifies'>,
  waivers: Waiver[],
): Promise<void> {
  // A rehearsal always checks its rollouts, since it is there to find what will fail.
  if (!verifies)
    return void (await (session.rehearsal ? health.verify(verifyLimits, waivers) : health.readOnce()))

  // The releases count as unsynced until the verification has passed, so that after any failure the next `up` deploys a
  // corrected chart.
  const synced = store.ledger.partial?.synced.filter((it) => health.releases.includes(it)) ?? []
  const verify = async (): Promise<TaskOutcome> => {
    if (session.access.mode === 'write')
      await store.update(session.kube, (ledger) => withoutSynced(ledger, synced))
    return health.verify(verifyLimits, waivers)
  }
  await recorder.step(VERIFY_KEY, verify, (ledger) => synced.reduce(withReleaseSynced, ledger))
}
