import type { PendingWork } from '../commands/pending-work.ts'
import type { Step } from '../modules/define.ts'
import type { Waiver } from '../rules/waivers.ts'
import type { TimeLimit } from '../session/signals.ts'
import { withinLimit } from '../session/signals.ts'
import type { LockRequest } from '../session/under-lock.ts'
import type { Ledger } from '../state/ledger-format.ts'
import type { StepReport } from './report.ts'
import { runStep } from './step.ts'
import type { RunContext } from './toolkit/context.ts'
import { PreviewEnded } from './toolkit/writes.ts'

/** One thing that a run does. A dry run walks the same tasks, and calls `preview`. */
export interface Task {
  /** Its name in the ledger and in the report. */
  key: string
  /** Gives the reason if it was skipped. */
  run(setting: RunContext): Promise<string | undefined>
  /** Without it, a dry run leaves the task pending. */
  preview?(setting: RunContext): Promise<Pick<StepReport, 'status' | 'note'>>
  /** A task that is not due when its turn comes stays pending. */
  isDue?(): boolean
  /** What the ledger says once it has succeeded. */
  record?(ledger: Ledger, wasSkipped: boolean): Ledger
}

/** An upgrade, a sync or a rollback, as far as it is left to do. */
export interface Operation extends Pick<PendingWork, 'from' | 'to' | 'records' | 'done' | 'isUpToDate'> {
  command: PendingWork['command'] | 'rollback'
  /** They are complete once the pre-flight has run. */
  tasks: Task[]
  /** Only reads, and tells the account what it finds. Gives false if that rules out any closer look. */
  preflight(): Promise<boolean>
  /** What its steps are given. */
  forSteps: Pick<RunContext, 'from' | 'to' | 'rendered' | 'planOptions' | 'onWrite'>
  begin(ledger: Ledger, runId: string): Ledger
  end(ledger: Ledger): Ledger
}

export interface RunOptions extends LockRequest {
  dryRun: boolean
  /** Whether the report has the fields' values. */
  withValues: boolean
  accepted: Waiver[]
  stepLimit: TimeLimit
  syncLimit: TimeLimit
}

export function stepTask(key: string, step: Step): Task {
  return {
    key,
    run: (setting) => runStep(setting, key, step),
    async preview(setting) {
      if (!step.previewable) return { status: 'not-previewed' }
      setting.session.log.info(`Step ${key} (dry run)`)
      try {
        const note = await runStep(setting, key, step)
        return { status: note ? 'skipped' : 'previewed', note }
      } catch (error) {
        if (error instanceof PreviewEnded)
          return { status: 'not-previewed', note: `previewed only until ${error.message}` }
        throw error
      }
    },
  }
}

/** For a task of shipstep's own, which a step's supervision does not cover. */
export function limited(limit: TimeLimit, work: Task['run']): Task['run'] {
  return (setting) => withinLimit(setting.session.signal(), limit, () => work(setting))
}
