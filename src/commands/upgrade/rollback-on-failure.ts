import type { RunResult } from '../../deploy/report/report.ts'
import { carryOutLocked, type RunOptions } from '../../deploy/run.ts'
import { withoutLogs } from '../../health/entry.ts'
import type { Upgrade } from '../../plan/modules/define.ts'
import type { Waiver } from '../../plan/rules/waivers.ts'
import type { LockedSession } from '../../state/lock/with-lock.ts'
import { errorMessage, messageWithHint, ShipstepError } from '../../util/errors.ts'
import { withTimestamp } from '../../util/log.ts'
import { rollbackCommand } from '../rollback/rollback.ts'

// The only acceptances that carry over to the automatic rollback. Any other was given for the deploy, and must not let
// the rollback delete data.
const ROLLBACK_RULES = ['no-undo', 'release-changed', 'revision-missing']

// What these rules find in an automatic rollback is how things were before the run, and deletes nothing.
const AS_BEFORE = ['abandons-claim', 'broken-reference', 'invalid-image'].map(
  (rule): Waiver => ({ rule, remedy: 'accept', by: '--rollback-on-failure' }),
)

/** Rolls a failed run back under the same lock, and verifies that. The result reports both runs. */
export async function rollBackFailure(
  options: RunOptions & { upgrades: Upgrade[] },
  session: LockedSession,
  failed: RunResult,
  helmBinary: string | undefined,
): Promise<RunResult> {
  const { log, secrets, access, helmfile } = session
  if (!failed.undoCommand) {
    log.info('This run has changed nothing, so nothing is rolled back.')
    return failed
  }
  log.info(withTimestamp('The run has failed. Rolling it back.'))
  const own: LockedSession = {
    ...session,
    access: { ...access, runId: `${access.runId}-rollback` },
    helmfile: {
      ...helmfile,
      forceConflicts: false,
      helmBinary: helmBinary ?? helmfile.helmBinary,
    },
  }
  const request = {
    ...options,
    command: 'rollback' as const,
    accepted: [...options.accepted.filter(({ rule }) => ROLLBACK_RULES.includes(rule)), ...AS_BEFORE],
    ofProject: { ...options.ofProject, waivers: [] },
    failOn: 'error' as const,
    verify: true,
    choice: { runId: access.runId },
    mayWait: true,
    failedRun: access.runId,
  }
  const [attempt] = await Promise.allSettled([carryOutLocked(own, request, rollbackCommand(own, request))])
  if (attempt.status === 'rejected') {
    const hint = `The rollback could not start. ${messageWithHint(attempt.reason)}`
    return { ...failed, error: new ShipstepError(errorMessage(failed.error), hint, { cause: failed.error }) }
  }
  const { report: back, error } = attempt.value
  const rollback = { ...back, error: error === undefined ? null : secrets.maskOutput(errorMessage(error)) }
  const outcome = back.outcome === 'succeeded' ? 'rolled-back' : failed.report.outcome
  // The rollback replaces the failed Pods, but leaves those of hooks.
  const health = failed.report.health.map((it) =>
    it.isHook || back.outcome === 'blocked' ? it : withoutLogs(it),
  )
  return { ...failed, report: { ...failed.report, outcome, health, version: back.version, rollback } }
}
