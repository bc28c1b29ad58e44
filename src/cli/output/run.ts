import type { RunReport, StepReport } from '../../deploy/report/report.ts'
import { isHelmfileKey, parseTaskKey } from '../../state/ledger/task-key.ts'
import { formatDuration } from '../../util/units.ts'
import { healthLines } from './health.ts'
import { oneLine, sections } from './notes.ts'
import { undoLines } from './repairs.ts'
import { diffLines } from './run/diff.ts'
import { summaryText } from './run/summary.ts'
import { verdictText } from './run/verdict.ts'
import { commandLines, foldLabelChanges, healthViewOf } from './run/wording.ts'
import { type Paint, printable, table } from './text.ts'

const STATUS_WORDS: Partial<Record<StepReport['status'], string>> = {
  done: 'done earlier',
  'not-previewed': 'would run (not previewable)',
}
const DIFF_STYLES: Record<string, Parameters<Paint>[0]> = { '+': 'green', '-': 'red', '#': 'bold' }

export function runText(report: RunReport, inFull: boolean, paint: Paint, ending?: string[]): string {
  const { rollback } = report
  // After a sync, `restore` refuses to undo the repairs, since the objects have been applied again.
  const isUndoable =
    report.command !== 'rollback' &&
    !report.steps.some(({ key, status }) => isHelmfileKey(key) && status === 'succeeded')
  return sections(
    ...runSections(report, inFull, paint),
    ...(rollback
      ? [
          [paint('bold', `The rollback${rollback.runId ? `, run ${rollback.runId}` : ''}:`)],
          ...runSections(rollback, inFull, paint),
        ]
      : []),
    ending ?? [
      printable(verdictText(report)),
      ...(isUndoable ? undoLines(report.runId, report.repairs) : []),
    ],
  )
}

/** Formats the body of a report. Health comes last, since that is where the person on call looks first. */
function runSections(report: RunReport, inFull: boolean, paint: Paint): string[][] {
  const { shown, folded } = foldLabelChanges(report)
  return [
    [summaryText(report, inFull, paint)].filter(Boolean),
    ...(inFull
      ? [
          commandLines(report).map(oneLine),
          ...shown.map((change) => diffLines(change).map((line) => paintedDiff(line, paint))),
          folded,
        ]
      : []),
    stepTable(
      report.dryRun && !inFull
        ? report.steps.filter(({ key }) => !['sync', 'verify'].includes(parseTaskKey(key).kind))
        : report.steps,
      paint,
    ),
    report.stays.map((line) => `Not undone: ${printable(line)}`),
    healthLines(report, healthViewOf(report), paint),
  ]
}

export function stepTable(steps: StepReport[], paint: Paint): string[] {
  const rows = steps.map(({ key, status, startedAt, finishedAt, note }) => [
    key,
    startedAt && finishedAt ? formatDuration(Date.parse(finishedAt) - Date.parse(startedAt)) : '-',
    status === 'not-previewed' && note
      ? `would run (${note})`
      : `${STATUS_WORDS[status] ?? status}${note ? `: ${note}` : ''}`,
  ])
  return table(['STEP', '>TIME', 'STATUS'], rows, paint)
}

function paintedDiff(line: string, paint: Paint): string {
  const style = DIFF_STYLES[line[0] ?? '']
  return style ? paint(style, line) : line
}
