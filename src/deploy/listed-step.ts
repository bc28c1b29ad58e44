import { BlockedError } from '../plan/model/finding.ts'
import type { Task, TaskOf, TaskOutcome } from '../plan/tasks/task.ts'
import { shortError } from '../state/ledger/run-record.ts'
import { errorMessage, InterruptedError, ShipstepError, UnhealthyError } from '../util/errors.ts'
import { withTimestamp } from '../util/log.ts'
import type { RunContext } from './context.ts'
import type { RunEvent } from './events.ts'
import type { StepReport } from './report/report.ts'

/** Performs a task that the report and the ledger list as a step. A dry run goes on past blockers, to find them all. */
export async function asListedStep(
  { session, journal }: RunContext,
  task: Task,
  perform: () => Promise<TaskOutcome>,
): Promise<TaskOutcome> {
  const { key, kind } = task
  const isDryRun = session.access.mode === 'dry-run'
  const startedAt = new Date().toISOString()
  const noteEnd = (status: StepReport['status'], note?: string): void =>
    journal.note({
      type: 'task',
      step: { key, status, note, ...(!isDryRun && { startedAt, finishedAt: new Date().toISOString() }) },
    })
  session.signal().throwIfAborted()
  try {
    await recordStart({ session, journal }, task, startedAt)
    const outcome = await perform()
    noteEnd(outcome?.status ?? (isDryRun ? 'previewed' : 'succeeded'), outcome?.note)
    if (kind === 'step') await journal.record(stepEnded(task, outcome))
    return outcome
  } catch (error) {
    const note = shortError(session.secrets.maskOutput(errorMessage(error)))
    noteEnd(error instanceof InterruptedError ? 'interrupted' : 'failed', isDryRun ? undefined : note)
    if (!isDryRun || !(error instanceof BlockedError)) throw asStepFailure(key, error)
    journal.note({ type: 'found', findings: error.findings })
    return undefined
  }
}

async function recordStart(
  { session, journal }: Pick<RunContext, 'session' | 'journal'>,
  task: Task,
  startedAt: string,
): Promise<void> {
  const { key, kind } = task
  if (session.access.mode === 'dry-run') return
  // The other tasks are quick, or log their own progress. What they will write is on record with their plan.
  const isOwnWork = ['step', 'remedy', 'copies'].includes(kind)
  if (isOwnWork) session.log.info(withTimestamp(`Step ${key}`))
  if (kind === 'step') journal.note({ type: 'step-began' })
  if (kind === 'remedy' && task.release)
    journal.note({ type: 'release-started', release: task.release, by: 'remedy' })
  const began: RunEvent = { type: 'task', step: { key, status: 'running', startedAt } }
  // Taking a release back writes nothing to the ledger, whose size grows with their number.
  if (kind === 'revision') journal.note(began)
  else if (isOwnWork || (task.kind === 'prepare' && task.leadsTo.length === 0)) await journal.record(began)
  else journal.noteProgress(began)
}

function stepEnded({ key, undoes, completes }: TaskOf<'step'>, outcome: TaskOutcome): RunEvent {
  return {
    type: 'step-ended',
    key: undoes ?? key,
    outcome: undoes ? 'undone' : outcome ? 'skipped' : 'ran',
    completes,
  }
}

class StepError extends ShipstepError {}

/** Wraps an error to name the innermost step in which it happened. */
function asStepFailure(key: string, error: unknown): unknown {
  if ([InterruptedError, UnhealthyError, StepError].some((kind) => error instanceof kind)) return error
  const hint = error instanceof ShipstepError ? error.hint : 'Fix the cause, and run this again.'
  return new StepError(`Step ${key} failed: ${errorMessage(error)}`, hint, { cause: error })
}
