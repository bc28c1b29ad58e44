import type { RunReport, RunResult } from '../deploy/report/report.ts'
import { BlockedError } from '../plan/model/finding.ts'
import { unmatchedAcceptances } from '../plan/rules/waivers.ts'
import { ShipstepError } from '../util/errors.ts'
import type { RunFlags } from './flags/run-options.ts'
import type { Host } from './host.ts'
import { runMarkdown } from './output/run/markdown.ts'
import { verdictText } from './output/run/verdict.ts'
import { runText } from './output/run.ts'
import type { Terminal } from './terminal.ts'

/** Prints a run's report. It returns the exit code, or throws the error that stopped the run. */
export function conclude({ terminal }: Host, flags: RunFlags, result: RunResult): number {
  const { report } = result
  if (report.outcome === 'blocked')
    for (const text of unmatchedAcceptances(flags.accept, result.findings))
      terminal.warn(`--accept ${text} matches no finding. Check its rule and its name.`)
  const error = 'error' in result ? withNextSteps(terminal, result) : undefined
  const document = { ...report, error: error ? terminal.describe(error) : null }
  const verdict = [verdictText(report), ...(document.error ? [document.error.message] : [])]
  if (terminal.format === 'markdown')
    terminal.print(runMarkdown(report, flags.diff ?? false, verdict, report.dryRun ? 'plan' : report.command))
  else terminal.result(document, (paint) => runText(report, flags.diff ?? false, paint))
  if (error) throw error
  return report.outcome === 'blocked' ? 2 : 0
}

/** Returns the error of a failed run, with advice on how to resume or undo it. */
function withNextSteps(terminal: Terminal, { report, error, undoCommand }: RunResult): unknown {
  const { message, hint } = terminal.describe(error)
  // The report has the blockers, so they are not printed again.
  if (!report.runId)
    return error instanceof BlockedError ? new ShipstepError(message, hint ?? undefined) : error
  if (report.outcome === 'interrupted') return error
  const advice = nextSteps(report, undoCommand)
  return new ShipstepError(message, [hint, advice].filter(Boolean).join('\n'), { cause: error })
}

function nextSteps(
  { command, outcome, rollback }: RunReport,
  undoCommand: string | undefined,
): string | undefined {
  if (command === 'rollback')
    return outcome === 'unhealthy'
      ? 'Run it again to verify it again, or with --no-verify to end it as it is.'
      : undefined
  if (rollback)
    return outcome === 'rolled-back' || rollback.outcome === 'partial'
      ? undefined
      : `To ${rollback.runId ? 'go on with the rollback' : 'roll back'}, run \`${undoCommand}\`${rollback.blockers.length > 0 ? ' with what its blockers ask for' : ''}.`
  const again =
    outcome === 'unhealthy'
      ? 'You can fix the cause and run this again, which syncs again'
      : 'You can run this again, which resumes where it stopped'
  // Advise no rollback after a sync that has changed nothing, since it would undo the one before.
  return undoCommand ? `${again}, or undo it with \`${undoCommand}\`.` : `${again}.`
}
