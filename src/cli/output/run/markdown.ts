import type { RunReport } from '../../../deploy/report/report.ts'
import { describeObject } from '../../../objects/object.ts'
import type { FindingSummary } from '../../../plan/model/finding.ts'
import { healthLines } from '../health.ts'
import { comment, fenced } from '../markdown.ts'
import { findingLines, oneLine } from '../notes.ts'
import { repairSections } from '../repairs.ts'
import { runText, stepTable } from '../run.ts'
import { count, plain, printable } from '../text.ts'
import { diffLines } from './diff.ts'
import { imageLines, RELEASE_HEADINGS, releaseRows } from './releases.ts'
import {
  commandLines,
  DRIFT_HEADING,
  describeDeletions,
  driftLines,
  foldLabelChanges,
  groupFindings,
  healthViewOf,
  planNotes,
} from './wording.ts'

const RESTARTS_WIDTH = 400
const IMAGES_SHOWN = 10

export function runMarkdown(report: RunReport, inFull: boolean, verdict: string[], title: string): string {
  const { blockers, warnings, covered } = groupFindings(report)
  const { uninstalls, heading, objects } = describeDeletions(report)
  const removed = [...uninstalls.map((release) => `UNINSTALL release ${release}`), ...objects]
  const findings = (title: string, list: FindingSummary[]): string[] =>
    list.map(
      (finding, index) =>
        `${index === 0 ? `#### ${title}s\n\n` : ''}${fenced(findingLines(title, 'red', [finding], plain))}`,
    )
  const { shown, folded: relabelled } = foldLabelChanges(report)
  const others = shown.filter(({ action }) => action !== 'delete')
  const images = imageLines(report).map(oneLine)
  const blocks = [
    `### shipstep ${title}\n\n${fenced(verdict.map(printable))}`,
    ...findings('Blocker', blockers),
    fenced(healthLines(report, healthViewOf(report), plain)),
    report.rollback ? detailsBlock('The rollback', runText(report.rollback, false, plain).split('\n')) : '',
    ...(removed.length > 0 ? [`#### ${heading.slice(0, -1)}\n\n${fenced(removed.map(oneLine))}`] : []),
    ...releaseBlocks(report),
    images.length > IMAGES_SHOWN ? detailsBlock(count(images.length, 'image'), images) : fenced(images),
    detailsBlock(DRIFT_HEADING, driftLines(report, 10).map(oneLine)),
    ...findings('Warning', warnings),
    fenced([...covered, ...planNotes(report, 10), ...relabelled, ...report.stays].map(oneLine)),
    detailsBlock('Steps', [...stepTable(report.steps, plain), ...commandLines(report).map(oneLine)]),
    detailsBlock('Hand-overs', repairSections(report.repairs, plain).flat()),
    ...(inFull
      ? shown.map((change) =>
          detailsBlock(`${change.action} ${describeObject(change)}`, diffLines(change), 'diff'),
        )
      : [
          detailsBlock(
            count(others.length, 'changed object'),
            others.map((it) => oneLine(`${it.action} ${describeObject(it)}`)),
          ),
        ]),
  ].filter(Boolean)

  return comment(blocks, 'plan')
}

function releaseBlocks(report: RunReport): string[] {
  const { rows, unchanged } = releaseRows(report, RESTARTS_WIDTH)
  const headings = RELEASE_HEADINGS.map((it) => `${it[0]}${it.slice(1).toLowerCase()}`)
  const cells = rows.map(([release = '', action = '', chart = '', changes = '', restarts = '']) => [
    code(release),
    action,
    code(chart),
    changes,
    code(restarts),
  ])
  const table = [headings, headings.map(() => '---'), ...cells].map((row) => `| ${row.join(' | ')} |`)
  return [rows.length > 0 ? table.join('\n') : '', fenced(unchanged.map(oneLine))]
}

function detailsBlock(summary: string, lines: string[], language = ''): string {
  return lines.length > 0
    ? `<details><summary>${code(summary)}</summary>\n\n${fenced(lines, language)}\n\n</details>`
    : ''
}

function code(text: string): string {
  return `<code>${oneLine(text).replace(/[^a-z\d ,./-]/giu, (character) => `&#${character.codePointAt(0)};`)}</code>`
}
