import { hasStatus } from '../clients/kube/api-error.ts'
import {
  assertUnblocked,
  BlockedError,
  type Finding,
  isBlocker,
  type Severity,
} from '../plan/model/finding.ts'
import type { Plan } from '../plan/plan.ts'
import type { Declarations } from '../plan/remedies/remedy.ts'
import type { Waiver } from '../plan/rules/waivers.ts'
import { listedKeys, type Work } from '../plan/tasks/run.ts'
import { readIntentKey } from '../state/intent.ts'
import { hasChanged } from '../state/ledger/deploy.ts'
import type { Ledger } from '../state/ledger/format.ts'
import { areAllOfOneHelmfile } from '../state/ledger/history.ts'
import { type LockedSession, type LockRequest, withLock } from '../state/lock/with-lock.ts'
import type { Session } from '../state/session.ts'
import {
  causeChain,
  InterruptedError,
  messageWithHint,
  OutlivedError,
  ShipstepError,
  UnhealthyError,
} from '../util/errors.ts'
import { awaitAll } from '../util/time.ts'
import type { RunContext } from './context.ts'
import { execute, executePlan } from './execute.ts'
import { RunHealth } from './health.ts'
import type { Journal } from './journal.ts'
import type { Preparation, RunLimits } from './preparation.ts'
import { hasLeftovers, readJournal } from './recover.ts'
import { findingsIn, lossesIn, planIn } from './report/facts.ts'
import { newRun, type RunOrigin, readOrigin } from './report/ledger-summary.ts'
import type { RunReport, RunResult } from './report/report.ts'
import { reportOf } from './report/run-report.ts'

export interface RunOptions extends LockRequest, RunLimits {
  dryRun: boolean
  /** Whether the report has the fields' values. */
  withValues: boolean
  /** Whether it has their digests, as it does by default. */
  withDigests?: boolean
  accepted: Waiver[]
  /** The lowest severity of a finding that stops the run. The default is `error`. */
  failOn?: Severity
  /** What shipstep.yaml declares. */
  ofProject: Declarations
  /** Whether to verify. The default is to verify any run that calls Helm. */
  verify: boolean | undefined
  /** Receives the plan of a real run, just before its sync. */
  announce?: (plan: RunReport) => void
}

/** The options that the user gives to any command that carries out a run. */
export interface RunCommandOptions extends Omit<RunOptions, 'command' | 'ofProject'> {
  /** The folder of the upgrade modules, if it is not the default. */
  modulesFolder: string | undefined
}

export interface RunCommand<Pending extends Work> {
  /** What is left to do, given this ledger. */
  pendingWork(ledger: Ledger): Pending
  /** Reads and plans, and notes its findings. It returns nothing if not even a dry run is possible. */
  prepare(work: Pending, journal: Journal): Promise<Preparation | undefined>
  /** Lists every missing permission, for when not even the ledger can be read. */
  explainForbidden(): Promise<Finding[]>
  /** Runs after a failure, under the same lock. */
  afterFailure?(session: LockedSession, failed: RunResult, plan: Plan | undefined): Promise<RunResult>
}

/** One reading of the ledger, with the work and the plan that follow from it. */
interface Attempt<Pending extends Work = Work> {
  session: Session
  options: RunOptions
  journal: Journal
  work: Pending
  preparation?: Preparation
  origin?: RunOrigin
  intentKey?: string
}

/** Runs a command under the lock, or dry-runs it. It throws only while nothing has been done; after that, an error comes with the report. */
export async function carryOut<Pending extends Work>(
  session: Session,
  options: RunOptions,
  command: RunCommand<Pending>,
): Promise<RunResult> {
  const isSync = ['apply', 'sync'].includes(options.command)
  let attempt: Attempt<Pending> | undefined
  const read = async (): Promise<Attempt<Pending>> => {
    attempt = await readAttempt(session, options, command)
    const preparing = isIdle(attempt) ? undefined : command.prepare(attempt.work, attempt.journal)
    const origin = options.dryRun ? undefined : readOrigin(session)
    // Reading the key now saves a round trip. If that fails, it is read again under the lock.
    const key = options.dryRun || !isSync ? undefined : readIntentKey(session).catch(() => undefined)
    ;[attempt.preparation, attempt.origin, attempt.intentKey] = await awaitAll([preparing, origin, key])
    if (attempt.preparation?.isSynced) attempt.work = { ...attempt.work, sync: false }
    if (!options.dryRun) assertUnblocked(findingsIn(attempt.journal.events))
    return attempt
  }
  // The run that this one waited for may have left nothing to do.
  const write = async (locked: LockedSession, fresh: Attempt): Promise<RunResult> => {
    if (isIdle(fresh)) return resultOf(fresh, 'up-to-date')
    const result = await realRun(locked, fresh)
    if (!command.afterFailure || !('error' in result) || locked.signal().aborted) return result
    return command.afterFailure(locked, result, planIn(fresh.journal.events))
  }
  try {
    if (options.dryRun) return await dryRun(await read())
    // Check for work without the lock, so that a hook that fires on every sync costs one read.
    const glance = isSync ? undefined : await readAttempt(session, options, command)
    if (glance && isIdle(glance)) return resultOf(glance, 'up-to-date')
    return await withLock(session, options, { read, write })
  } catch (error) {
    if (error instanceof BlockedError && attempt && planIn(attempt.journal.events))
      return { ...resultOf(attempt, 'blocked'), error }
    if (hasStatus(error, 403)) assertUnblocked(await command.explainForbidden())
    throw error
  }
}

/** Like `carryOut`, for a caller that already holds the lock. */
export async function carryOutLocked<Pending extends Work>(
  session: LockedSession,
  options: RunOptions,
  command: RunCommand<Pending>,
): Promise<RunResult> {
  const attempt = await readAttempt(session, options, command)
  attempt.preparation = await command.prepare(attempt.work, attempt.journal)
  const findings = findingsIn(attempt.journal.events)
  return findings.some(isBlocker)
    ? { ...resultOf(attempt, 'blocked'), error: new BlockedError(findings) }
    : realRun(session, attempt)
}

async function readAttempt<Pending extends Work>(
  session: Session,
  options: RunOptions,
  command: RunCommand<Pending>,
): Promise<Attempt<Pending>> {
  const journal = await readJournal(session)
  const work = command.pendingWork(journal.ledger)
  journal.note({ type: 'found', findings: work.findings })
  return { session, options, journal, work }
}

function isIdle({ work, journal }: Attempt): boolean {
  return work.isUpToDate && work.findings.length === 0 && !hasLeftovers(journal.ledger)
}

function contextOf(
  attempt: Attempt,
  preparation: Preparation,
  session: Session,
  cleanUpSignal: AbortSignal,
): RunContext {
  const { options, journal, work, intentKey } = attempt
  return {
    ...options,
    ...preparation,
    session,
    work,
    journal,
    intentKey,
    cleanUpSignal,
    health: new RunHealth(session, journal, {
      isOwed: work.verifies || options.verify === true,
      checks: options.ofProject.checks ?? [],
      timeoutMs: options.verifyLimits.timeoutMs,
      isRollback: work.undoes !== undefined,
    }),
    announcePlan: () =>
      options.announce?.(
        resultOf({ ...attempt, options: { ...options, withValues: false, withDigests: false } }, 'planned')
          .report,
      ),
    deploy: executePlan,
  }
}

async function dryRun(attempt: Attempt): Promise<RunResult> {
  const { session, journal, preparation } = attempt
  if (isIdle(attempt)) return resultOf(attempt, 'up-to-date')
  try {
    if (preparation) await execute(contextOf(attempt, preparation, session, session.signal()))
    return resultOf(attempt, findingsIn(journal.events).some(isBlocker) ? 'blocked' : 'planned')
  } catch (error) {
    return { ...resultOf(attempt, statusAfter(error)), error }
  }
}

async function realRun(session: LockedSession, attempt: Attempt): Promise<RunResult> {
  const { journal, options, work, preparation } = attempt
  if (!preparation) throw new ShipstepError('No plan could be made')
  const run = contextOf(attempt, preparation, session, session.lockLost)
  journal.open(session, newRun(session, options.command, work, attempt.origin ?? (await readOrigin(session))))
  if (work.newEnvironment) journal.note({ type: 'environment-accepted', environment: work.newEnvironment })
  try {
    await execute(run)
    await journal.close('succeeded')
  } catch (error) {
    return { ...resultOf(attempt, await recordFailure(run, error)), error }
  }
  const { isPartial, shortfall: error } = preparation
  return {
    ...resultOf(attempt, isPartial || lossesIn(journal.events).length > 0 ? 'partial' : 'succeeded'),
    ...(error && { error }),
  }
}

/** Records how a run has failed, and returns its outcome. This never throws, so that it cannot hide the cause. */
async function recordFailure(
  { session, journal, health }: RunContext,
  error: unknown,
): Promise<RunReport['outcome']> {
  if (!health.wasRead && !session.signal().aborted) await Promise.allSettled([health.readOnce()])
  const causes = causeChain(error)
  for (const cause of causes)
    if (cause instanceof OutlivedError) journal.note({ type: 'step-outlived', key: cause.stepKey })
  await journal
    .close(statusAfter(error))
    .catch((cause: unknown) =>
      session.log.warn(`The end of this run could not be recorded. ${messageWithHint(cause)}`),
    )
  const blocked = causes.find((cause) => cause instanceof BlockedError)
  journal.note({ type: 'found', findings: blocked?.findings ?? [] })
  return blocked ? 'blocked' : statusAfter(error)
}

function statusAfter(error: unknown): 'failed' | 'interrupted' | 'unhealthy' {
  if (error instanceof UnhealthyError) return 'unhealthy'
  return error instanceof InterruptedError ? 'interrupted' : 'failed'
}

function resultOf({ session, journal, options, work }: Attempt, outcome: RunReport['outcome']): RunResult {
  const { deploy, ledger, events, version } = journal
  const result = reportOf(
    events,
    { ...work, pending: listedKeys(work), outcome, version },
    { ...options, ...session },
  )
  // Where the history has other helmfiles, a bare `rollback` would refuse.
  const isAlone =
    areAllOfOneHelmfile(ledger, ledger.deploys.filter(hasChanged)) &&
    ledger.deploys.find(hasChanged) === deploy
  const undoCommand =
    deploy && hasChanged(deploy) ? `shipstep rollback${isAlone ? '' : ` ${deploy.runs.at(-1)}`}` : undefined
  return { ...result, undoCommand }
}
