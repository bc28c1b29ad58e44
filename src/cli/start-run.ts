import type { UpgradeRequest } from '../commands/upgrade.ts'
import { upgrade } from '../commands/upgrade.ts'
import { ShipstepError } from '../errors.ts'
import type { RunReport, RunResult } from '../execute/report.ts'
import type { RunOptions } from '../execute/run.ts'
import { readPlanFile } from '../plan/plan-file.ts'
import { runMarkdown } from '../report/run/markdown.ts'
import { summaryText } from '../report/run/summary.ts'
import { verdictOf } from '../report/run/wording.ts'
import { runText } from '../report/run.ts'
import { plain } from '../report/text.ts'
import { BlockedError } from '../rules/finding.ts'
import { parseAcceptance, unmatchedAcceptances } from '../rules/waivers.ts'
import { connect, connectForHelmfile } from './connect.ts'
import type { Host } from './host.ts'
import { withProcessPinned } from './pin-process.ts'
import type { SessionFlags } from './session-flags.ts'
import type { Terminal } from './terminal.ts'

export interface RunFlags extends SessionFlags {
  upgrades?: string
  sync?: boolean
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

export function runOptionsOf({ terminal }: Host, command: string, flags: RunFlags): RunOptions {
  return {
    command,
    dryRun: flags.dryRun ?? false,
    withValues: flags.diff ?? false,
    accepted: flags.accept.flatMap(parseAcceptance),
    lockTimeoutMs: flags.lockTimeout,
    stepLimit: { ms: flags.stepTimeout, flag: '--step-timeout' },
    syncLimit: { ms: flags.syncTimeout, flag: '--sync-timeout' },
    announce: (plan) => terminal.info(`${summaryText(plan, false, plain)}\n`),
  }
}

/** What `plan`, `up`, `run` and `sync` share: all but what is pending. */
export async function runUpgrade(
  host: Host,
  flags: RunFlags,
  request: Pick<UpgradeRequest, 'command' | 'upgrades' | 'pendingWork'>,
): Promise<RunResult> {
  const { sync: usesHelmfile = true, skipPreview = false, recordVersion = false } = flags
  if (flags.plan && skipPreview)
    throw new ShipstepError(
      '--plan cannot go with --skip-preview, as it has to see every change first',
      'Leave out one of them.',
    )
  const reviewed = flags.plan ? await readPlanFile(flags.plan) : undefined
  const options = {
    ...runOptionsOf(host, request.command, flags),
    usesHelmfile,
    skipPreview,
    readOnly: flags.readOnly ?? false,
    recordVersion,
    reviewed,
  }
  const session = await (usesHelmfile ? connectForHelmfile : connect)(host, flags)
  return withProcessPinned(session, () => upgrade(session, { ...options, ...request }))
}

/** Prints the report, and gives the exit code or throws what stopped the run. */
export function conclude({ terminal }: Host, flags: RunFlags, result: RunResult): number {
  const { report } = result
  if (report.outcome === 'blocked')
    for (const text of unmatchedAcceptances(flags.accept, result.findings))
      terminal.warn(`--accept ${text} matches no finding. Check its rule and its name.`)
  const error = 'error' in result ? withWaysOn(terminal, report, result.error) : undefined
  const document = { ...report, error: error ? terminal.describe(error) : null }
  const verdict = [verdictOf(report), ...(document.error ? [document.error.message] : [])]
  if (terminal.format === 'markdown')
    terminal.print(runMarkdown(report, flags.diff ?? false, verdict, report.dryRun ? 'plan' : report.command))
  else terminal.result(document, (paint) => runText(report, flags.diff ?? false, paint))
  if (error) throw error
  return report.outcome === 'blocked' ? 2 : 0
}

function withWaysOn(terminal: Terminal, { runId, command, outcome }: RunReport, error: unknown): unknown {
  const { message, hint } = terminal.describe(error)
  // The report has the blockers, so they are not printed again.
  if (!runId) return error instanceof BlockedError ? new ShipstepError(message, hint ?? undefined) : error
  if (outcome === 'interrupted' || command === 'rollback') return error
  const ways = `You can run this again, which resumes where it stopped, or undo it with \`shipstep rollback\`.`
  return new ShipstepError(message, [hint, ways].filter(Boolean).join('\n'), { cause: error })
}
