import type { RunReport } from '../../../deploy/report/report.ts'
import { describeObject } from '../../../objects/object.ts'
import type { FindingSummary } from '../../../plan/model/finding.ts'
import { listOf } from '../../../util/text.ts'
import { findingLines, oneLine, sections } from '../notes.ts'
import { repairNotes, repairSections } from '../repairs.ts'
import { count, type Paint, table } from '../text.ts'
import { imageLines, RELEASE_HEADINGS, releaseRows } from './releases.ts'
import {
  DRIFT_HEADING,
  describeDeletions,
  driftLines,
  groupFindings,
  moduleAdvice,
  planNotes,
} from './wording.ts'

/** How many entries of each list are shown. All blockers always are. */
interface Detail {
  deletions: number
  images: number
  warningsOfRule: number
  names: number
  /** The width of the column of restarted workloads, in characters. */
  restarts: number
}

const SCREEN_LINES = 36
const BRIEF: Detail = { deletions: 8, images: 8, warningsOfRule: 8, names: 3, restarts: 60 }
const TIGHT: Detail = { deletions: 8, images: 1, warningsOfRule: 1, names: 1, restarts: 40 }
const FULL: Detail = {
  deletions: Infinity,
  images: Infinity,
  warningsOfRule: Infinity,
  names: Infinity,
  restarts: Infinity,
}

/**
 * Sums up a report for its reviewer: the blockers, the deletions, each release's changes and the warnings. It aims at
 * one screen.
 */
export function summaryText(report: RunReport, inFull: boolean, paint: Paint): string {
  const text = withDetail(report, inFull ? FULL : BRIEF, paint)
  return inFull || text.split('\n').length <= SCREEN_LINES ? text : withDetail(report, TIGHT, paint)
}

function withDetail(report: RunReport, detail: Detail, paint: Paint): string {
  const { blockers, warnings, covered } = groupFindings(report)
  const inFull = detail === FULL
  return sections(
    [...findingLines('Blocker', 'red', blockers, paint), ...moduleAdvice(report)],
    deletionLines(report, detail, paint),
    releaseLines(report, detail, paint),
    driftSection(report, detail, paint),
    warningLines(warnings, detail, paint),
    ...(inFull ? repairSections(report.repairs, paint) : []),
    [
      ...covered.map(oneLine),
      ...(inFull
        ? []
        : [
            ...strippedLines(report, detail),
            ...repairNotes(report.repairs, paint, { isTerse: detail === TIGHT }).flat(),
          ]),
      ...planNotes(report, detail.names).map(oneLine),
    ],
  )
}

function deletionLines(report: RunReport, { deletions }: Detail, paint: Paint): string[] {
  const { uninstalls, heading, objects } = describeDeletions(report)
  return [
    ...uninstalls.map((release) => `${paint('red', 'UNINSTALL')} release ${oneLine(release)}`),
    ...(objects.length > 0 ? [paint('bold', heading)] : []),
    ...objects.slice(0, deletions).map((line) => `  ${oneLine(line)}`),
    ...more(objects.length - deletions, 'object').map((line) => `  ${line}`),
  ]
}

function releaseLines(report: RunReport, detail: Detail, paint: Paint): string[] {
  const { rows, unchanged } = releaseRows(report, detail.restarts)
  const images = imageLines(report)
  const shown = images.slice(0, detail.images).map((line) => `Image ${oneLine(line)}`)
  const last = [...shown.slice(-1), ...more(images.length - shown.length, 'image')].join(', ')
  return [
    ...table(RELEASE_HEADINGS, rows, paint),
    ...unchanged.map(oneLine),
    ...shown.slice(0, -1),
    last,
  ].filter(Boolean)
}

function driftSection(report: RunReport, { warningsOfRule: shown, names }: Detail, paint: Paint): string[] {
  const lines = driftLines(report, names).map(oneLine)
  if (lines.length === 0) return []
  const listed = [...lines.slice(0, shown), ...more(lines.length - shown, 'object')]
  return [paint('bold', `${DRIFT_HEADING}:`), ...listed.map((line) => `  ${line}`)]
}

function warningLines(warnings: FindingSummary[], detail: Detail, paint: Paint): string[] {
  const byRule = [...new Set(warnings.map(({ rule }) => rule))].map((rule) =>
    warnings.filter((it) => it.rule === rule),
  )
  const shown = byRule.flatMap((ofRule) => ofRule.slice(0, detail.warningsOfRule))
  const rules = byRule.flatMap((ofRule) => ofRule[detail.warningsOfRule]?.rule ?? [])
  return [
    ...findingLines('Warning', 'yellow', shown, paint),
    ...more(warnings.length - shown.length, 'warning', ` [${rules.join(', ')}]`),
  ]
}

function strippedLines({ repairs }: RunReport, { names: shown }: Detail): string[] {
  const stripped = repairs
    .flatMap(({ objects }) => objects)
    .filter(({ lastAppliedBytes }) => lastAppliedBytes > 0)
  return Object.entries({ planned: 'Removes', repaired: 'Removed' }).flatMap(([outcome, verb]) => {
    const names = stripped.filter((it) => it.outcome === outcome).map(describeObject)
    return names.length > 0 ? oneLine(`${verb} the last-applied annotation of ${listOf(names, shown)}`) : []
  })
}

function more(amount: number, noun: string, note = ''): string[] {
  return amount > 0 ? [`and ${count(amount, `more ${noun}`)}${note}, which --diff lists`] : []
}
