import type { RunReport, StepReport } from '../execute/report.ts'
import { formatDuration } from '../units.ts'
import { findingLines, oneLine, sections } from './notes.ts'
import { repairSections, undoLines } from './repairs.ts'
import { diffLines } from './run/diff.ts'
import {
  handOverSummary,
  moduleAdvice,
  RELEASE_HEADINGS,
  releaseRows,
  remarks,
  removals,
  sortedFindings,
  verdictOf,
} from './run/wording.ts'
import type { Paint } from './text.ts'
import { count, printable, table } from './text.ts'

const STATUS_WORDS: Partial<Record<StepReport['status'], string>> = {
  done: 'done earlier',
  'not-previewed': 'would run (not previewable)',
}
/** Without --diff, each list ends after this many entries, so that the decision fits one screen. */
const SHOWN = 8
const REPAIRS_SHOWN = 5
const DIFF_STYLES: Record<string, Parameters<Paint>[0]> = { '+': 'green', '-': 'red', '#': 'bold' }

/** Blockers come first, then deletions, then a line for each release. */
export function runText(report: RunReport, inFull: boolean, paint: Paint, ending?: string[]): string {
  const { blockers, warnings, covered } = sortedFindings(report)
  const limit = inFull ? Infinity : SHOWN
  // After a sync the repairs are refused by `restore`, as the objects have been applied since.
  const isUndoable =
    report.command !== 'rollback' &&
    !report.steps.some(({ key, status }) => key.includes('sync/helmfile') && status === 'succeeded')
  return sections(
    findingLines('Blocker', 'red', blockers, paint),
    moduleAdvice(report),
    deletionLines(report, limit, paint),
    table(RELEASE_HEADINGS, releaseRows(report), paint),
    [
      ...findingLines('Warning', 'yellow', warnings.slice(0, limit), paint),
      ...more(warnings.length - limit, 'warning'),
    ],
    covered.map(oneLine),
    ...repairLines(report, inFull, paint),
    remarks(report, inFull ? Infinity : 3).map(oneLine),
    ...(inFull
      ? report.changes.map((change) => diffLines(change).map((line) => paintedDiff(line, paint)))
      : []),
    stepTable(
      report.dryRun && !inFull ? report.steps.filter(({ key }) => !/(^|\/)sync\//.test(key)) : report.steps,
      paint,
    ),
    report.stays.map((line) => `Not undone: ${printable(line)}`),
    ending ?? [printable(verdictOf(report)), ...(isUndoable ? undoLines(report.runId, report.repairs) : [])],
  )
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

function deletionLines(report: RunReport, limit: number, paint: Paint): string[] {
  const { uninstalls, heading, objects } = removals(report)
  return [
    ...uninstalls.map((release) => `${paint('red', 'UNINSTALL')} release ${oneLine(release)}`),
    ...(objects.length > 0 ? [paint('bold', heading)] : []),
    ...objects.slice(0, limit).map((line) => `  ${oneLine(line)}`),
    ...more(objects.length - limit, 'object').map((line) => `  ${line}`),
  ]
}

function more(amount: number, noun: string): string[] {
  return amount > 0 ? [`and ${count(amount, `more ${noun}`)}, which --diff lists`] : []
}

/** A long table of hand-overs would push all else off the screen. */
function repairLines({ repairs, dryRun }: RunReport, inFull: boolean, paint: Paint): string[][] {
  const objects = repairs.flatMap((it) => it.objects)
  const [rows = [], ...notes] = repairSections(repairs, paint)
  if (inFull || objects.length <= REPAIRS_SHOWN) return [rows, ...notes]
  return [[handOverSummary(objects, dryRun), ...notes.flat()]]
}

function paintedDiff(line: string, paint: Paint): string {
  const style = DIFF_STYLES[line[0] ?? '']
  return style ? paint(style, line) : line
}
