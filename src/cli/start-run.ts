import { type UpgradeRequest, upgrade } from '../commands/upgrade/upgrade.ts'
import type { RunReport, RunResult } from '../deploy/report/report.ts'
import type { RunOptions } from '../deploy/run.ts'
import type { VerifyLimits } from '../health/tracker.ts'
import { BlockedError } from '../plan/model/finding.ts'
import { readProjectDeclarations } from '../plan/modules/project-file.ts'
import { readPlanFile } from '../plan/review/plan-file.ts'
import { parseAcceptance, unmatchedAcceptances } from '../plan/rules/waivers.ts'
import type { Phase } from '../state/ledger/task-key.ts'
import type { Session } from '../state/session.ts'
import { ShipstepError } from '../util/errors.ts'
import { connect, connectForHelmfile } from './connect.ts'
import { refuseReleaseVariables } from './helm-variables.ts'
import type { Host } from './host.ts'
import { runMarkdown } from './output/run/markdown.ts'
import { summaryText } from './output/run/summary.ts'
import { verdictOf } from './output/run/wording.ts'
import { runText } from './output/run.ts'
import { plain } from './output/text.ts'
import { withProcessPinned } from './pin-process.ts'
import { helmfileOptionsOf, type SessionFlags } from './session-flags.ts'
import type { Terminal } from './terminal.ts'

export interface VerifyFlags {
  verifyTimeout?: number
  settle?: number
}

export interface RunFlags extends SessionFlags, VerifyFlags {
  verify?: boolean
  rollbackOnFailure?: boolean
  changedOnly?: boolean
  upgrades?: string
  sync?: boolean
  phase?: Phase
  dryRun?: boolean
  diff?: boolean
  plan?: string
  accept: string[]
  skipPreview?: boolean
  readOnly?: boolean
  recordVersion?: boolean
  lockTimeout: number
  stepTimeout: number
  syncTimeout: number
}

/** A plan has neither flag, and waits for nothing. */
export function verifyLimitsOf({ verifyTimeout = 0, settle = 0 }: VerifyFlags): VerifyLimits {
  return { timeoutMs: verifyTimeout, settleMs: settle }
}

export function runOptionsOf({ terminal }: Host, flags: RunFlags): Omit<RunOptions, 'command' | 'ofProject'> {
  return {
    dryRun: flags.dryRun ?? false,
    withValues: flags.diff ?? false,
    accepted: flags.accept.flatMap(parseAcceptance),
    lockTimeoutMs: flags.lockTimeout,
    stepLimit: { ms: flags.stepTimeout, flag: '--step-timeout' },
    syncLimit: { ms: flags.syncTimeout, flag: '--sync-timeout' },
    verify: flags.verify,
    verifyLimits: verifyLimitsOf(flags),
    announce: (plan) => terminal.info(`${summaryText(plan, false, plain)}\n`),
  }
}

export type Work = Pick<UpgradeRequest, 'command' | 'upgrades' | 'pendingWork'>

/** What `plan`, `up`, `run` and `sync` share: all but what is pending. */
export async function runUpgrade(
  host: Host,
  flags: RunFlags,
  work: Work | ((session: Session) => Promise<Work>),
): Promise<RunResult> {
  const { sync: usesHelmfile = true, skipPreview = false, recordVersion = false } = flags
  if (flags.plan && skipPreview)
    throw new ShipstepError(
      '--plan cannot go with --skip-preview, as it has to see every change first',
      'Leave out one of them.',
    )
  if (usesHelmfile && !flags.phase) refuseReleaseVariables(host.env)
  const reviewed = flags.plan ? await readPlanFile(flags.plan) : undefined
  const options = {
    ...runOptionsOf(host, flags),
    ofProject: await readProjectDeclarations(helmfileOptionsOf(flags), host.env),
    usesHelmfile,
    skipPreview,
    readOnly: flags.readOnly ?? false,
    recordVersion,
    reviewed,
    changedOnly: flags.changedOnly ?? false,
    rollsBackOnFailure: flags.rollbackOnFailure ?? false,
  }
  const session = await (usesHelmfile ? connectForHelmfile : connect)(host, flags)
  const request = typeof work === 'function' ? await work(session) : work
  return withProcessPinned(session, () => upgrade(session, { ...options, ...request }))
}

/** Prints the report, and gives the exit code or throws what stopped the run. */
export function conclude({ terminal }: Host, flags: RunFlags, result: RunResult): number {
  const { report } = result
  if (report.outcome === 'blocked')
    for (const text of unmatchedAcceptances(flags.accept, result.findings))
      terminal.warn(`--accept ${text} matches no finding. Check its rule and its name.`)
  const error = 'error' in result ? withWaysOn(terminal, result) : undefined
  const document = { ...report, error: error ? terminal.describe(error) : null }
  const verdict = [verdictOf(report), ...(document.error ? [document.error.message] : [])]
  if (terminal.format === 'markdown')
    terminal.print(runMarkdown(report, flags.diff ?? false, verdict, report.dryRun ? 'plan' : report.command))
  else terminal.result(document, (paint) => runText(report, flags.diff ?? false, paint))
  if (error) throw error
  return report.outcome === 'blocked' ? 2 : 0
}

function withWaysOn(terminal: Terminal, { report, error, canBeUndone }: RunResult): unknown {
  const { message, hint } = terminal.describe(error)
  // The report has the blockers, so they are not printed again.
  if (!report.runId)
    return error instanceof BlockedError ? new ShipstepError(message, hint ?? undefined) : error
  if (report.outcome === 'interrupted') return error
  const ways = waysOn(report, canBeUndone)
  return new ShipstepError(message, [hint, ways].filter(Boolean).join('\n'), { cause: error })
}

function waysOn({ command, outcome, rollback }: RunReport, canBeUndone = false): string | undefined {
  if (command === 'rollback')
    return outcome === 'unhealthy'
      ? 'Run it again to verify it again, or with --no-verify to end it as it is.'
      : undefined
  if (rollback)
    return outcome === 'rolled-back'
      ? undefined
      : `To ${rollback.runId ? 'go on with the rollback' : 'roll back'}, run \`shipstep rollback\`.`
  const again =
    outcome === 'unhealthy'
      ? 'You can fix the cause and run this again, which syncs again'
      : 'You can run this again, which resumes where it stopped'
  // After a sync that has changed nothing, a rollback would undo the one before it.
  return canBeUndone ? `${again}, or undo it with \`shipstep rollback\`.` : `${again}.`
}
