import type { FixResult } from '../../commands/repair/fix.ts'
import { describeObject } from '../../objects/object.ts'
import type { RestoreReport } from '../../repair/restore.ts'
import type { Repairs } from '../../repair/results.ts'
import { formatCount } from '../../util/text.ts'
import { gapLines, indented, notesOn, oneLine, sections } from './notes.ts'
import { ownerText } from './scan.ts'
import { count, type Paint, printable, size, table } from './text.ts'

const AT_RISK_OUTCOMES = {
  keep: 'kept under shipstep-kept',
  prune: 'left for the next apply to delete',
  fail: 'not yet decided',
}

export function repairSections(all: Repairs[], paint: Paint): string[][] {
  const objects = all.flatMap((repairs) => repairs.objects)
  const rows = objects.map((object) => [
    describeObject(object),
    object.lastAppliedBytes > 0 ? size(object.lastAppliedBytes) : '-',
    ownerText(object) || '-',
    object.target ?? '-',
    object.outcome,
  ])
  return [
    table(['OBJECT', '>LAST-APPLIED', 'OWNER', 'HANDED TO', 'OUTCOME'], rows, paint),
    ...repairNotes(all, paint),
  ]
}

/**
 * Lists the fields at risk, the warnings and the failures of repairs. They are shown even where the table of repairs
 * is not.
 */
export function repairNotes(all: Repairs[], paint: Paint, { isTerse = false } = {}): string[][] {
  const objects = all.flatMap((repairs) => repairs.objects)
  const atRisk = all.flatMap((repairs) =>
    repairs.objects
      .filter((object) => object.atRisk.length > 0 && object.outcome !== 'failed')
      .flatMap((object) => {
        const heading = `${paint('yellow', 'Fields at risk')} in ${printable(describeObject(object))}, ${AT_RISK_OUTCOMES[repairs.atRisk]}:`
        const paths = object.atRisk.join('\n')
        return isTerse && object.atRisk.length === 1
          ? `${heading} ${oneLine(paths)}`
          : [heading, ...indented(paths)]
      }),
  )
  return [
    atRisk,
    notesOn(paint('yellow', 'Warning:'), objects, ({ warnings }) => warnings),
    notesOn(paint('red', 'Not repaired:'), objects, ({ cause }) => (cause ? [cause] : [])),
  ]
}

export function undoLines(runId: string | null, all: Repairs[]): string[] {
  const hasRepaired = all.some(({ objects }) => objects.some(({ outcome }) => outcome === 'repaired'))
  return runId && hasRepaired ? [`To undo the repairs: shipstep restore ${runId}`] : []
}

export function fixText(report: FixResult, paint: Paint): string {
  const summary = `Scanned ${count(report.scanned, 'object')}: ${tally(report.objects) || 'nothing to repair'}.`
  const applications = report.applications.flatMap(({ application, outcome, note }) => [
    `Application ${printable(application)}: ${outcome}`,
    ...indented(note),
  ])
  return sections(...repairSections([report], paint), applications, gapLines(report.gaps, paint), [
    report.runId ? summary : `${summary} This was a dry run.`,
    ...undoLines(report.runId, [report]),
  ])
}

export function restoreText({ objects, gaps }: RestoreReport, dryRun: boolean, paint: Paint): string {
  const rows = objects.map((object) => [describeObject(object), object.outcome, object.note ?? ''])
  return sections(table(['OBJECT', 'OUTCOME', 'NOTE'], rows, paint), gapLines(gaps, paint), [
    `${count(objects.length, 'object')}: ${tally(objects) || 'nothing to restore'}.${dryRun ? ' This was a dry run.' : ''}`,
  ])
}

function tally(objects: { outcome: string }[]): string {
  const counts = new Map<string, number>()
  for (const { outcome } of objects) counts.set(outcome, (counts.get(outcome) ?? 0) + 1)
  return [...counts].map(([outcome, amount]) => `${formatCount(amount)} ${outcome}`).join(', ')
}
