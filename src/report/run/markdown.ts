import type { RunReport } from '../../execute/report.ts'
import { nameOf } from '../../objects/object.ts'
import type { FindingSummary } from '../../rules/finding.ts'
import { comment, fenced } from '../markdown.ts'
import { findingLines, oneLine } from '../notes.ts'
import { repairSections } from '../repairs.ts'
import { stepTable } from '../run.ts'
import { count, plain, printable } from '../text.ts'
import { diffLines } from './diff.ts'
import { RELEASE_HEADINGS, releaseRows, remarks, removals, sortedFindings } from './wording.ts'

export function runMarkdown(report: RunReport, inFull: boolean, verdict: string[], title: string): string {
  const { blockers, warnings, covered } = sortedFindings(report)
  const { uninstalls, heading, objects } = removals(report)
  const removed = [...uninstalls.map((release) => `UNINSTALL release ${release}`), ...objects]
  const findings = (title: string, list: FindingSummary[]): string[] =>
    list.map(
      (finding, index) =>
        `${index === 0 ? `#### ${title}s\n\n` : ''}${fenced(findingLines(title, 'red', [finding], plain))}`,
    )
  const others = report.changes.filter(({ action }) => action !== 'delete')
  const blocks = [
    `### shipstep ${title}\n\n${fenced(verdict.map(printable))}`,
    ...findings('Blocker', blockers),
    ...(removed.length > 0 ? [`#### ${heading.slice(0, -1)}\n\n${fenced(removed.map(oneLine))}`] : []),
    releaseTable(report),
    ...findings('Warning', warnings),
    fenced([...covered, ...remarks(report, 10), ...report.stays].map(oneLine)),
    folded('Steps', stepTable(report.steps, plain)),
    folded('Hand-overs', repairSections(report.repairs, plain).flat()),
    ...(inFull
      ? report.changes.map((change) =>
          folded(`${change.action} ${nameOf(change)}`, diffLines(change), 'diff'),
        )
      : [
          folded(
            count(others.length, 'changed object'),
            others.map((it) => oneLine(`${it.action} ${nameOf(it)}`)),
          ),
        ]),
  ].filter(Boolean)

  return comment(blocks, 'plan')
}

function releaseTable(report: RunReport): string {
  const rows = releaseRows(report)
  if (rows.length === 0) return ''
  const headings = RELEASE_HEADINGS.map((it) =>
    it.replace(/^>?(.)(.*)/, (_, first, rest) => `${first}${rest.toLowerCase()}`),
  )
  const rule = RELEASE_HEADINGS.map((it) => (it.startsWith('>') ? '--:' : '---'))
  const cells = rows.map(([release = '', ...rest]) => [code(release), ...rest])
  return [headings, rule, ...cells].map((row) => `| ${row.join(' | ')} |`).join('\n')
}

function folded(summary: string, lines: string[], language = ''): string {
  return lines.length > 0
    ? `<details><summary>${code(summary)}</summary>\n\n${fenced(lines, language)}\n\n</details>`
    : ''
}

function code(text: string): string {
  return `<code>${oneLine(text).replace(/[^a-z\d ./-]/giu, (character) => `&#${character.codePointAt(0)};`)}</code>`
}
