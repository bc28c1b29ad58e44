import type { CheckedObject, CheckFinding, CheckResult, Problem } from '../../../commands/check/result.ts'
import { formatCount } from '../../../util/text.ts'
import { describeSubject, fixLines, indented, oneLine, sections } from '../notes.ts'
import { type Paint, shareOfLimit, table } from '../text.ts'
import { checkSummary, describeFix, fileAndLine, levelOf, UNCHECKED } from './wording.ts'

const LARGEST_SHOWN = 5

export function textReport(result: CheckResult, paint: Paint): string {
  return sections(
    largestObjects(result.objects, paint),
    ...result.findings.map((finding) => describeFinding(finding, paint)),
    ...result.problems.map((problem) => describeProblem(problem, paint)),
    [checkSummary(result)],
  )
}

function largestObjects(objects: CheckedObject[], paint: Paint): string[] {
  const rows = objects
    .toSorted((a, b) => b.annotationBytes - a.annotationBytes)
    .slice(0, LARGEST_SHOWN)
    .map((object) => [
      oneLine(describeSubject(object)),
      object.mode,
      formatCount(object.annotationBytes),
      shareOfLimit(object.annotationBytes),
      formatCount(object.headroom),
    ])
  return table(['LARGEST OBJECTS', 'APPLY', '>CLIENT-SIDE BYTES', '>OF LIMIT', '>HEADROOM'], rows, paint)
}

export function describeProblem(problem: Problem, paint: Paint): string[] {
  return describe(problem, paint('red', `error [${UNCHECKED}]`), paint)
}

export function describeFinding(finding: CheckFinding, paint: Paint): string[] {
  const label = paint(
    levelOf(finding) === 'error' ? 'red' : 'yellow',
    `${levelOf(finding)} [${finding.rule}]`,
  )
  return [
    ...describe(finding, `${label} ${oneLine(describeSubject(finding))}`.trimEnd(), paint),
    ...fixLines(describeFix(finding)),
  ]
}

function describe(problem: Problem, label: string, paint: Paint): string[] {
  const place = oneLine(fileAndLine(problem))
  return [place ? `${paint('bold', place)}: ${label}` : label, ...indented(problem.message)]
}
